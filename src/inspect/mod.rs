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

/// The titles and widths of the columns between a kernel's mode and its name.
const COLUMNS: [(&str, usize); 7] = [
    ("MAX THREADS", 11),
    ("REDUCTION", 10),
    ("REGS", 5),
    ("STACK", 8),
    ("SPILLS", 7),
    ("SHARED", 9),
    ("OCCUPANCY", 10),
];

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
            write_cells(f, "MODE", COLUMNS.map(|(title, _)| Some(title.into())))?;
            writeln!(f, "KERNEL")?;
            self.kernels.iter().try_for_each(|kernel| writeln!(f, "{kernel}"))?;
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
        let size = |bytes: u64| ByteSize(bytes).to_string();
        let cells = [
            self.max_threads.map(|threads| threads.to_string()),
            self.reduction_bytes.map(size),
            self.registers.map(|count| count.to_string()),
            self.stack_bytes.map(u64::from).map(size),
            self.spill_instructions.map(|count| count.to_string()),
            self.shared_bytes.map(u64::from).map(size),
            self.occupancy.map(|fraction| format!("{:.0}%", fraction * 100.0)),
        ];
        write_cells(f, self.mode.unwrap_or("-"), cells)?;
        f.write_str(&self.function)?;
        self.line.map_or(Ok(()), |line| write!(f, " @ {line}"))
    }
}

/// Writes all of a kernel's row but its name.
fn write_cells(
    f: &mut Formatter<'_>,
    mode: &str,
    cells: [Option<String>; COLUMNS.len()],
) -> fmt::Result {
    write!(f, "  {mode:12}")?;
    for (cell, (_, width)) in cells.iter().zip(COLUMNS) {
        write!(f, " {:>width$}", cell.as_deref().unwrap_or("-"))?;
    }
    f.write_str("  ")
}
