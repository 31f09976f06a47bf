//! What is done before `main`, and for which programs.

use oxload_tests::{Compiler, Place, Program, Run, Setup, Suite};

pub fn add(suite: &mut Suite) {
    let mut add = |name: &str, compilers, test: fn(Setup)| {
        suite.add(&format!("start::{name}"), &[Place::Fake], compilers, test);
    };
    add("is_early_where_that_is_safe", Compiler::ALL, is_early_where_that_is_safe);
    add("runs_no_constructor_of_a_device_global", Compiler::ALL, |setup| {
        let program = Program::new("tests/fixtures/unused_constructor.cpp").build(setup);
        assert_eq!(before_main(program), [true, true, false]);
    });
    add("is_late_for_a_program_that_may_need_that", &[Compiler::Clang19], is_late);
}

fn program(setup: Setup, flags: &str) -> Run {
    Program::new("tests/fixtures/start.c").flags(flags).build(setup)
}

/// Whether the driver was started, a context opened, and the program's image loaded.
fn before_main(run: Run) -> [bool; 3] {
    let outcome = run.run();
    assert!(outcome.status.success(), "{outcome}");
    let driver = &outcome.assert_quiet().driver;
    // One module holds the runtime's own kernels.
    [("cuInit", 0), ("cuDevicePrimaryCtxRetain", 0), ("cuModuleLoadData", 1)]
        .map(|(function, own)| driver.count(function) > own)
}

fn is_early_where_that_is_safe(setup: Setup) {
    let with = |name, value| before_main(program(setup, "").env(name, value));
    assert_eq!(with("OXLOAD_START", ""), [true; 3]);
    assert_eq!(with("FAKE_CUDA_DEVICES", "2"), [true, false, false]);
    assert_eq!(with("OXLOAD_START", " Late "), [false; 3]);
    assert_eq!(with("OMP_TARGET_OFFLOAD", "disabled"), [false; 3]);
}

fn is_late(setup: Setup) {
    for flags in ["-DFORKS", "-DCHOOSES", "-DOPENS"] {
        assert_eq!(before_main(program(setup, flags)), [false; 3], "{flags}");
    }
    assert_eq!(before_main(program(setup, "-DFORKS").env("OXLOAD_START", "early")), [true; 3]);
}
