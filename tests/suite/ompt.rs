//! An OMPT tool hears of devices, constructs, data and kernels, in both forms of its callbacks,
//! and can trace a device. An NVTX tool sees a range for each construct.

use std::path::PathBuf;

use oxload_tests::{Compiler, Place, Program, Recipe, Run, Setup, Suite};

pub fn add(suite: &mut Suite) {
    suite.add(
        "ompt::callbacks",
        Place::DROP_IN,
        &[Compiler::Clang19, Compiler::Clang22],
        callbacks,
    );
    suite.add("ompt::contract", Place::DROP_IN, &[Compiler::Clang22], |setup| {
        let program = Program::new("tests/fixtures/tool_contract.c").flags("-rdynamic");
        program.build(setup).run().assert_ok();
    });
    suite.add("ompt::tracing", Place::DROP_IN, &[Compiler::Clang22], |setup| {
        let run = Program::new("tests/fixtures/tracing_tool.c").flags("-rdynamic").build(setup);
        run.run().assert_ok().assert_quiet();
        run.env("EMI", "1").run().assert_ok().assert_quiet();
    });
    suite.add("ompt::loaded_tool", Place::DROP_IN, &[Compiler::Clang22], |setup| {
        let (run, tool) = with_library(setup, "tests/fixtures/loaded_tool.cpp");
        run.env("OMP_TOOL_LIBRARIES", tool).run().assert_ok();
    });
    suite.add("nvtx::ranges", &[Place::Fake], &[Compiler::Clang22], ranges);
}

/// The program in `source`, and the tool that it is with `-DTOOL`, which does not offload.
fn with_library(setup: Setup, source: &str) -> (Run, PathBuf) {
    let command = format!(r#"clang++-19 -DTOOL -shared -fPIC {source} -o "$OUT""#);
    let tool = Recipe::new("tool.so", &command).input(source).build();
    (Program::new(source).flags("-gline-tables-only").build(setup), tool)
}

fn ranges(setup: Setup) {
    let (run, tool) = with_library(setup, "tests/fixtures/nvtx_tool.cpp");
    let with = |tool: &str| run.clone().env("NVTX_INJECTION64_PATH", tool).run();
    with(tool.to_str().unwrap()).assert_ok().assert_stderr_is_stored("nvtx");
    with("/no/such.so").assert_ok().assert_stderr_has("'/no/such.so' is ignored");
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
