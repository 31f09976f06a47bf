//! `oxload check`: `oxload run`, with the settings that turn the runtime's checker on.

use std::ffi::OsString;
use std::{env, fs};

use anyhow::{Context, Result};

use crate::Exit;
use crate::cli::Check;
use crate::file::shown;
use crate::run::{self, OXLOAD_FAILED};

const SUPPRESS: &str = "OXLOAD_CHECK_SUPPRESS";

/// Replaces this process with the program. Returns only if that fails.
pub fn exec(check: &Check) -> Exit {
    match settings(check) {
        Ok(settings) => run::exec(&check.launch, settings),
        Err(error) => Exit { error, status: OXLOAD_FAILED },
    }
}

fn settings(check: &Check) -> Result<Vec<(&'static str, OsString)>> {
    let mut settings = vec![("OXLOAD_CHECK", "1".into())];
    settings.extend(check.format.json.then(|| ("OXLOAD_CHECK_FORMAT", "json".into())));
    settings.extend(check.every_launch.then(|| ("OXLOAD_CHECK_EVERY_LAUNCH", "1".into())));
    if let Some(file) = &check.output {
        settings.push(("OXLOAD_CHECK_OUTPUT", run::writable(file)?.into()));
    }
    let mut rules = Vec::from_iter(env::var(SUPPRESS));
    rules.extend(check.suppress.iter().cloned());
    for file in &check.suppressions {
        rules.push(
            fs::read_to_string(file).with_context(|| format!("cannot read {}", shown(file)))?,
        );
    }
    settings.extend((!rules.is_empty()).then(|| (SUPPRESS, rules.join("\n").into())));
    Ok(settings)
}
