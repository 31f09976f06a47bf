//! The shapes of launches: bare kernels, `<<<...>>>`, dynamic shared memory, and reductions.

use oxload_tests::{Compiler, Place, Program, Run, Setup, Suite, toolchain};

const CLANG_19: &[Compiler] = &[Compiler::Clang19];
const GPUS: &[Place] = &[Place::Fake, Place::Gpu];

pub fn add(suite: &mut Suite) {
    suite.add("shapes::bare", GPUS, CLANG_19, |setup| as_given(setup, "bare", "3,1,1 48,1,1"));
    suite.add("shapes::language", GPUS, CLANG_19, |setup| {
        as_given(setup, "language", "2,3,1 4,5,1");
    });
    suite.add("shapes::shared_memory", GPUS, CLANG_19, shared_memory);
    suite.add(
        "shapes::only_a_reduction_is_held_to_one_wave",
        Place::FAKE,
        Compiler::ALL,
        |setup| {
            assert_eq!(are_held_to_one_wave(setup, "-O2"), [true, false]);
        },
    );
    suite.add(
        "shapes::any_unoptimised_kernel_may_reduce",
        Place::FAKE,
        &[Compiler::Clang16],
        |setup| {
            let runtime = toolchain().join("llvm-16");
            let flags =
                format!("-O0 -fno-offload-lto --libomptarget-nvptx-bc-path={}", runtime.display());
            assert_eq!(are_held_to_one_wave(setup, &flags), [true, true]);
        },
    );
}

/// Clang 16 does not say which kernels reduce, and those that do must also take turns.
fn are_held_to_one_wave(setup: Setup, flags: &str) -> Vec<bool> {
    const RESIDENT_THREADS: u32 = 132 * 2048;
    let outcome = Program::new("tests/fixtures/two_loops.c").flags(flags).build(setup).run();
    let launches = outcome.assert_ok().driver.launches().take(2);
    launches.map(|launch| launch.blocks * launch.threads <= RESIDENT_THREADS).collect()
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
