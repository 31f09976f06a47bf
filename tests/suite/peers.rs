//! A copy between two GPUs goes straight across if it can, and arrives anyway if it cannot.

use oxload_tests::{Compiler, Place, Program, Setup, Suite};

pub fn add(suite: &mut Suite) {
    suite.add("peers::copy", Place::FAKE, &[Compiler::Clang16, Compiler::Clang19], copy);
}

fn copy(setup: Setup) {
    let run = Program::new("tests/programs/several_devices.c").build(setup);
    for (are_peers, direct_copies) in [("1", 3), ("0", 0)] {
        let run = run.clone().env("FAKE_CUDA_DEVICES", "3").env("FAKE_CUDA_PEER_ACCESS", are_peers);
        let outcome = run.run();
        let driver = &outcome.assert_ok().assert_quiet().driver;
        assert_eq!(driver.count("cuMemcpyPeerAsync"), direct_copies);
    }
}
