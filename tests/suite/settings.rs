//! LLVM's variables do what they say, with values as people type them.

use oxload_tests::{Compiler, Outcome, Place, Program, Run, Setup, Suite};

const THRESHOLD: &str = "LIBOMPTARGET_MEMORY_MANAGER_THRESHOLD";
const REUSE_BLOCKS: &str = "LIBOMPTARGET_REUSE_BLOCKS_FOR_HIGH_TRIP_COUNT";
const ITERATIONS: u32 = 1 << 22;

pub fn add(suite: &mut Suite) {
    let mut add = |name, test: fn(Setup)| {
        suite.add(&format!("settings::{name}"), &[Place::Fake], &[Compiler::Clang19], test);
    };
    add("counts", counts);
    add("switches", switches);
    add("sizes_and_pooling", sizes_and_pooling);
    add("unreadable_values_warn_once", unreadable_values_warn_once);
    add("random_constructs_without_pooling", |setup| {
        let run = Program::new("tests/programs/random_constructs.c").build(setup);
        run.args(["2", "1000"]).env(THRESHOLD, "0").run().assert_ok().assert_quiet();
    });

    // Clang 19 cannot link unoptimised GPU code with LTO.
    let name = "settings::an_unoptimised_short_loop_is_spread";
    suite.add(name, &[Place::Fake], &[Compiler::Clang22], unoptimised_short_loop);
    suite.add("settings::attach_always", &[Place::Host], &[Compiler::Clang22], |setup| {
        for (value, expected) in [("", "host\n"), ("True", "device\n")] {
            let run = tunable(setup).env("LIBOMPTARGET_TREAT_ATTACH_AUTO_AS_ALWAYS", value);
            assert_eq!(run.args(["attachment"]).run().assert_success().stdout, expected);
        }
    });
}

fn tunable(setup: Setup) -> Run {
    Program::new("tests/fixtures/tunable.c").flags("-fopenmp-version=51").build(setup)
}

/// The blocks and threads of the only launch.
fn shape(outcome: &Outcome) -> (u32, u32) {
    let launch = outcome.assert_ok().driver.launches().next().expect("there is a launch");
    (launch.blocks, launch.threads)
}

fn counts(setup: Setup) {
    for value in ["16", " 16 ", "+16", "016", "0x10", "0X10", "\"16\"", "16\r"] {
        let outcome = tunable(setup).env("OMP_TEAM_LIMIT", value).run();
        assert_eq!(shape(outcome.assert_quiet()).0, 16, "{outcome}");
    }
    let run = tunable(setup).env("OMP_NUM_TEAMS", "3").env("OMP_TEAMS_THREAD_LIMIT", "64");
    assert_eq!(shape(&run.run()), (3, 64));
    for (fewest, expected) in [("", (1, 128)), ("8", (16, 8)), ("64", (2, 64))] {
        let run = tunable(setup).env("LIBOMPTARGET_MIN_THREADS_FOR_LOW_TRIP_COUNT", fewest);
        assert_eq!(shape(&run.args(["short"]).run()), expected);
    }
}

fn unoptimised_short_loop(setup: Setup) {
    let run =
        Program::new("tests/fixtures/tunable.c").flags("-fopenmp-version=51 -O0").build(setup);
    assert_eq!(shape(&run.args(["short"]).run()), (4, 32));
}

fn switches(setup: Setup) {
    let (off, on) = (["0", "false", "False", " OFF", "no"], ["1", "TRUE", "on", "Yes", "", " "]);
    for (values, covers_the_loop) in [(&off[..], true), (&on[..], false)] {
        for value in values {
            let outcome = tunable(setup).env(REUSE_BLOCKS, value).run();
            let (blocks, threads) = shape(outcome.assert_quiet());
            assert_eq!(blocks * threads == ITERATIONS, covers_the_loop, "{outcome}");
        }
    }
}

/// The program maps 512 and 4096 bytes, and prints the driver's allocations and their bytes, and
/// then the allocations that are left.
fn sizes_and_pooling(setup: Setup) {
    let cases: [(&[&str], &str); 3] = [
        (&["0", "0K", "511"], "2 4608 0\n"),
        (&["512", "0x200", "0.5k", "4095B", "3 KiB"], "2 2101248 1\n"),
        (&["", "4K", "4kb", "64M", "1.5G"], "1 2097152 1\n"),
    ];
    for (values, expected) in cases {
        for value in values {
            let outcome = tunable(setup).args(["allocations"]).env(THRESHOLD, value).run();
            assert_eq!(outcome.assert_success().assert_quiet().stdout, expected, "{outcome}");
        }
    }
}

fn unreadable_values_warn_once(setup: Setup) {
    let usual = shape(&tunable(setup).run());
    for (name, value) in [
        ("OMP_TEAM_LIMIT", "many"),
        ("OMP_TEAM_LIMIT", "-1"),
        ("OMP_TEAM_LIMIT", "1,024"),
        ("OMP_TEAM_LIMIT", "4294967296"),
        ("LIBOMPTARGET_INFO", "4294967296"),
        ("LIBOMPTARGET_INFO", "1|2"),
        ("LIBOMPTARGET_STACK_SIZE", "64X"),
        ("LIBOMPTARGET_HEAP_SIZE", "1.5"),
        ("LIBOMPTARGET_SHARED_MEMORY_SIZE", "8G"),
        (THRESHOLD, "99999999999999G"),
        (REUSE_BLOCKS, "maybe"),
    ] {
        let outcome = tunable(setup).env(name, value).run();
        outcome.assert_stderr_has(&format!("oxload warning: {name}='{value}' is ignored"));
        assert_eq!((outcome.stderr.lines().count(), shape(&outcome)), (1, usual), "{outcome}");
    }
}
