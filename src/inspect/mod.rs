//! `oxload inspect`: the device code in a file.

mod contents;
mod table;

use std::fmt::{self, Display, Formatter};
use std::path::Path;

use anyhow::{Context, Result};
use bytesize::ByteSize;
use serde::Serialize;

pub use self::contents::images;
use self::contents::{ImageRow, KernelRow};
use crate::Answer;
use crate::file::{map, shown};

/// A file and its images.
#[derive(Serialize)]
pub struct Inspection {
    file: String,
    images: Vec<ImageRow>,
}

impl Inspection {
    pub fn of(path: &Path) -> Result<Self> {
        let file = shown(path).to_string();
        let read = || images(&map(path)?);
        Ok(Self { images: read().with_context(|| format!("cannot inspect {file}"))?, file })
    }
}

impl Answer for Inspection {
    fn is_yes(&self) -> bool {
        !self.images.is_empty()
    }
}

impl Display for Inspection {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.images.len() {
            0 => writeln!(f, "{}: no OpenMP device code", self.file)?,
            1 => writeln!(f, "{}: 1 image", self.file)?,
            count => writeln!(f, "{}: {count} images", self.file)?,
        }
        self.images.iter().try_for_each(|image| write!(f, "\n{image}"))
    }
}

impl Display for ImageRow {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let architecture = self.architecture.iter().map(|name| format!("{name} "));
        write!(f, "{}{}", String::from_iter(architecture), self.format)?;
        write!(f, " image, {}", ByteSize(self.bytes as u64))?;
        match &self.member {
            Some(member) => writeln!(f, ", in {member}")?,
            None => writeln!(f)?,
        }
        if !self.requires.is_empty() {
            writeln!(f, "  requires {}", self.requires.join(", "))?;
        }
        if !self.kernels.is_empty() {
            writeln!(f, "  {:12} {:>11} {:>10}  KERNEL", "MODE", "MAX THREADS", "REDUCTION")?;
            self.kernels.iter().try_for_each(|kernel| writeln!(f, "  {kernel}"))?;
        }
        if !self.globals.is_empty() {
            writeln!(f, "  {:>35}  GLOBAL", "SIZE")?;
        }
        (self.globals.iter())
            .try_for_each(|global| writeln!(f, "  {:>35}  {}", ByteSize(global.bytes), global.name))
    }
}

impl Display for KernelRow {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let threads = self.max_threads.map_or("-".into(), |threads| threads.to_string());
        let reduction = self.reduction_bytes.map_or("-".into(), |size| ByteSize(size).to_string());
        let (mode, function) = (self.mode.unwrap_or("-"), &self.function);
        write!(f, "{mode:12} {threads:>11} {reduction:>10}  {function}")?;
        self.line.map_or(Ok(()), |line| write!(f, " @ {line}"))
    }
}
