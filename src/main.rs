//! The `oxload` command.

mod cli;
mod file;
mod libraries;
mod linkage;
mod run;

use std::process::ExitCode;

use clap::Parser;

use crate::cli::{Action, Cli};

/// What went wrong, and the exit status that says so.
struct Failure {
    error: anyhow::Error,
    status: u8,
}

fn main() -> ExitCode {
    let Failure { error, status } = match Cli::parse().action {
        Action::Run(launch) => run::exec(&launch, &[]),
    };
    eprintln!("oxload: {error:#}");
    ExitCode::from(status)
}
