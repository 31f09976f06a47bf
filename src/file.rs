//! Finding, reading and naming the user's files.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use memmap2::Mmap;
use oxload_text::Escaped;

/// A name that is safe to print on a terminal.
pub fn shown(name: &(impl AsRef<OsStr> + ?Sized)) -> Escaped<'_> {
    Escaped(name.as_ref().as_bytes())
}

/// The file that a shell would start for `name`.
pub fn find_program(name: &OsStr) -> io::Result<PathBuf> {
    if name.as_bytes().contains(&b'/') {
        return Ok(name.into());
    }
    which::which(name).map_err(|_| {
        let hint = match Path::new(name).is_file() {
            true => format!("; for the file in this folder, write ./{}", shown(name)),
            false => String::new(),
        };
        io::Error::new(io::ErrorKind::NotFound, format!("not found on PATH{hint}"))
    })
}

/// Maps a file, as a program can be gigabytes long and few of its pages matter.
pub fn map(path: &Path) -> io::Result<Mmap> {
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    // SAFETY: the mapping is only read, and nobody is expected to rewrite the file meanwhile.
    unsafe { Mmap::map(&File::open(path)?) }
}
