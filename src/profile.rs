//! `oxload profile`: `oxload run`, with the settings that turn the runtime's profiler on.

use crate::Exit;
use crate::cli::Profile;
use crate::run::{self, OXLOAD_FAILED};

/// Replaces this process with the program. Returns only if that fails.
pub fn exec(profile: &Profile) -> Exit {
    let format = if profile.format.json { "json" } else { "table" };
    let mut settings = profile.pace.settings();
    settings.push(("OXLOAD_PROFILE", format.into()));
    for (name, file) in
        [("LIBOMPTARGET_PROFILE", &profile.trace), ("OXLOAD_PROFILE_OUTPUT", &profile.output)]
    {
        let Some(file) = file else { continue };
        match run::writable(file) {
            Ok(file) => settings.push((name, file.into())),
            Err(error) => return Exit { error, status: OXLOAD_FAILED },
        }
    }
    run::exec(&profile.launch, settings)
}
