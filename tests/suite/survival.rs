//! What real jobs do to a runtime. With `OXLOAD_TEST_LONG` set, as by `make soak`, the cases under
//! `survival::long` run at full size and print their figures.

use std::time::Duration;
use std::{env, fs};

use oxload_tests::{Compiler, Outcome, Place, Program, Recipe, Run, Setup, Suite};

const ONE: &[Compiler] = &[Compiler::Clang19];
const NO_GPU: &[Place] = &[Place::Host, Place::Fake];

pub fn add(suite: &mut Suite) {
    for kind in ["regions", "data", "routines"] {
        let name = format!("survival::each_call_fails_in_{kind}");
        suite.add(&name, &[Place::Fake], ONE, move |setup| fail_each_call(setup, kind));
    }
    let plugin = &[Place::FakePlugin];
    suite.add("survival::each_call_fails", plugin, Compiler::ALL, |on| fail_each_call(on, "data"));
    suite.add("survival::full_memory", &[Place::Fake], ONE, |setup| {
        fixture("full_memory", setup)
            .env("FAKE_CUDA_MEMORY", "4097M")
            .run()
            .assert_ok()
            .assert_quiet();
    });
    suite.add("survival::no_pinned_memory", Place::FAKE, &[Compiler::Clang16], |setup| {
        for name in ["transfers", "many_rows"] {
            let run = Program::new(&format!("tests/programs/{name}.c")).build(setup);
            run.env("FAKE_CUDA_PINNED", "0").run().assert_ok().assert_quiet();
        }
    });
    suite.add("survival::idle_memory_makes_way_for_a_launch", &[Place::Fake], ONE, |setup| {
        let run = fixture("sweep", setup).args(["regions"]);
        run.env("FAKE_CUDA_FAIL", "cuLaunchKernel:3=2").run().assert_ok().assert_quiet();
    });
    suite.add("survival::bad_input", Place::DROP_IN, ONE, bad_input);
    suite.add("survival::broken_images", &[Place::Host], Compiler::ALL, broken_images);
    suite.add("survival::reopening_leaks_nothing", Place::DROP_IN, Compiler::ALL, |setup| {
        Program::new("tests/fixtures/reopen.c").library("-DLIB").build(setup).run().assert_ok();
    });
    suite.add("survival::leaves_no_file", Place::DROP_IN, ONE, |setup| {
        let outcome = fixture("sweep", setup).args(["regions"]).run();
        assert_eq!(fs::read_dir(outcome.assert_ok().folder.path()).unwrap().count(), 0);
    });
    suite.add("survival::loads_nothing_from_the_current_folder", &[Place::Fake], ONE, decoys);

    suite.add("survival::long::soak", Place::DROP_IN, ONE, |setup| {
        let count = size(20_000, if setup.place.is_gpu() { 1_000_000 } else { 10_000_000 });
        measure(fixture("soak", setup).args([count.to_string()]));
    });
    suite.add("survival::long::mappings", Place::DROP_IN, ONE, |setup| {
        scale(setup, "mappings", &[size(10_000, 100_000), size(100_000, 1_000_000)]);
    });
    suite.add("survival::long::kernels", &[Place::Host], ONE, many_kernels);
    suite.add("survival::long::one_map", NO_GPU, ONE, |on| scale(on, "map", &[size(64, 5 << 10)]));
    suite.add("survival::long::one_map", &[Place::Gpu], ONE, |setup| {
        scale(setup, "map", &[size(64, 2 << 10), size(640, 20 << 10)]);
    });
    suite.add("survival::long::loop", &[Place::Gpu], Compiler::ALL, |setup| {
        scale(setup, "loop", &[(1 << 32) + 12345, 10 << 32]);
    });
    if is_long() {
        // This one takes the whole GPU from every other test.
        suite.add("survival::long::fill", &[Place::Gpu], ONE, |on| scale(on, "fill", &[256]));
    }
}

fn fixture(name: &str, setup: Setup) -> Run {
    Program::new(&format!("tests/fixtures/{name}.c")).build(setup)
}

fn is_long() -> bool {
    env::var_os("OXLOAD_TEST_LONG").is_some()
}

fn size(quick: u64, long: u64) -> u64 {
    if is_long() { long } else { quick }
}

fn measure(run: Run) {
    let outcome = run.timeout(Duration::from_secs(size(120, 1800))).run();
    outcome.assert_ok();
    if is_long() {
        eprint!("{}", outcome.stderr);
    }
}

