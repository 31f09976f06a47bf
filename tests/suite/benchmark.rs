//! The benchmark checks every value that it computes. Its times mean nothing here.

use std::time::Duration;

use oxload_tests::{Compiler, Place, Program, Setup, Suite};

const CASES: usize = 14;

/// All but `map_256m` and `histogram`, which keep a CPU busy for long.
const LIGHT_CASES: &str =
    "empty resident scalar reduce map_1k map_64k map_4m update scratch deep threads nowait";

pub fn add(suite: &mut Suite) {
    suite.add("benchmark::gives_right_results", Place::ALL, Compiler::ALL, gives_right_results);
}

fn gives_right_results(setup: Setup) {
    let run = Program::new("bench/overhead.c").build(setup).timeout(Duration::from_secs(900));
    let (run, cases) = if setup.place.is_fake() {
        (run.args(LIGHT_CASES.split(' ')), CASES - 2)
    } else {
        (run, CASES)
    };
    let outcome = run.run();
    assert_eq!(outcome.assert_success().assert_quiet().stdout.lines().count(), cases, "{outcome}");
}
