//! `oxload run`: becomes the program, so that its signals and its exit status need no relay.

pub mod loader;
mod rank;

use std::ffi::OsString;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::{self, Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Error, Result, ensure};
use rustix::fs::{Access, access};

pub use self::rank::VISIBLE_DEVICES;
use crate::Exit;
use crate::cli::{Launch, Pace};
use crate::file::{find_program, shown};
use crate::libraries::Libraries;

// The exit statuses of `env`, which programs rarely use.
pub const OXLOAD_FAILED: u8 = 125;
const CANNOT_EXECUTE: u8 = 126;
const NOT_FOUND: u8 = 127;

impl Pace {
    /// What the program's environment gains.
    pub fn settings(&self) -> Vec<(&'static str, OsString)> {
        Vec::from_iter(self.is_async.then(|| ("OXLOAD_ASYNC", "1".into())))
    }
}

/// The absolute path of a file that the runtime is to write. This finds a mistake before a long run
/// rather than after it, and holds if a script changes directory.
pub fn writable(file: &Path) -> Result<PathBuf> {
    let check = || {
        let file = path::absolute(file)?;
        ensure!(!file.is_dir(), "it is a folder");
        let existing = if file.exists() { &file } else { file.parent().unwrap_or(&file) };
        access(existing, Access::WRITE_OK)?;
        Ok(file)
    };
    check().with_context(|| format!("cannot write {}", shown(file)))
}

/// Replaces this process with the program, whose environment gains `settings`.
/// Returns only if that fails.
pub fn exec(launch: &Launch, settings: Vec<(&str, OsString)>) -> Exit {
    let (name, arguments) = launch.command.split_first().expect("clap requires a program");
    let not_started = |error: io::Error| Exit {
        status: if error.kind() == io::ErrorKind::NotFound { NOT_FOUND } else { CANNOT_EXECUTE },
        error: Error::new(error).context(format!("cannot run {}", shown(name))),
    };
    let mut command = match find_program(name) {
        Ok(program) => Command::new(program),
        Err(error) => return not_started(error),
    };
    command.arg0(name).args(arguments).envs(settings);
    match prepare(&mut command, launch) {
        Ok(()) => not_started(command.exec()),
        Err(error) => Exit { error, status: OXLOAD_FAILED },
    }
}

fn prepare(command: &mut Command, launch: &Launch) -> Result<()> {
    let settings = loader::settings(command.get_program().as_ref(), &Libraries::locate()?)?;
    command.envs(settings);
    if launch.gpu_per_rank {
        command.envs(rank::own_gpu()?.map(|gpu| (VISIBLE_DEVICES, gpu)));
    }
    Ok(())
}