fn scale(setup: Setup, kind: &str, sizes: &[u64]) {
    for size in sizes {
        measure(fixture("scale", setup).args([kind, &size.to_string()]));
    }
}

fn many_kernels(setup: Setup) {
    let source = r#"seq 0 19999 | sed 's/.*/.globl k&; k&: movq $&, (%rdi); ret/'"#;
    let command = format!("{source} | cc -shared -z noexecstack -x assembler - -o $OUT");
    let image = Recipe::new("kernels", &command).build();
    for count in ["2000", "20000"] {
        measure(fixture("many_kernels", setup).args([image.as_os_str(), count.as_ref()]));
    }
}

/// Each run ends with right results, or with the driver's reason and a failure.
fn fail_each_call(setup: Setup, kind: &str) {
    const REASON: &str = "CUDA error: unknown error";
    let run = fixture("sweep", setup).args([kind]).env("FAKE_CUDA_DEVICES", "2");
    let run = run.env("FAKE_CUDA_NOT_READY", "0").timeout(Duration::from_secs(60));
    let calls = run.run().assert_ok().driver.calls().count();
    let is_reported = |outcome: &Outcome| {
        let is_wrong = outcome.status.code() == Some(3) || outcome.stdout.contains("FAIL");
        !is_wrong && !outcome.stderr.contains("panicked") && outcome.stderr.contains(REASON)
    };
    let mut failures = 0;
    for call in 1..=calls {
        // Every other call fails for good, as after a fault.
        let plan = format!("{call}{}", if call % 2 == 0 { "+" } else { "" });
        for plan in if is_long() { vec![format!("{call}"), format!("{call}+")] } else { vec![plan] }
        {
            let outcome = run.clone().env("FAKE_CUDA_FAIL", plan).run();
            let is_right = outcome.status.success() && outcome.stdout == "ok\n";
            assert!(is_right || !outcome.status.success() && is_reported(&outcome), "{outcome}");
            failures += usize::from(!is_right);
        }
    }
    assert!(failures > calls / 2, "only {failures} of {calls} calls mattered");
}

fn bad_input(setup: Setup) {
    let run = fixture("bad_input", setup);
    let outcome = run.run();
    outcome.assert_ok().assert_stderr_has("no device 57").assert_stderr_has("no device -7");
    assert_eq!(outcome.stderr.matches("not the start of a live allocation").count(), 3);
    for (case, value, reason) in [
        ("count", "-1", "-8 bytes at"),
        ("count", "1152921504606846976", "not a valid range"),
        ("count", "1000000000000000", "cannot allocate 8000000000000000 bytes"),
        ("device", "57", "no device 57"),
    ] {
        run.clone().args([case, value]).run().assert_failure().assert_stderr_has(reason);
    }
}

/// Damages the header of the image inside a real executable.
fn broken_images(setup: Setup) {
    let run = fixture("sweep", setup);
    let whole = fs::read(run.executable()).unwrap();
    let image = 1 + whole[1..].windows(5).position(|bytes| bytes == b"\x7fELF\x02").unwrap();
    let folder = tempfile::tempdir().unwrap();
    // The magic, the class, the machine, the section table's offset, its entry size and its count.
    for offset in [1, 4, 18, 43, 58, 61] {
        let (mut damaged, bytes) = (whole.clone(), folder.path().join(offset.to_string()));
        damaged[image + offset] ^= 0x55;
        fs::write(&bytes, damaged).unwrap();
        // A file that this process had open for writing could be busy while others are forked.
        let outcome =
            Run::new(setup, bytes).through(["/lib64/ld-linux-x86-64.so.2"]).args(["data"]).run();
        outcome.assert_failure().assert_stderr_has("a device image cannot be read");
    }
}

/// With no driver on the search path, one in the current folder and in `TMPDIR` is not taken.
fn decoys(setup: Setup) {
    let run = fixture("sweep", setup).args(["data"]);
    let driver = run.run().libraries.into_iter().find(|path| path.contains("/libcuda.so")).unwrap();
    let plant = format!(
        r#"cp '{driver}' . && LD_LIBRARY_PATH=$(echo "$LD_LIBRARY_PATH" | tr : '\n' | grep -v fake-driver | paste -sd:) exec "$@""#
    );
    let outcome = run.through(["sh", "-c", &plant, "sh"]).run();
    assert!(outcome.folder.path().join("libcuda.so.1").exists(), "{outcome}");
    assert_eq!((outcome.stdout.as_str(), outcome.driver.calls().count()), ("ok\n", 0), "{outcome}");
}
