//! The server of LLVM's GPU libc. `programs/libc_*.c` call it through the real client.

use oxload_tests::{Compiler, Place, Program, Run, Setup, Suite};

const FAKE: &[Place] = &[Place::Fake];
/// Its device runtime has no client of that name.
const CLANG_19: &[Compiler] = &[Compiler::Clang19];

pub fn add(suite: &mut Suite) {
    for (name, flags) in [("formats", ""), ("formats_for_llvm_23", "-DDOORBELL")] {
        suite.add(&format!("gpu_libc::{name}"), FAKE, CLANG_19, move |setup| {
            let line = "-7  2.50 x ab  |1099511627776   9 0.10000000000000001 \
                        a string that is longer than the one packet which carries 64 bytes (null)%\nput\n";
            let outcome = client(setup, flags).args(["formats"]).run();
            assert_eq!(outcome.assert_success().stdout, format!("{line}{}\n", line.len()));
        });
    }
    suite.add("gpu_libc::threads", FAKE, CLANG_19, |setup| {
        let outcome = client(setup, "").args(["threads"]).run();
        let mut numbers: Vec<u32> =
            outcome.assert_success().stdout.lines().flat_map(str::parse).collect();
        numbers.sort_unstable();
        assert!(numbers.into_iter().eq(0..64), "{outcome}");
    });
    suite.add("gpu_libc::allocates_and_sleeps_between_kernels", FAKE, CLANG_19, |setup| {
        client(setup, "").args(["heap"]).run().assert_ok().assert_quiet();
    });
    suite.add("gpu_libc::stops", FAKE, CLANG_19, |setup| {
        for (opcode, status, words) in [
            ("1", Some(42), ""),
            ("13", None, "a kernel called abort on device 0\n    running: 'omp target in main"),
            ("77", None, "unknown RPC opcode 1660944461 (0x6300004d)"),
        ] {
            let outcome = client(setup, "").args([opcode]).run();
            outcome.assert_stderr_has(words);
            assert_eq!(
                (outcome.status.code(), &*outcome.stdout),
                (status, "host output\n"),
                "{outcome}"
            );
        }
    });
    suite.add(
        "gpu_libc::stops_through_the_real_client",
        &[Place::Gpu],
        &[Compiler::Clang22],
        |setup| {
            let run = Program::new("tests/fixtures/libc_ends.c").flags("--gpu-libc").build(setup);
            for (way, status, words) in [("exit", Some(42), ""), ("assert", None, "way != 'a'")] {
                let outcome = run.clone().args([way]).run();
                outcome.assert_stderr_has(words);
                assert_eq!(
                    (outcome.status.code(), &*outcome.stdout),
                    (status, "host output\ndevice output\n"),
                    "{outcome}"
                );
            }
        },
    );
}

fn client(setup: Setup, flags: &str) -> Run {
    Program::new("tests/fixtures/rpc_client.c").flags(flags).build(setup)
}
