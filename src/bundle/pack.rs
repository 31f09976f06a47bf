//! Part of the build script: builds the libraries, for the command to carry.

use std::fmt::Write;
use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// Writes the value of `BUNDLE` to `$OUT_DIR/bundle.rs`.
///
/// Only a release build that `make` did not start has one, as `cargo install` makes: it is the
/// only build whose libraries nothing else installs, and the others are spared the time.
pub fn pack() {
    println!("cargo::rerun-if-env-changed=OXLOAD_STAGED");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR"));
    let is = |name, value| env::var_os(name).is_some_and(|set| set == value);
    // The profile `checked` calls itself a release too, but has debug information.
    let is_release = is("PROFILE", "release") && is("DEBUG", "false");
    let value = match is_release && env::var_os("OXLOAD_STAGED").is_none() {
        true => describe(&build_libraries(&out)),
        false => "None".into(),
    };
    fs::write(out.join("bundle.rs"), value).expect("OUT_DIR is writable");
}

fn build_libraries(out: &Path) -> PathBuf {
    let crates =
        ["audit", "core", "cuda-sys", "diagnostics", "jit", "plugin", "process", "rpc", "text"];
    for source in crates.into_iter().chain(["Cargo.lock", "scripts/link"]) {
        println!("cargo::rerun-if-changed={source}");
    }
    let (compiled, folder) = (out.join("target/release"), out.join("oxload"));
    run(Command::new(env!("CARGO"))
        .args(["build", "--release", "-p", "oxload-audit", "-p", "oxload-plugin", "--target-dir"])
        .arg(out.join("target")));
    run(Command::new("scripts/link")
        .args([&compiled.join("liboxload_plugin.a"), Path::new("plugin/exports"), &folder])
        .arg("-Wl,--strip-debug"));
    let auditor = "liboxload_audit.so";
    fs::copy(compiled.join(auditor), folder.join(auditor)).expect("the auditor was built");
    folder
}

fn run(command: &mut Command) {
    let status = command.status();
    assert!(status.as_ref().is_ok_and(|status| status.success()), "{command:?}: {status:?}");
}

fn describe(folder: &Path) -> String {
    let entries = fs::read_dir(folder).and_then(|list| list.map(|e| Ok(e?.path())).collect());
    let mut paths: Vec<PathBuf> = entries.expect("the libraries were linked");
    paths.sort();

    let (mut files, mut hash) = (String::new(), DefaultHasher::new());
    for path in paths {
        let contents = if let Ok(target) = path.read_link() {
            format!("Contents::Link({target:?})")
        } else if path.is_file() {
            hash.write(&fs::read(&path).expect("the library is readable"));
            format!("Contents::Bytes(include_bytes!({path:?}))")
        } else {
            continue;
        };
        write!(files, "({:?}, {contents}),", path.file_name().unwrap_or_default()).unwrap();
    }
    format!("Some(Bundle {{ hash: {}, files: &[{files}] }})", hash.finish())
}
