//! What an old driver lacks is done another way, or is named, with no hint that cannot work there.

use oxload_tests::{Compiler, Place, Program, Run, Setup, Suite, toolchain};

use crate::command::executable;

const DRIVER_470: &str = "11040";
const DRIVER_525: &str = "12000";
const DRIVER_535: &str = "12020";
const DRIVER_550: &str = "12040";

const GREETING: &str = "tests/fixtures/greeting.c";
const NO_FAULT_LINE: &str = "the faulting line needs driver 530";
const NO_KERNEL_LANGUAGE: &str = "<<<...>>> needs a driver for CUDA 12.4";
const NO_GRAPHS: &str = "launches take longer";

pub fn add(suite: &mut Suite) {
    let mut add = |name, test: fn(Setup)| {
        suite.add(&format!("old_drivers::{name}"), &[Place::Fake], &[Compiler::Clang19], test);
    };
    add("launch_and_wait_plainly", launch_and_wait_plainly);
    add("are_described_by_the_doctor", are_described_by_the_doctor);
    add("get_no_hint_to_ask_for_the_line", get_no_hint_to_ask_for_the_line);
    add("get_no_hint_to_enable_hmm", get_no_hint_to_enable_hmm);
    add("refuse_the_kernel_language", refuse_the_kernel_language);
    add("are_blamed_for_a_refused_image", are_blamed_for_a_refused_image);
    let jit = [Compiler::Clang19, Compiler::Clang22];
    suite.add("old_drivers::get_ptx_that_they_know", &[Place::Fake], &jit, get_ptx_that_they_know);
}

fn on(version: &str, program: &Program, setup: Setup) -> Run {
    program.build(setup).env("FAKE_CUDA_VERSION", version)
}

/// Puts the doctor's diagnosis on standard error, and then runs the program.
fn after_the_doctor(run: Run) -> Run {
    let script = r#""$0" doctor "$1" >&2; exec "$1""#;
    run.through(["sh".into(), "-c".into(), script.into(), executable()])
}

fn launch_and_wait_plainly(setup: Setup) {
    for (version, is_quick) in [(DRIVER_470, false), (DRIVER_525, true)] {
        let run = crate::warm::on_steady_clock(setup).env("FAKE_CUDA_VERSION", version);
        let outcome = run.args(["small", "20"]).run();
        let driver = &outcome.assert_ok().assert_quiet().driver;
        for function in ["cuGraphLaunch", "cuStreamWriteValue32_v2"] {
            assert_eq!(driver.count(function) > 0, is_quick, "{function} under {version}");
        }
    }
}

fn are_described_by_the_doctor(setup: Setup) {
    let notes = [NO_KERNEL_LANGUAGE, NO_FAULT_LINE, NO_GRAPHS];
    for (version, count) in [(DRIVER_470, 3), (DRIVER_525, 2), (DRIVER_535, 1), (DRIVER_550, 0)] {
        let outcome = after_the_doctor(on(version, &Program::new(GREETING), setup)).run();
        outcome.assert_ok().assert_stderr_has("will offload to GPU 0");
        for (index, note) in notes.iter().enumerate() {
            assert_eq!(outcome.stderr.contains(note), index < count, "{note}\n{outcome}");
        }
    }
}

fn get_no_hint_to_ask_for_the_line(setup: Setup) {
    for (version, can_dump) in [(DRIVER_470, false), (DRIVER_525, false), (DRIVER_535, true)] {
        let run = on(version, &Program::new(GREETING), setup);
        let outcome = run.env("FAKE_CUDA_FAULT_KERNEL", "__omp_offloading").run();
        let has = |text| outcome.assert_failure().stderr.contains(text);
        assert_eq!(
            [has("OXLOAD_FAULT_LOCATION"), has(NO_FAULT_LINE)],
            [can_dump, !can_dump],
            "{outcome}"
        );
    }
}

fn get_no_hint_to_enable_hmm(setup: Setup) {
    for (version, sm, can_have_hmm) in
        [(DRIVER_525, 90, false), (DRIVER_535, 70, false), (DRIVER_535, 90, true)]
    {
        let machine = oxload_tests::Machine { sm: Some(sm), ..setup.machine };
        let program = Program::new("tests/programs/unified_memory.c");
        let outcome = on(version, &program, Setup { machine, ..setup }).run();
        outcome.assert_stderr_has("drop the requirement");
        assert_eq!(outcome.stderr.contains("open kernel modules"), can_have_hmm, "{outcome}");
    }
}

fn refuse_the_kernel_language(setup: Setup) {
    let run = on(DRIVER_535, &Program::new("tests/fixtures/shapes.c"), setup);
    run.args(["language"]).run().assert_failure().assert_stderr_has(NO_KERNEL_LANGUAGE);
}

fn are_blamed_for_a_refused_image(setup: Setup) {
    let run = on(DRIVER_470, &Program::new(GREETING), setup);
    let outcome = after_the_doctor(run.env("FAKE_CUDA_FAIL", "cuModuleLoadData:1+=200")).run();
    let hints = outcome.assert_failure().stderr.matches("the driver may be too old");
    assert_eq!(hints.count(), 2, "one from the doctor, and one from the run\n{outcome}");
}

fn get_ptx_that_they_know(setup: Setup) {
    let program = Program::new(GREETING).flags("-fopenmp-target-jit");
    let built = program.build(Setup { place: Place::Gpu, ..setup });
    for (version, sm) in [(DRIVER_470, "70"), (DRIVER_470, "86"), (DRIVER_525, "90")] {
        let outcome = Run::new(setup, built.executable().into())
            .env("FAKE_CUDA_PTXAS", toolchain().join("cuda/bin/ptxas"))
            .env("FAKE_CUDA_TWIN", "none")
            .env("FAKE_CUDA_VERSION", version)
            .env("FAKE_CUDA_SM", sm)
            .run();
        assert_eq!(outcome.driver.launches().count(), 1, "{outcome}");
    }
}
