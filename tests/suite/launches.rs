//! A kernel's thread limit is asked of the driver once, and caps its launches.

use std::collections::BTreeSet;

use oxload_tests::{Compiler, Place, Program, Run, Setup, Suite};

const QUERY: &str = "cuFuncGetAttribute";
const KERNELS: usize = 3;
const ROUNDS: usize = 10;

pub fn add(suite: &mut Suite) {
    let mut add = |name, test: fn(Setup)| {
        suite.add(&format!("launches::{name}"), Place::FAKE, Compiler::ALL, test);
    };
    add("ask_once_for_each_kernel", |setup| asks_once(setup, 1));
    add("ask_once_when_threads_race", |setup| (0..5).for_each(|_| asks_once(setup, 32)));
    add("fail_with_a_failed_query", fail_with_a_failed_query);
    add("cap_their_threads", cap_their_threads);
}

fn launches(setup: Setup, host_threads: usize, thread_limit: u32) -> Run {
    let arguments = [host_threads.to_string(), thread_limit.to_string()];
    Program::new("tests/fixtures/launches.c").build(setup).args(arguments)
}

fn asks_once(setup: Setup, host_threads: usize) {
    let outcome = launches(setup, host_threads, 32).run();
    let driver = &outcome.assert_ok().driver;
    assert_eq!(driver.launches().count(), host_threads * ROUNDS * KERNELS);
    assert_eq!(driver.count(QUERY), KERNELS);
}

fn fail_with_a_failed_query(setup: Setup) {
    // 400 is CUDA_ERROR_INVALID_HANDLE.
    let outcome = launches(setup, 1, 32).env("FAKE_CUDA_FAIL", format!("{QUERY}:2=400")).run();
    outcome.assert_failure().assert_stderr_has("invalid resource handle");
    assert_eq!(outcome.driver.launches().count(), 1, "only the first kernel runs");
}

fn cap_their_threads(setup: Setup) {
    for (asked, kernel_limit, spmd, generic) in
        [(64, 1024, 64, 64 + 32), (5000, 2048, 1024, 1024), (5000, 96, 96, 96), (80, 96, 80, 96)]
    {
        let run = launches(setup, 1, asked).env("FAKE_CUDA_MAX_THREADS", kernel_limit.to_string());
        let outcome = run.run();
        let shapes = |function| -> BTreeSet<_> {
            let of_function = outcome.driver.launches().filter(|it| it.kernel.contains(function));
            of_function.map(|launch| (launch.blocks, launch.threads)).collect()
        };
        outcome.assert_ok();
        assert_eq!(shapes("_spmd_"), [(2, spmd)].into(), "{outcome}");
        assert_eq!(shapes("_generic_"), [(2, generic)].into(), "{outcome}");
    }
}
