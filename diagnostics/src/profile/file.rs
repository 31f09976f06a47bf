//! The files that profiles go to, of which each process must have its own.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::process;

use oxload_process::rank;
use oxload_text::Escaped;

use crate::output;

/// Opens `path` empty. Under MPI the rank goes before its extension, and so does our process id if
/// another process is writing that file.
pub fn create(path: &Path) -> io::Result<File> {
    let path = rank::number().map_or(path.into(), |rank| marked(path, rank));
    let file = File::options().write(true).create(true).truncate(false).open(&path)?;
    // SAFETY: the descriptor is open.
    let is_locked = unsafe { libc::flock(file.as_raw_fd(), libc::LOCK_EX | libc::LOCK_NB) } == 0;
    // Some cluster file systems have no locks, and fail in other ways.
    if !is_locked && io::Error::last_os_error().kind() == io::ErrorKind::WouldBlock {
        return File::create(marked(&path, format_args!("pid{}", process::id())));
    }
    if file.metadata()?.is_file() {
        file.set_len(0)?;
    }
    Ok(file)
}

fn marked(path: &Path, mark: impl std::fmt::Display) -> PathBuf {
    let mut name = path.file_stem().unwrap_or_default().to_owned();
    name.push(format!(".{mark}"));
    if let Some(extension) = path.extension() {
        name.extend([".".as_ref(), extension]);
    }
    path.with_file_name(name)
}

pub fn warn_unwritten(path: &Path, error: &io::Error) {
    let path = Escaped(path.as_os_str().as_encoded_bytes());
    output::warn(format_args!("the profile cannot be written to {path}: {error}"));
}
