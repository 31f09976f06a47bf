//! An OMPT tool hears of devices, constructs, data and kernels, in both forms of its callbacks.

use oxload_tests::{Compiler, Place, Program, Setup, Suite};

pub fn add(suite: &mut Suite) {
    suite.add(
        "ompt::callbacks",
        Place::DROP_IN,
        &[Compiler::Clang19, Compiler::Clang22],
        callbacks,
    );
}

fn callbacks(setup: Setup) {
    // A slow kernel makes the deferred region end in a later call than it began in.
    let run = Program::new("tests/fixtures/tool.c").flags("-rdynamic").build(setup);
    let run = run.env("FAKE_CUDA_KERNEL_MS", "20");
    run.run().assert_ok().assert_stderr_is_stored("ompt");
    run.clone()
        .env("EMI", "1")
        .env("COUNT_FIRST", "1")
        .run()
        .assert_ok()
        .assert_stderr_is_stored("ompt");
    run.env("OMP_TOOL", "disabled").run().assert_ok().assert_quiet();
}
