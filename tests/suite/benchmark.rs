//! The benchmarks check every value that they compute. Their times mean nothing here.

use std::time::Duration;

use oxload_tests::{Compiler, Place, Program, Run, Setup, Suite};

const CASES: usize = 14;

/// All but `map_256m` and `histogram`, which keep a CPU busy for long. The fake runs kernels through
/// libomp behind our back, and libomp aborts if `threads` follows another case's `teams`.
const FAKE_RUNS: [&str; 2] =
    ["empty resident scalar reduce map_1k map_64k map_4m update scratch deep nowait", "threads"];

pub fn add(suite: &mut Suite) {
    suite.add("benchmark::gives_right_results", Place::ALL, Compiler::ALL, gives_right_results);
    suite.add("benchmark::fortran", Place::DROP_IN, &[Compiler::Clang22], |setup| {
        assert_figures(&Program::new("bench/fortran.f90").build(setup), 5);
    });
    suite.add("benchmark::printf", &[Place::Host, Place::Gpu], &[Compiler::Clang22], |setup| {
        let run = Program::new("bench/printf.c").flags("-foffload-lto").gpu_libc().build(setup);
        assert_figures(&run.args(["printf_10k"]), 1);
    });
}

fn assert_figures(run: &Run, cases: usize) {
    let outcome = run.run();
    assert_eq!(outcome.assert_success().assert_quiet().stdout.lines().count(), cases, "{outcome}");
}

fn gives_right_results(setup: Setup) {
    let run = Program::new("bench/overhead.c").build(setup).timeout(Duration::from_secs(900));
    if !setup.place.is_fake() {
        return assert_figures(&run, CASES);
    }
    for cases in FAKE_RUNS {
        assert_figures(&run.clone().args(cases.split(' ')), cases.split(' ').count());
    }
}
