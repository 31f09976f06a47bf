//! Where things are, in a checkout and in a GPU kit.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, Once};

/// The kit that this process runs from, where nothing can be built.
pub(crate) fn kit() -> Option<PathBuf> {
    env::var_os("OXLOAD_TEST_KIT").map(PathBuf::from)
}

/// The kit that this process fills, building its programs and running none.
pub(crate) fn kit_being_packed() -> Option<PathBuf> {
    env::var_os("OXLOAD_TEST_PACK").map(PathBuf::from)
}

/// The top of the checkout. A kit has only its `tests/programs` and `tests/expected`.
pub fn root() -> PathBuf {
    let checkout = Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("tests/ has a parent");
    kit().unwrap_or_else(|| checkout.into())
}

/// The installed tree under test. Under a plain `cargo test` it is brought up to date first.
pub fn prefix() -> &'static Path {
    static PREFIX: LazyLock<PathBuf> = LazyLock::new(|| {
        env::var_os("OXLOAD_TEST_PREFIX").map(PathBuf::from).unwrap_or_else(|| {
            make(&["test-ready"]);
            root().join("build/checked")
        })
    });
    &PREFIX
}

/// As [`prefix`], with the C library in it, and with the Rust programs of `build/embedders` made.
pub fn embedding_prefix() -> &'static Path {
    static READY: Once = Once::new();
    if env::var_os("OXLOAD_TEST_PREFIX").is_none() {
        READY.call_once(|| make(&["embed-test-ready", "PROFILE=checked"]));
    }
    prefix()
}

fn make(arguments: &[&str]) {
    output_of(Command::new("flock").args([".", "make"]).args(arguments).current_dir(root()));
}

/// The folder that `scripts/toolchain` fills.
pub fn toolchain() -> &'static Path {
    static TOOLCHAIN: LazyLock<PathBuf> = LazyLock::new(|| match kit() {
        Some(kit) => kit.join("toolchain"),
        None => output_of(&mut Command::new(root().join("scripts/toolchain"))).trim_end().into(),
    });
    &TOOLCHAIN
}

/// What a command that must succeed prints.
pub(crate) fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}:\n{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into()
}
