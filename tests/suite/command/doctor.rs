//! `oxload doctor` says what then happens.

use oxload_core::image::Abi;
use oxload_tests::{Compiler, Place, Program, Setup, Suite, root, toolchain};
use serde_json::{Value, json};

use super::{add_once, assert_has, ends_with, launcher, oxload};

const GREETING: &str = "tests/fixtures/greeting.c";

pub fn add(suite: &mut Suite) {
    suite.add("doctor::names_the_devices", &[Place::Fake], Compiler::ALL, names_the_devices);
    add_once(suite, "doctor::says_what_to_change", says_what_to_change);
    add_once(suite, "doctor::knows_a_newer_compiler", |_| knows_a_newer_compiler());
    suite.add("doctor::agrees_with_a_run", Place::DROP_IN, &[Compiler::Clang19], |setup| {
        let script = r#""$0" doctor "$1" >&2 && "$1""#;
        let words = ["sh", "-c", script].map(Into::into).into_iter().chain(launcher(&[]));
        let outcome = Program::new(GREETING).build(setup).through(words).run();
        let device = if setup.place == Place::Host { "the host device" } else { "GPU 0" };
        outcome.assert_ok().assert_stderr_has(&format!("will offload to {device}"));
    });
}

/// What the doctor says, on the fake driver, with `settings` as `NAME=VALUE` words.
#[track_caller]
fn doctor(status: i32, arguments: &[&str], settings: &str) -> String {
    let folders = [root().join("build/fake-driver"), toolchain().join("libomp-22")];
    let mut command = oxload(&["doctor"]);
    command.args(arguments).env("LD_LIBRARY_PATH", std::env::join_paths(folders).unwrap());
    command.envs(settings.split(' ').filter_map(|setting| setting.split_once('=')));
    ends_with(status, &mut command).0
}

fn built(source: &str, setup: Setup) -> String {
    Program::new(source).build(setup).executable().display().to_string()
}

fn names_the_devices(setup: Setup) {
    let settings = "FAKE_CUDA_DEVICES=3 FAKE_CUDA_SM=90,80,90";
    let answer = doctor(0, &["--json", &built(GREETING, setup)], settings);
    let answer: Value = serde_json::from_str(&answer).unwrap();
    assert_eq!(answer["driver"], "12.6");
    assert_eq!(answer["gpus"][1]["architecture"], "sm_80");
    assert_eq!(answer["built_for"], json!(["sm_90", "x86_64"]));
    assert_eq!(answer["devices"], json!(["GPU 0", "GPU 2"]));
}

fn says_what_to_change(setup: Setup) {
    let gpu_only = built(GREETING, Setup { place: Place::Gpu, ..setup });
    for (settings, advice) in [
        ("FAKE_CUDA_SM=30", "rebuild with --offload-arch=sm_30"),
        ("CUDA_VISIBLE_DEVICES=-1", "CUDA_VISIBLE_DEVICES, which is '-1'"),
        ("FAKE_CUDA_FAIL=cuInit:1=999", "CUDA error: unknown error"),
        ("FAKE_CUDA_COMPUTE_MODE=2", "GPU 0 is in the prohibited compute mode"),
        ("FAKE_CUDA_FAIL=cuDevicePrimaryCtxRetain:1=46", "failed to open the device's context"),
        ("FAKE_CUDA_FAIL=cuModuleLoadData:1=200", "failed to load an image"),
        ("OMP_TARGET_OFFLOAD=DISABLED", "OMP_TARGET_OFFLOAD is 'disabled'"),
        ("OMP_DEFAULT_DEVICE=1", "the last device is 0"),
    ] {
        assert_has(&doctor(1, &[&gpu_only], settings), advice);
    }

    let both = built(GREETING, Setup { place: Place::Fake, ..setup });
    assert_has(&doctor(0, &[&both], "FAKE_CUDA_SM=80"), "will offload to the host device");
    assert_has(&doctor(1, &["sh"], ""), "no OpenMP device code");
    assert_has(&doctor(1, &["ldd"], ""), "it is a script");
    assert_has(&doctor(0, &[], ""), "Programs can offload to GPU 0");
    assert_has(&doctor(1, &[], "FAKE_CUDA_DEVICES=0"), "nvidia-smi");
    assert_eq!(doctor(2, &["./absent"], ""), "");

    let build = r#"echo 'int f;' | cc -xc - -shared -o "$OUT.so" -Wl,-soname,libgone.so
        scripts/ompcc 19 host tests/fixtures/greeting.c -Wl,--no-as-needed "$OUT.so" -o "$OUT""#;
    let orphan = oxload_tests::Recipe::new("orphan", build).input(GREETING).build();
    assert_has(&doctor(1, &[orphan.to_str().unwrap()], ""), "cannot find libgone.so");
}

fn knows_a_newer_compiler() {
    let advice = format!("update oxload, or build with LLVM {} or older", Abi::NEWEST_RELEASE);
    let build = |name, steps: &str| {
        let command = format!(
            r#"{steps} scripts/ompcc 19 host {GREETING} -Wl,--no-as-needed "$OUT.so" "$OUT.s" -o "$OUT""#
        );
        oxload_tests::Recipe::new(name, &command).input(GREETING).build().display().to_string()
    };
    let library =
        |soname| format!(r#"cc -shared -xc /dev/null -o "$OUT.so" -Wl,-soname,{soname};"#);
    let source = |text| format!(r#"printf '.section .note.GNU-stack\n{text}\n' >"$OUT.s";"#);

    let signed =
        build("signed", &(library("libdl.so.2") + &source(r#".ident "clang version 99.1.0""#)));
    assert_has(&doctor(1, &[&signed], ""), &format!("LLVM 99 built it: {advice}"));
    let linked = build("linked", &(library("libomptarget.so.99.1") + &source("")));
    let refusal = format!("needs the libomptarget of LLVM 99: {advice}");
    assert_has(&doctor(1, &[&linked], ""), &refusal);
    assert_has(&ends_with(125, &mut oxload(&["run", &linked])).1, &refusal);
    assert_has(&ends_with(127, &mut oxload(&["run", "env", &linked])).1, &refusal);
}
