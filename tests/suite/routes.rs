//! Which of the driver's calls carry a construct's data.

use oxload_tests::{Compiler, DriverLog, Place, Program, Run, Setup, Suite};

const ROUNDS: usize = 20;

pub fn add(suite: &mut Suite) {
    let mut add = |name: &str, check: fn(Setup)| {
        suite.add(&format!("routes::{name}"), &[Place::Fake], Compiler::ALL, check);
    };
    add("zero_copy_saves_every_copy", zero_copy_saves_every_copy);
    add("a_slow_kernel_gets_its_data_moved_to_the_device", a_slow_kernel_gets_its_data_moved);
    add("zero_copy_gives_way_to_copies", zero_copy_gives_way_to_copies);
    add("a_column_is_one_copy", a_column_is_one_copy);
}

fn zero_copy(setup: Setup) -> Run {
    Program::new("tests/fixtures/warm.c").build(setup).env("OXLOAD_ZERO_COPY", "1")
}

/// How many calls whose names start with `prefix` a warm construct of this `kind` makes.
fn calls_per_round(run: &Run, kind: &str, prefix: &str) -> usize {
    let count = |log: &DriverLog| log.calls().filter(|call| call.starts_with(prefix)).count();
    let [cold, warm] = [1, 1 + ROUNDS].map(|rounds| {
        count(&run.clone().args([kind, &rounds.to_string()]).run().assert_ok().driver)
    });
    (warm - cold).div_ceil(ROUNDS)
}

fn zero_copy_saves_every_copy(setup: Setup) {
    for kind in ["scalar", "small", "medium", "reduction"] {
        assert_eq!(calls_per_round(&zero_copy(setup), kind, "cuMemcpy"), 0, "{kind}");
    }
}

fn a_slow_kernel_gets_its_data_moved(setup: Setup) {
    let run = zero_copy(setup).env("FAKE_CUDA_KERNEL_MS", "20").env("FAKE_CUDA_NOT_READY", "100");
    assert_eq!(calls_per_round(&run, "scalar", "cuMemPrefetchAsync"), 2, "there and back");
}

fn zero_copy_gives_way_to_copies(setup: Setup) {
    for (name, value) in [
        ("OXLOAD_ZERO_COPY", "off"),
        ("FAKE_CUDA_FAIL", "cuMemAllocManaged:1+=2"),
        ("FAKE_CUDA_FAIL", "cuMemAdvise:2"),
        ("LIBOMPTARGET_INFO", "32"),
    ] {
        let run = zero_copy(setup).env(name, value);
        assert_eq!(calls_per_round(&run, "scalar", "cuMemcpy"), 2, "{name}={value}");
    }
}

fn a_column_is_one_copy(setup: Setup) {
    let run = Program::new("tests/fixtures/warm.c").build(setup);
    assert_eq!(calls_per_round(&run, "column", "cuMemcpy"), 2, "one each way");
    assert_eq!(calls_per_round(&run, "column", "cuMemcpy2D"), 2);
}
