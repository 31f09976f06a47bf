//! What is reported when a kernel faults.

use oxload_tests::{Compiler, Outcome, Place, Program, Run, Setup, Suite, normalised, root};

use crate::errors::{Variables, with};

const TRACES: &str = "OFFLOAD_TRACK_NUM_KERNEL_LAUNCH_TRACES";
const LOCATION: &str = "OXLOAD_FAULT_LOCATION";
const ONE: &[Compiler] = &[Compiler::Clang19];

pub fn add(suite: &mut Suite) {
    add_reports(suite);
    add_arming(suite);
    add_host_device(suite);
    add_gpu(suite);
    add_causes(suite);
}

fn faults(setup: Setup) -> Run {
    Program::new("tests/fixtures/faults.c").flags("-g").build(setup)
}

fn located(setup: Setup) -> Run {
    faults(setup).env(LOCATION, "1")
}

/// The plugin sees neither names nor mappings, so it has its own stored reports.
fn stored(setup: Setup, name: &str) -> String {
    format!("faults/{name}{}", if setup.place.is_plugin() { "-plugin" } else { "" })
}

/// Runs to a fault, which must stop the program without losing its output.
#[track_caller]
fn stopped(run: Run) -> Outcome {
    let outcome = run.run();
    outcome.assert_failure();
    assert!(
        outcome.stdout.contains("host output") && !outcome.stdout.contains("survived"),
        "{outcome}"
    );
    assert_eq!(outcome.stderr.matches("a kernel faulted").count(), 1, "{outcome}");
    outcome
}

