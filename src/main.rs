//! The `oxload` command.

mod bundle;
mod check;
mod cli;
mod doctor;
mod file;
mod inspect;
mod libraries;
mod linkage;
mod profile;
mod run;

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser};
use serde::Serialize;

use crate::cli::{Action, Cli, Format, Run};
use crate::doctor::Diagnosis;
use crate::inspect::Inspection;

/// What went wrong, and the exit status that says so.
struct Exit {
    error: anyhow::Error,
    status: u8,
}

impl From<anyhow::Error> for Exit {
    fn from(error: anyhow::Error) -> Self {
        Self { error, status: 2 }
    }
}

/// What a subcommand found out. As with `grep`, the exit status is 0 for yes and 1 for no.
trait Answer: Display + Serialize {
    fn is_yes(&self) -> bool;
}

fn main() -> ExitCode {
    act(Cli::parse().action).unwrap_or_else(|Exit { error, status }| {
        say(format_args!("{error:#}"));
        ExitCode::from(status)
    })
}

fn act(action: Action) -> Result<ExitCode, Exit> {
    match action {
        Action::Run(Run { pace, launch }) => return Err(run::exec(&launch, pace.settings())),
        Action::Check(check) => return Err(check::exec(&check)),
        Action::Profile(profile) => return Err(profile::exec(&profile)),
        Action::Doctor { program, format } => {
            return Ok(print_answer(&Diagnosis::of(program.as_deref())?, format)?);
        }
        Action::Inspect { file, format } => {
            return Ok(print_answer(&Inspection::of(&file)?, format)?);
        }
        Action::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "oxload", &mut script);
            print(&script)?;
        }
        Action::Manual { folder } => {
            clap_mangen::generate_to(Cli::command(), folder).map_err(anyhow::Error::new)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn print_answer(answer: &impl Answer, format: Format) -> Result<ExitCode> {
    let text = match format.json {
        true => serde_json::to_string_pretty(answer)? + "\n",
        false => answer.to_string(),
    };
    print(text.as_bytes())?;
    Ok(if answer.is_yes() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// A reader that has seen enough, as `head` does, is no failure.
fn print(text: &[u8]) -> Result<()> {
    match io::stdout().write_all(text) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => Ok(written?),
    }
}

/// Prints a line in one write, so that those of several ranks do not mix.
fn say(text: impl Display) {
    let line = format!("oxload: {text}\n");
    eprint!("{line}");
}
