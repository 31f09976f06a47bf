//! What a warm construct asks of the driver. `programs/no_allocation.c` watches the host's side.

use oxload_tests::{Compiler, Place, Program, Setup, Suite};

const KINDS: [&str; 6] = ["empty", "scalar", "small", "medium", "reduction", "update"];
const WARM_UP: usize = 10;
const ROUNDS: usize = 300;

pub fn add(suite: &mut Suite) {
    for kind in KINDS {
        let name = format!("warm::{kind}_waits_once_and_allocates_nothing");
        suite.add(&name, Place::FAKE, Compiler::ALL, move |setup| check(setup, kind));
    }
}

/// Compares a run that only warms up with one that goes on.
fn check(setup: Setup, kind: &str) {
    let run = Program::new("tests/fixtures/warm.c").build(setup).env("FAKE_CUDA_NOT_READY", "0");
    // A kernel that happens to take 2 ms is followed by a second wait, which looks for a fault.
    let run = run.env("OXLOAD_FAULT_LOCATION", "0");
    // So is one that overstays in host memory.
    let run = run.env("OXLOAD_ZERO_COPY", "0");
    let [cold, warm] = [WARM_UP, WARM_UP + ROUNDS].map(|rounds| {
        let outcome = run.clone().args([kind, &rounds.to_string()]).run();
        outcome.assert_ok();
        outcome.driver
    });
    assert!(cold.allocations() > 0);
    assert_eq!(warm.allocations(), cold.allocations(), "allocations");
    assert_eq!(warm.waits() - cold.waits(), ROUNDS, "waits");
}
