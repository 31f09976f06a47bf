//! Where this command's libraries are.

use std::env;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::bundle::BUNDLE;
use crate::file::shown;

const DROP_IN: &str = "libomptarget.oxload.so";
const AUDITOR: &str = "liboxload_audit.so";

/// A folder that holds the drop-in and the auditor, and that the loader can be told about.
pub struct Libraries {
    folder: PathBuf,
}

impl Libraries {
    /// The libraries that this command carries, or else `lib/oxload` beside its `bin` folder.
    pub fn locate() -> Result<Self> {
        if let Some(bundle) = BUNDLE {
            return Self::checked(bundle.unpack()?);
        }
        let command = env::current_exe().context("cannot tell where oxload is installed")?;
        let prefix = command.ancestors().nth(2).unwrap_or(Path::new("/"));
        Self::checked(prefix.join("lib/oxload"))
    }

    /// The loader skips what it cannot find, which would leave LLVM's runtime in charge.
    fn checked(folder: PathBuf) -> Result<Self> {
        ensure!(
            !folder.as_os_str().as_bytes().iter().any(|byte| b":;$".contains(byte)),
            "the loader cannot search {}, as its name has a ':', ';' or '$'; move oxload elsewhere",
            shown(&folder),
        );
        for library in [DROP_IN, AUDITOR].map(|name| folder.join(name)) {
            std::fs::File::open(&library).with_context(|| {
                format!("oxload is not fully installed (see `make install`): {}", shown(&library))
            })?;
        }
        Ok(Self { folder })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn auditor(&self) -> PathBuf {
        self.folder.join(AUDITOR)
    }

    /// Whether a search of the folder for `soname` finds the drop-in.
    pub fn serves(&self, soname: &Path) -> bool {
        soname.is_relative() && self.folder.join(soname).exists()
    }
}
