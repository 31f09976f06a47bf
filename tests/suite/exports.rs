//! The drop-in has every symbol that LLVM's has, and refuses with advice what it does not do.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use oxload_tests::{Compiler, Place, Program, Run, Setup, Suite, prefix, toolchain};

const CLANG_19: &[Compiler] = &[Compiler::Clang19];

/// What libomp finds with `dlsym`, and LLVM's own libomptarget lacks.
const FOR_LIBOMP: [&str; 4] = [
    "__tgt_get_num_devices",
    "omp_get_interop_rec_desc",
    "omp_get_num_interop_properties",
    "tgt_pause_resource",
];

pub fn add(suite: &mut Suite) {
    let clang_16_and_19 = &[Compiler::Clang16, Compiler::Clang19];
    suite.add("exports::cover_llvms", &[Place::Host], Compiler::ALL, cover_llvms);
    suite.add("exports::describe_a_device", Place::FAKE, clang_16_and_19, describe_a_device);
    suite.add("exports::warn_of_no_unified_memory", Place::FAKE, clang_16_and_19, unified_memory);
    suite.add("exports::refuse_bad_arguments", &[Place::Fake], CLANG_19, refuse_bad_arguments);
    suite.add("exports::refuse_replay", &[Place::Fake], CLANG_19, refuse_replay);
}

/// The versioned symbols of a library, but for LLVM's own C++ variables.
fn exports_of(library: &Path) -> BTreeSet<String> {
    let output = Command::new("nm").args(["-D", "-j", "--defined-only"]).arg(library).output();
    let symbols = String::from_utf8(output.expect("nm runs").stdout).expect("symbols are text");
    let names = symbols.lines().filter_map(|symbol| symbol.strip_suffix("@@VERS1.0"));
    names.filter(|name| !name.starts_with("_Z")).map(String::from).collect()
}

fn cover_llvms(setup: Setup) {
    let ours = exports_of(&prefix().join("lib/oxload/libomptarget.so"));
    let mut wanted =
        exports_of(&toolchain().join(format!("llvm-{}/libomptarget.so", setup.compiler)));
    assert!(wanted.contains("__tgt_register_lib"), "LLVM's list was not read");
    wanted.extend(FOR_LIBOMP.map(String::from));
    let missing: Vec<_> = wanted.difference(&ours).collect();
    assert!(missing.is_empty(), "{missing:?}");
}

fn requests(setup: Setup, flags: &str) -> Run {
    Program::new("tests/fixtures/requests.c").flags(flags).build(setup)
}

fn describe_a_device(setup: Setup) {
    let outcome = requests(setup, "").args(["describe"]).run();
    let lines: Vec<_> = outcome.assert_success().stdout.lines().map(str::trim).collect();
    assert_eq!((lines[0], lines[lines.len() - 1]), ("before", "ok"), "{outcome}");
    for (heading, value) in [
        ("CUDA Driver Version", "12060"),
        ("Device Name", "Fake GPU"),
        ("Maximum Block Dimensions", "1024 x 1024 x 64"),
        ("Compute Capabilities", "sm_90"),
    ] {
        let found = lines.iter().find_map(|line| line.strip_prefix(heading));
        assert_eq!(found.map(str::trim), Some(value), "{outcome}");
    }
}

fn unified_memory(setup: Setup) {
    let run = requests(setup, "-DUNIFIED");
    run.clone().env("FAKE_CUDA_PAGEABLE_ACCESS", "1").run().assert_ok().assert_quiet();
    run.run().assert_ok().assert_stderr_is_stored("no_unified_memory");
    let faulted = run.env("FAKE_CUDA_FAULT_KERNEL", "finish").run();
    assert!(
        faulted.assert_failure().stderr.starts_with("oxload warning: the program requires"),
        "{faulted}"
    );
}

fn refuse_bad_arguments(setup: Setup) {
    for (request, cause) in [
        ("unlock", "is not in host memory that was locked"),
        ("copy", "there is no device 9"),
        ("interop", "there is no device 9"),
    ] {
        requests(setup, "").args([request]).run().assert_ok().assert_stderr_has(cause);
    }
}

fn refuse_replay(setup: Setup) {
    let run = requests(setup, "");
    let advice = "run with LLVM's libomptarget";
    for request in ["record", "replay"] {
        run.clone().args([request]).run().assert_ok().assert_stderr_has(advice);
    }
    run.clone().env("LIBOMPTARGET_RECORD", "0").run().assert_ok().assert_quiet();
    run.env("LIBOMPTARGET_RECORD", "1").run().assert_ok().assert_stderr_has(advice);
}
