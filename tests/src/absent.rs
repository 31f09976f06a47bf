//! Cases that cannot run with the compilers and tools on `PATH`.

use std::{env, panic};

use crate::folders::toolchain;

/// Ends a case as not run, and says why.
pub(crate) struct NotRun(pub(crate) String);

/// Ends the case as not run, if the compilers are those on `PATH`. Where they are fetched, nothing
/// may be absent, so this returns and the case goes on to fail.
pub(crate) fn excuse(reason: &str) {
    if toolchain().join("from-path").exists() {
        panic::resume_unwind(Box::new(NotRun(reason.into())));
    }
}

/// [`excuse`]s the case unless `tool` is on `PATH`.
pub(crate) fn excuse_without(tool: &str) {
    let path = env::var_os("PATH").unwrap_or_default();
    if !env::split_paths(&path).any(|folder| folder.join(tool).exists()) {
        excuse(&format!("{tool} is absent"));
    }
}
