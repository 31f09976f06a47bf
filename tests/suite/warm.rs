//! What a warm construct asks of the driver. `programs/no_allocation.c` watches the host's side.

use oxload_tests::{Compiler, Place, Program, Run, Setup, Suite};

const KINDS: [&str; 6] = ["empty", "scalar", "small", "medium", "reduction", "update"];
/// After a late start, the copy kernels are loaded by the 512th copy, and then get their graph.
const WARM_UP: usize = 530;
const ROUNDS: usize = 1000;

pub fn add(suite: &mut Suite) {
    for kind in KINDS {
        let name = format!("warm::{kind}_waits_once_and_allocates_nothing");
        suite.add(&name, Place::FAKE, Compiler::ALL, move |setup| check(setup, kind));
    }
}

/// The fixture, with a clock that moves only when it is read.
pub fn on_steady_clock(setup: Setup) -> Run {
    Program::new("tests/fixtures/warm.c").flags("-DSTEADY_CLOCK -rdynamic").build(setup)
}

/// Compares a run that only warms up with one that goes on.
fn check(setup: Setup, kind: &str) {
    let run = on_steady_clock(setup).env("FAKE_CUDA_NOT_READY", "0");
    let [cold, warm] = [WARM_UP, WARM_UP + ROUNDS].map(|rounds| {
        let outcome = run.clone().args([kind, &rounds.to_string()]).run();
        outcome.assert_ok();
        outcome.driver
    });
    assert!(cold.allocations() > 0);
    assert_eq!(warm.allocations(), cold.allocations(), "allocations");
    assert_eq!(warm.waits() - cold.waits(), ROUNDS, "waits");
}
