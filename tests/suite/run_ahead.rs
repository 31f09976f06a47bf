//! `OXLOAD_ASYNC`: constructs return early, and nothing can tell.

use oxload_tests::{Compiler, Place, Program, Run, Setup, Suite};

pub fn add(suite: &mut Suite) {
    let mut add = |name: &str, places, test: fn(Setup)| {
        suite.add(&format!("run_ahead::{name}"), places, Compiler::ALL, test);
    };
    let gpus = &[Place::Fake, Place::Gpu][..];
    add("a_chain_gives_the_same_results_with_few_waits", gpus, a_chain_has_few_waits);
    add("timers_stay_true", gpus, |setup| timers_stay_true(setup, ""));
    add("timers_stay_true_without_pie", gpus, |setup| {
        timers_stay_true(setup, "-Xarch_host -fno-pie -no-pie");
    });
    add("a_kernel_that_can_reach_the_host_is_waited_for", gpus, |setup| {
        scenario(setup, "pinned").run().assert_ok();
    });
    add("a_fault_names_its_kernel", gpus, a_fault_names_its_kernel);
    add("says_why_it_cannot", &[Place::Fake], |setup| {
        let outcome = scenario(setup, "chain").env("FAKE_CUDA_PAGEABLE_ACCESS", "1").run();
        outcome.assert_ok().assert_stderr_has("kernels can reach all of the host's memory");
        assert!(outcome.driver.waits() >= 3000);
    });
}

fn scenario(setup: Setup, name: &str) -> Run {
    Program::new("tests/fixtures/run_ahead.c").build(setup).args([name]).env("OXLOAD_ASYNC", "1")
}

fn a_chain_has_few_waits(setup: Setup) {
    let outcome = scenario(setup, "chain").env("FAKE_CUDA_NOT_READY", "0").run();
    assert!(outcome.assert_ok().assert_quiet().driver.waits() < 100, "{outcome}");
}

fn timers_stay_true(setup: Setup, flags: &str) {
    let program = Program::new("tests/fixtures/run_ahead.c").flags(flags).build(setup);
    let run = program.args(["timers"]).env("OXLOAD_ASYNC", "1");
    run.env("FAKE_CUDA_KERNEL_MS", "20").run().assert_ok().assert_quiet();
}

fn a_fault_names_its_kernel(setup: Setup) {
    for noticed_by in ["fault_copy", "fault_exit", "fault_fork", "fault_timer"] {
        let outcome = scenario(setup, noticed_by).run();
        outcome.assert_failure().assert_stderr_has("Faulting kernel: 'omp target in store @");
    }
}
