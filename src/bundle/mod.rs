//! The libraries inside a command from `cargo install`, which installs nothing but programs.

use std::io::{self, Write};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

use crate::file::shown;

/// What the build script packed, if anything.
pub const BUNDLE: Option<Bundle> = include!(concat!(env!("OUT_DIR"), "/bundle.rs"));

/// The files of `lib/oxload`.
pub struct Bundle {
    hash: u64,
    files: &'static [(&'static str, Contents)],
}

#[allow(dead_code, reason = "only a build that has a bundle makes these")]
enum Contents {
    Bytes(&'static [u8]),
    Link(&'static str),
}

impl Bundle {
    /// Writes whichever files the user's cache lacks, and returns their folder.
    pub fn unpack(&self) -> Result<PathBuf> {
        let cache = dirs::cache_dir().context("found no cache folder; set XDG_CACHE_HOME")?;
        let folder = cache.join(format!("oxload/{}-{:016x}", env!("CARGO_PKG_VERSION"), self.hash));
        for (name, contents) in self.files {
            contents.place(&folder, name).with_context(|| {
                format!("cannot unpack oxload into {}; set XDG_CACHE_HOME", shown(&folder))
            })?;
        }
        Ok(folder)
    }
}

impl Contents {
    /// The file appears whole or not at all, as many ranks may be doing this at once.
    fn place(&self, folder: &Path, name: &str) -> io::Result<()> {
        let path = folder.join(name);
        if path.symlink_metadata().is_ok() {
            return Ok(());
        }
        std::fs::create_dir_all(folder)?;
        let placed = match self {
            Self::Link(target) => symlink(target, path),
            Self::Bytes(bytes) => {
                let mut draft = NamedTempFile::new_in(folder)?;
                draft.write_all(bytes)?;
                draft.as_file().sync_all()?;
                draft.persist_noclobber(path).map(drop).map_err(io::Error::from)
            }
        };
        match placed {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
            placed => placed,
        }
    }
}
