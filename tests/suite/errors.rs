//! What is reported when something other than a kernel fails.

use std::fs;

use oxload_core::image::{Containers, Elf, Symbol, Target};
use oxload_tests::{Compiler, Outcome, Place, Program, Run, Setup, Suite};

const ONE: &[Compiler] = &[Compiler::Clang19];
const OLD: &[Compiler] = &[Compiler::Clang16];
const FAIL: &str = "FAKE_CUDA_FAIL";

pub type Variables = &'static [(&'static str, &'static str)];

pub fn add(suite: &mut Suite) {
    add_fatal(suite);
    add_survivable(suite);
    add_no_device(suite);
    add_loading(suite);
    suite.add("errors::host_ranges", Place::DROP_IN, Compiler::ALL, bad_host_ranges_are_named);
    let places = [Place::Host, Place::Gpu];
    let newer = [Compiler::Clang19, Compiler::Clang22];
    suite.add("errors::global_in_two_images", &places, &newer, shared_global_is_one_or_named);
    suite.add("errors::global_outlives_its_first_library", &places, ONE, |setup| {
        let program =
            Program::new("tests/fixtures/lent_global.c").flags("-rdynamic").library("-DLIB");
        let copies = ["sh", "-c", r#"cp "$0.so" first.so; cp "$0.so" second.so; exec "$0""#];
        program.build(setup).through(copies).run().assert_ok();
    });
    suite.add("errors::beside_a_reading_thread", &[Place::Host], ONE, |setup| {
        let program = Program::new("tests/fixtures/reading_thread.c").flags("-fopenmp-version=51");
        let outcome = program.build(setup).run();
        assert_eq!(outcome.assert_failure().assert_stderr_has("'present'").stdout, "host output\n");
    });
}

fn bad_host_ranges_are_named(setup: Setup) {
    let program = Program::new("tests/fixtures/host_ranges.c").flags("-g").build(setup);
    for elements in ["16", "1000000"] {
        let run = |way| program.clone().args([way, elements]).run();
        let assert_named = |outcome: Outcome, cause| {
            outcome.assert_failure().assert_stderr_has("table[0:n]").assert_stderr_has(cause);
            outcome.assert_stderr_has("host_ranges.c:16");
        };
        assert_named(run("changed"), "read-only");
        assert_named(run("past the end"), "no accessible memory");
        let unchanged = run("unchanged");
        if unchanged.stdout != "ok\n" {
            assert_named(unchanged, "read-only");
        }
    }
}

fn shared_global_is_one_or_named(setup: Setup) {
    let [plain, constructed] = ["", "-DCONSTRUCTED"].map(|flags| {
        let program = Program::new("tests/fixtures/header_in_two_images.cpp");
        program
            .flags("-std=c++17 -rdynamic -fno-threadsafe-statics")
            .flags(flags)
            .library("-DLIB")
            .build(setup)
    });
    let warning = "'gravity' is declared target in both the program and /";
    let (plain, constructed) = (plain.run(), constructed.run());
    constructed.assert_stderr_has(warning);
    assert!(!constructed.stderr.contains("'constant'"), "{constructed}");
    if setup.place == Place::Gpu {
        plain.assert_ok().assert_quiet();
    } else {
        plain.assert_stderr_has(warning);
    }
}

fn program(flags: &str) -> Program {
    Program::new("tests/fixtures/mistakes.c").flags("-fopenmp-version=51").flags(flags)
}

pub fn with(run: Run, variables: Variables) -> Run {
    variables.iter().fold(run, |run, (name, value)| run.env(name, value))
}

#[track_caller]
fn assert_stored(outcome: &Outcome, name: &str) {
    outcome.assert_stderr_is_stored(&format!("errors/{name}"));
}

fn add_fatal(suite: &mut Suite) {
    let cases: [(&str, &str, Variables); 9] = [
        ("missing_kernel", "", &[(FAIL, "cuModuleGetFunction:1+=500")]),
        ("overlap", "overlap", &[]),
        ("absent", "absent", &[]),
        ("out_of_memory", "exhaust", &[("FAKE_CUDA_MEMORY", "256M")]),
        ("driver", "", &[(FAIL, "cuLaunchKernel:1=701")]),
        ("unrecognized", "", &[(FAIL, "cuLaunchKernel:1=12345")]),
        ("unresolved", "", &[(FAIL, "cuLaunchKernel:1=12345,cuGetErrorString:1+=3")]),
        ("newer_image", "", &[(FAIL, "cuModuleLoadData:1+=200"), ("FAKE_CUDA_VERSION", "11040")]),
        ("default_device", "", &[("OMP_DEFAULT_DEVICE", "57")]),
    ];
    for (name, mode, variables) in cases {
        suite.add(&format!("errors::{name}"), &[Place::Fake], ONE, move |setup| {
            let run = with(program("-g").build(setup), variables);
            assert_stored(run.args([mode]).run().assert_failure(), name);
        });
    }
    suite.add("errors::overlap_in_release_build", &[Place::Fake], ONE, |setup| {
        let outcome = program("").build(setup).args(["overlap"]).run();
        assert_stored(outcome.assert_failure(), "overlap_in_release_build");
    });
}

fn add_survivable(suite: &mut Suite) {
    for (name, failure) in [
        ("peer_query", "cuDeviceCanAccessPeer:1+=101"),
        ("peer_setup", "cuCtxEnablePeerAccess:1+=711"),
        ("peer_copy", "cuMemcpyPeerAsync:1+=1"),
        ("peer_already_enabled", "cuCtxEnablePeerAccess:1+=704"),
    ] {
        suite.add(&format!("errors::{name}"), Place::FAKE, OLD, move |setup| {
            let run = program("-g").build(setup).env("FAKE_CUDA_DEVICES", "2").env(FAIL, failure);
            let outcome = run.args(["peers"]).run();
            let plain_copies = outcome.assert_ok().driver.count("cuMemcpyDtoDAsync_v2");
            if name == "peer_already_enabled" {
                assert_eq!((plain_copies, &*outcome.stderr), (0, ""));
            } else {
                assert_eq!(plain_copies, 3);
                assert_stored(&outcome, name);
            }
        });
    }
    suite.add("errors::none_needs_no_text", Place::FAKE, OLD, |setup| {
        let outcome = program("-g").build(setup).run();
        assert_eq!(outcome.assert_ok().assert_quiet().driver.count("cuGetErrorString"), 0);
    });
    suite.add("errors::launch_info", &[Place::Fake], ONE, |setup| {
        let outcome = program("-g").build(setup).env("LIBOMPTARGET_INFO", "16").run();
        assert_stored(outcome.assert_ok(), "launch_info");
    });
}

fn add_no_device(suite: &mut Suite) {
    // Each shell command spoils the process's surroundings in one way.
    for (name, spoil) in [
        ("no_driver", ": >libcuda.so.1"),
        ("old_driver", "cc -shared -o libcuda.so.1 -xc /dev/null"),
        ("hidden", r#"export CUDA_VISIBLE_DEVICES="$(printf '\033[2J')""#),
        ("architecture", "export FAKE_CUDA_SM=80"),
    ] {
        let spoilt = move |setup: Setup| {
            let gpu_only = program("-g").build(Setup { place: Place::Gpu, ..setup });
            let script = format!(r#"{spoil}; LD_LIBRARY_PATH=.:$LD_LIBRARY_PATH exec "$0""#);
            Run::new(setup, gpu_only.executable().into()).through(["sh", "-c", &script])
        };
        suite.add(&format!("errors::{name}"), &[Place::Fake], ONE, move |setup| {
            assert_stored(spoilt(setup).run().assert_failure(), name);
            let disabled = spoilt(setup).env("OMP_TARGET_OFFLOAD", "disabled").run();
            assert_eq!(disabled.assert_quiet().stdout, "ok\n");
        });
        suite.add(&format!("errors::{name}_warning"), Place::FAKE, OLD, move |setup| {
            let outcome = spoilt(setup).env_remove("OMP_TARGET_OFFLOAD").run();
            assert_eq!(outcome.stdout, "ok\n", "{outcome}");
            assert_stored(&outcome, &format!("{name}_warning"));
        });
    }
}

/// What is done to one of the cubin's symbols.
#[derive(Clone, Copy)]
enum Damage {
    Rename,
    Resize(u64),
    Overwrite(u8),
}

fn add_loading(suite: &mut Suite) {
    use Damage::{Overwrite, Rename, Resize};
    const ENVIRONMENT: &str = "_device_environment";
    for (name, symbol, damage, survives) in [
        ("missing_global", "table", Rename, false),
        ("global_size", "table", Resize(8), false),
        ("exec_mode_size", "_main_l51_exec_mode", Resize(0), false),
        ("exec_mode_value", "_main_l51_exec_mode", Overwrite(9), false),
        ("environment_size", ENVIRONMENT, Resize(12), false),
        ("missing_exec_mode", "_main_l51_exec_mode", Rename, true),
        ("missing_environment", ENVIRONMENT, Rename, true),
    ] {
        suite.add(&format!("errors::{name}"), &[Place::Fake], OLD, move |setup| {
            let (intact, folder) = (program("-g").build(setup), tempfile::tempdir().unwrap());
            let path = folder.path().join("damaged");
            let file = damaged(fs::read(intact.executable()).unwrap(), symbol, damage);
            fs::write(&path, file).unwrap();
            // Another test's child may have inherited the file open, so only a copy can be run.
            let launcher = ["sh", "-c", r#"install "$0" copy && exec ./copy"#];
            let outcome = Run::new(setup, path).through(launcher).run();
            assert_stored(
                if survives { outcome.assert_ok() } else { outcome.assert_failure() },
                name,
            );
        });
    }
}

/// A program with `damage` done to the symbol of its cubin whose name ends in `ending`.
fn damaged(mut file: Vec<u8>, ending: &str, damage: Damage) -> Vec<u8> {
    let offset = |part: &[u8]| part.as_ptr() as usize - file.as_ptr() as usize;
    let containers =
        Containers::new(Elf::parse(&file).unwrap().section(Containers::SECTION).unwrap());
    let mut images = containers.map(|container| container.unwrap().image().unwrap());
    let cubin =
        images.find(|image| matches!(image.target(), Target::Cubin(_))).unwrap().elf().unwrap();
    let is_it = |(symbol, _): &(Symbol, usize)| {
        symbol.name().ends_with(ending.as_bytes()) && !symbol.name().starts_with(b".")
    };
    let (symbol, index) = cubin.symbols().zip(1..).find(is_it).unwrap();

    let (at, bytes) = match damage {
        Damage::Rename => (offset(symbol.name()), vec![b'x']),
        Damage::Resize(size) => {
            (offset(cubin.section(".symtab").unwrap()) + 24 * index + 16, size.to_le_bytes().into())
        }
        Damage::Overwrite(value) => {
            (offset(cubin.contents(&symbol).unwrap().unwrap()), vec![value])
        }
    };
    file[at..][..bytes.len()].copy_from_slice(&bytes);
    file
}
