//! `oxload profile`: `oxload run`, with the settings that turn the runtime's profiler on.

use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rustix::fs::{Access, access};

use crate::Exit;
use crate::cli::Profile;
use crate::file::shown;
use crate::run::{self, OXLOAD_FAILED};

/// Replaces this process with the program. Returns only if that fails.
pub fn exec(profile: &Profile) -> Exit {
    let format = if profile.format.json { "json" } else { "table" };
    let mut settings = vec![("OXLOAD_PROFILE", format.into())];
    for (name, file) in
        [("LIBOMPTARGET_PROFILE", &profile.trace), ("OXLOAD_PROFILE_OUTPUT", &profile.output)]
    {
        let Some(file) = file else { continue };
        match writable(file).with_context(|| format!("cannot write {}", shown(file))) {
            Ok(file) => settings.push((name, file.into())),
            Err(error) => return Exit { error, status: OXLOAD_FAILED },
        }
    }
    run::exec(&profile.launch, settings)
}

/// Finds a mistake before a long run rather than after it, and holds if a script changes directory.
fn writable(file: &Path) -> Result<PathBuf> {
    let file = path::absolute(file)?;
    ensure!(!file.is_dir(), "it is a folder");
    let existing = if file.exists() { &file } else { file.parent().unwrap_or(&file) };
    access(existing, Access::WRITE_OK)?;
    Ok(file)
}
