//! Launches whose shape the program chooses: bare kernels, `<<<...>>>`, and dynamic shared memory.

use oxload_tests::{Compiler, Place, Program, Run, Setup, Suite};

const CLANG_19: &[Compiler] = &[Compiler::Clang19];
const GPUS: &[Place] = &[Place::Fake, Place::Gpu];

pub fn add(suite: &mut Suite) {
    suite.add("shapes::bare", GPUS, CLANG_19, |setup| as_given(setup, "bare", "3,1,1 48,1,1"));
    suite.add("shapes::language", GPUS, CLANG_19, |setup| {
        as_given(setup, "language", "2,3,1 4,5,1");
    });
    suite.add("shapes::shared_memory", GPUS, CLANG_19, shared_memory);
}

fn shapes(setup: Setup) -> Run {
    Program::new("tests/fixtures/shapes.c").build(setup)
}

fn as_given(setup: Setup, request: &str, shape: &str) {
    let outcome = shapes(setup).args([request]).run();
    outcome.assert_ok().assert_quiet();
    let launch = outcome.driver.lines().find(|line| line.contains("_bare_"));
    assert!(setup.place.is_gpu() || launch.is_some_and(|line| line.ends_with(shape)), "{launch:?}");
}

fn shared_memory(setup: Setup) {
    let with =
        |kibibytes: u32| shapes(setup).args(["shared", &(kibibytes << 10).to_string()]).run();
    // A kernel must ask for more than 48 KiB in all, and every GPU since sm_70 has 64.
    for kibibytes in [1, 48, 60] {
        with(kibibytes).assert_ok().assert_quiet();
    }
    with(1024).assert_failure().assert_stderr_has("1048576 bytes of dynamic shared memory");
}