fn add_reports(suite: &mut Suite) {
    let cases: [(&str, &[&str], &str); 9] = [
        ("null", &["store"], ""),
        ("unmapped", &["unmapped"], ""),
        ("nowait", &["store", "nowait"], ""),
        ("third", &["third"], ""),
        ("trap", &["trap"], ""),
        ("trap_nowait", &["trap", "nowait"], ""),
        ("trap_traced", &["trap"], "1"),
        ("only_traced", &["store"], "1"),
        ("third_traced", &["third"], "1"),
    ];
    for (name, arguments, traces) in cases {
        // Which of the host's lines survive optimisation depends on the compiler.
        let compilers = if traces.is_empty() { Compiler::ALL } else { &[Compiler::Clang16] };
        suite.add(&format!("faults::{name}"), Place::FAKE, compilers, move |setup| {
            let outcome = stopped(faults(setup).args(arguments).env(TRACES, traces));
            outcome.assert_stderr_is_stored(&stored(setup, name));
        });
    }
    suite.add("faults::eight_traced", &[Place::Fake], &[Compiler::Clang16], |setup| {
        let outcome = stopped(faults(setup).args(["tenth"]).env(TRACES, "16"));
        outcome.assert_stderr_is_stored("faults/eight_traced");
        assert_eq!(outcome.stdout.matches("device output").count(), 9, "{outcome}");
    });
    suite.add("faults::threads", Place::FAKE, Compiler::ALL, |setup| {
        stopped(faults(setup).args(["threads"]))
            .assert_stderr_has("Faulting kernel: 'omp target in store @ 24");
    });
    suite.add("faults::release_build", &[Place::Fake], ONE, |setup| {
        let run = Program::new("tests/fixtures/faults.c").build(setup);
        stopped(run.args(["store"])).assert_stderr_is_stored("faults/release_build");
    });
    suite.add("faults::cpp", &[Place::Fake], ONE, |setup| {
        stopped(Program::new("tests/fixtures/unsynced.cpp").build(setup))
            .assert_stderr_has("'omp target in heat::Grid::clear(int volatile*) @ 7 (");
    });
    suite.add("faults::fortran", Place::DROP_IN, &[Compiler::Clang22], |setup| {
        let run = Program::new("tests/fixtures/fortran_fault.f90").build(setup);
        let outcome = run.through(["sh", "-c", r#"exec "$0" 2>&1"#]).run();
        let (before, report) = outcome.stdout.split_once("oxload error").expect("a report");
        assert!(
            before.contains("host output") && report.contains("in heat::relax @ 7"),
            "{outcome}"
        );
    });
    suite.add("faults::no_handler_by_default", &[Place::Fake, Place::Gpu], ONE, |setup| {
        // The fake driver has a handler of its own while it runs twins.
        let run =
            Program::new("tests/fixtures/handlers.c").build(setup).env("FAKE_CUDA_TWIN", "none");
        assert_eq!(run.clone().run().stdout, "0\n");
        assert_eq!(run.env(LOCATION, "1").run().stdout, "1\n");
    });
    suite.add("faults::debug_trace", &[Place::Fake], ONE, |setup| {
        let run = faults(setup).args(["load"]).env("FAKE_CUDA_FAULT_KERNEL", "load");
        stopped(run.env("LIBOMPTARGET_DEBUG", "1")).assert_stderr_is_stored("faults/debug_trace");
    });
    suite.add("faults::rank", &[Place::Fake], ONE, |setup| {
        let outcome =
            stopped(faults(setup).args(["store"]).env("SLURM_PROCID", "0").env("PMI_RANK", "3"));
        assert!(outcome.stderr.lines().all(|line| line.starts_with("[rank 3 on ")), "{outcome}");
    });
    suite.add("faults::colour", &[Place::Fake], ONE, |setup| {
        let terminal = ["sh", "-c", r#"script -qec "$0 store" /dev/null"#];
        let run = faults(setup).through(terminal).env("TERM", "xterm");
        let [plain, coloured] = [run.clone().env("NO_COLOR", "1"), run].map(|run| run.run());
        assert!(coloured.stdout.contains("\x1b[31moxload error"), "{coloured}");
        assert!(plain.stdout.contains("oxload error") && !plain.stdout.contains('\x1b'), "{plain}");
    });
}

fn add_arming(suite: &mut Suite) {
    // The fake hides the fault from the wait, as an armed driver does, and dumps a real GPU's.
    for (name, arguments) in [("blocking", &["store"][..]), ("nowait", &["store", "nowait"])] {
        suite.add(&format!("faults::located_{name}"), Place::FAKE, Compiler::ALL, move |setup| {
            let dump = root().join("diagnostics/src/fault/samples/load.dump");
            let run = located(setup).env("FAKE_CUDA_DUMP", dump).env("FAKE_CUDA_KERNEL_MS", "5");
            let outcome = stopped(run.args(arguments));
            outcome.assert_stderr_is_stored(&format!("faults/located_{name}"));
            assert_eq!(outcome.folder.path().read_dir().expect("it exists").count(), 0);
        });
    }
    suite.add("faults::arming", Place::FAKE, &[Compiler::Clang16], |setup| {
        let cases: [(Variables, Option<&str>); 8] = [
            (&[], None),
            (&[(LOCATION, "")], Some("run with OXLOAD_FAULT_LOCATION=1")),
            (&[(LOCATION, " Off ")], Some("run with OXLOAD_FAULT_LOCATION=1")),
            (&[("CUDA_COREDUMP_FILE", "core")], Some("unset CUDA_COREDUMP_FILE")),
            (&[("FAKE_CUDA_VERSION", "12000")], Some("the driver wrote no core dump")),
            (&[("FAKE_CUDA_VERSION", "12020")], None),
            (&[("FAKE_CUDA_VERSION", "12040")], None),
            (&[("FAKE_CUDA_DEVICES", "2")], None),
        ];
        for (variables, hint) in cases {
            let run = with(located(setup), variables);
            let outcome = stopped(run.args(["store"]));
            assert_eq!(is_armed(&outcome), hint.is_none(), "{outcome}");
            outcome.assert_stderr_has(hint.unwrap_or("Faulting kernel"));
        }
    });
    suite.add("faults::arming_on_older_gpus", &[Place::Fake], ONE, |setup| {
        let run = located(setup).args(["healthy"]).env("FAKE_CUDA_DEVICES", "2");
        let outcome = run.env("FAKE_CUDA_SM", "90,80").run();
        assert!(is_armed(outcome.assert_success()));
        assert_eq!(outcome.driver.count("cuMemsetD8Async"), 1, "every kernel is checked");
    });
    suite.add("faults::arming_too_late", &[Place::Fake], ONE, |setup| {
        let run = Program::new("tests/fixtures/neighbour.c").build(setup).env(LOCATION, "1");
        assert!(!is_armed(stopped(run).assert_stderr_has("before any other use of the GPU")));
    });
    suite.add("faults::dumper_crash", Place::FAKE, &[Compiler::Clang16], |setup| {
        let program = Program::new("tests/fixtures/crashing_dumper.c").library("-DLIB");
        let run = program.build(setup).env("FAKE_CUDA_KERNEL_MS", "10000").env(LOCATION, "1");
        stopped(run.clone().args(["./libcudadebugger.so.1"]))
            .assert_stderr_has("Faulting kernel: 'omp target in main @ 19");
        run.args(["./libother.so"]).run().assert_failure().assert_quiet();
    });
}

fn is_armed(outcome: &Outcome) -> bool {
    outcome.driver.lines().any(|line| line == "coredump 1")
}

fn add_host_device(suite: &mut Suite) {
    for (name, arguments) in
        [("store", &["store"][..]), ("nowait", &["store", "nowait"]), ("trap", &["trap"])]
    {
        suite.add(&format!("faults::host_{name}"), &[Place::Host], Compiler::ALL, move |setup| {
            stopped(faults(setup).args(arguments))
                .assert_stderr_is_stored(&format!("faults/host_{name}"));
        });
    }
    suite.add("faults::host_team", &[Place::Host], Compiler::ALL, |setup| {
        let outcome = stopped(faults(setup).args(["load"]).env("OMP_NUM_THREADS", "4"));
        outcome
            .assert_stderr_has("Faulting kernel: 'omp target in load @ 43")
            .assert_stderr_has("faults.c:46");
    });
    suite.add("faults::host_handlers", &[Place::Host], ONE, |setup| {
        let leaving = stopped(faults(setup).args(["handler"]));
        assert!(
            leaving.stdout.ends_with("own handler\n") && leaving.status.code() == Some(42),
            "{leaving}"
        );
        // The handler mends a fault on the host unnoticed, and gives up on the kernel's.
        let mending = stopped(faults(setup).args(["recover"]));
        mending.assert_stderr_has("Faulting kernel: 'omp target in store @ 24");
        assert_eq!(mending.status.code(), Some(1), "{mending}");
    });
}

fn add_causes(suite: &mut Suite) {
    let case = |name: &str, setup| {
        let program = Program::new(&format!("tests/fixtures/{name}.c"));
        program.flags("-gline-tables-only -fopenmp-version=51").build(setup)
    };
    let drop_in = [Place::Fake, Place::Gpu];
    suite.add("faults::host_addresses", &drop_in, Compiler::ALL, move |setup| {
        // A twin can use the host's addresses, so the fake is told to fault.
        let run = case("host_addresses", setup).env("FAKE_CUDA_FAULT_KERNEL", "main");
        let outcome = run.clone().args(["struct"]).run();
        outcome.assert_stderr_has("at byte 16  <-- host memory that is not mapped");
        assert_eq!(outcome.stderr.matches("<-- host memory").count(), 1, "{outcome}");
        run.run().assert_stderr_has("function is the host's function twice");
    });
    suite.add("faults::limits_are_named", Place::FAKE, Compiler::ALL, move |setup| {
        let run = case("device_limits", setup).env("FAKE_CUDA_FAULT_KERNEL", "omp_offloading");
        for (part, variable) in [("recursion", "STACK_SIZE"), ("malloc", "HEAP_SIZE")] {
            let outcome = run.clone().args([part]).run();
            assert_eq!(outcome.stderr.matches("raise LIBOMPTARGET_").count(), 1, "{outcome}");
            outcome.assert_failure().assert_stderr_has(variable);
        }
    });
    suite.add("faults::limits", Place::GPU, Compiler::ALL, move |setup| {
        case("device_limits", setup).run().assert_ok();
    });
    suite.add(
        "faults::unequal_arguments",
        &[Place::FAKE, Place::GPU].concat(),
        Compiler::ALL,
        move |setup| {
            let outcome = case("unequal_arguments", setup).args(["launch"]).run();
            outcome.assert_failure().assert_stderr_has("parameters, but the host passes");
            assert_eq!(outcome.driver.launches().count(), 0, "{outcome}");
        },
    );
    suite.add("faults::messages", Place::GPU, Compiler::ALL, move |setup| {
        let run = case("device_messages", setup);
        let outcome = run.run();
        assert_eq!(outcome.assert_success().stdout, "40000 of 40000 lines\nok\n");
        run.clone().args(["chatter"]).run().assert_quiet();
        let small = run.args(["chatter"]).env("OXLOAD_PRINTF_BUFFER_SIZE", "1M").run();
        small.assert_success().assert_stderr_has("may have been dropped");
    });
}

fn add_gpu(suite: &mut Suite) {
    const ILLEGAL: &str = "CUDA error: an illegal memory access was encountered";
    const TRAP: &str = "OFFLOAD ERROR: execution interrupted by hardware trap instruction";
    let cases: [(&str, &[&str], &str, &str, u32); 7] = [
        ("store", &["store"], ILLEGAL, "store @ 24", 25),
        ("store_nowait", &["store", "nowait"], ILLEGAL, "store @ 20", 21),
        ("repeated", &["repeated"], ILLEGAL, "store @ 24", 25),
        ("threads", &["threads"], ILLEGAL, "store @ 24", 25),
        ("load", &["load"], ILLEGAL, "load @ 43", 46),
        ("trap", &["trap"], TRAP, "trap @ 35", 36),
        ("trap_nowait", &["trap", "nowait"], TRAP, "trap @ 31", 32),
    ];
    for (name, arguments, cause, region, line) in cases {
        suite.add(&format!("faults::gpu_{name}"), Place::GPU, Compiler::ALL, move |setup| {
            for (location, has_line) in [("1", true), ("", false)] {
                let outcome = stopped(faults(setup).args(arguments).env(LOCATION, location));
                outcome.assert_stderr_has(cause).assert_stderr_has(&format!(
                    "ernel{} 'omp target in {region} ",
                    if cause == TRAP { "" } else { ":" }
                ));
                let source = format!(" at tests/fixtures/faults.c:{line}\n");
                assert_eq!(normalised(&outcome.stderr).contains(&source), has_line, "{outcome}");
                if name == "load" && has_line {
                    let is_it =
                        |line: &str| line.starts_with("    block 3, ") && line.ends_with(" 31");
                    assert!(outcome.stderr.lines().any(is_it), "{outcome}");
                }
            }
        });
    }
}
