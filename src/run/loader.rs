//! The settings that make the dynamic loader pick oxload.

use std::env;
use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use oxload_core::image::Abi;
use oxload_text::NewerCompiler;
use rustix::fs::{Mode, getxattr};
use rustix::process::{getgid, getuid};

use crate::file::shown;
use crate::libraries::Libraries;
use crate::linkage::{Linkage, release_of};

/// With an auditor, glibc sizes the static TLS before it has seen the program's libraries. Its own
/// margin is too small for some, such as jemalloc. A later value, the user's, overrides this one.
const SPARE_STATIC_TLS: &str = "glibc.rtld.optional_static_tls=8192";

/// The environment under which `program` gets the drop-in, or the reason why there is none.
pub fn settings(program: &Path, libraries: &Libraries) -> Result<Vec<(&'static str, OsString)>> {
    ensure!(
        !gains_privileges(program),
        "{} is set-user-ID, set-group-ID or has capabilities, so the loader would ignore oxload; \
         run a plain copy of it, or link it against oxload",
        shown(program),
    );
    let linkage = Linkage::of(program);
    ensure!(
        !linkage.has_static_runtime,
        "{} has its offload runtime linked in, so oxload cannot replace it; \
         link it against the shared libomptarget",
        shown(program),
    );
    let release = linkage.runtime.as_deref().and_then(release_of).unwrap_or_default();
    ensure!(
        release <= Abi::NEWEST_RELEASE,
        "{} needs the libomptarget of LLVM {release}: {NewerCompiler}",
        shown(program)
    );

    let mut settings = vec![prepend("LD_LIBRARY_PATH", libraries.folder().into())?];
    // An auditor slows a program down under an old glibc, so one that cannot miss us is spared it.
    let searches_our_folder_first =
        !linkage.has_rpath && linkage.runtime.is_some_and(|soname| libraries.serves(&soname));
    if !searches_our_folder_first || linkage.spawns {
        settings.push(prepend("LD_AUDIT", libraries.auditor())?);
        settings.push(prepend("GLIBC_TUNABLES", SPARE_STATIC_TLS.into())?);
    }
    Ok(settings)
}

/// Puts `first` at the head of a list. Empty elements go, as they mean the current directory.
fn prepend(variable: &'static str, first: PathBuf) -> Result<(&'static str, OsString)> {
    let current = env::var_os(variable).unwrap_or_default();
    let others =
        env::split_paths(&current).filter(|path| !path.as_os_str().is_empty() && *path != first);
    Ok((variable, env::join_paths([first.clone()].into_iter().chain(others))?))
}

/// Whether the kernel would start `program` in the loader's secure mode.
fn gains_privileges(program: &Path) -> bool {
    let Ok(file) = program.metadata() else { return false };
    let mode = Mode::from_raw_mode(file.mode());
    let has_capabilities = || getxattr(program, "security.capability", &mut [0u8; 0]).is_ok();
    file.is_file()
        && (mode.contains(Mode::SUID) && file.uid() != getuid().as_raw()
            || mode.contains(Mode::SGID | Mode::XGRP) && file.gid() != getgid().as_raw()
            || !getuid().is_root() && has_capabilities())
}
