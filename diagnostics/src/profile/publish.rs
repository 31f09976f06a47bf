//! Writes the summary in the form, and to the place, that the user asked for.

use std::io::{self, Write};
use std::path::Path;
use std::ptr;

use super::summary::Summary;
use super::table::Table;
use super::{file, json};
use crate::{output, settings};

/// The width of a table that goes to no terminal.
const PAGE_WIDTH: usize = 120;

#[derive(Clone, Copy)]
pub enum Format {
    Table,
    Json,
}

impl Format {
    /// Reads `OXLOAD_PROFILE`, which may also say that no summary is wanted.
    pub fn parse(text: &str) -> Option<Option<Self>> {
        match text {
            "table" | "1" | "on" | "yes" | "true" => Some(Some(Self::Table)),
            "json" => Some(Some(Self::Json)),
            "0" | "off" | "no" | "false" => Some(None),
            _ => None,
        }
    }
}

/// Writes `summary` to `path`, or else to standard error, after what the program has printed.
pub fn publish(summary: &Summary, format: Format, path: Option<&Path>) {
    let text = match format {
        Format::Table => {
            let terminal = terminal_size::terminal_size_of(io::stderr()).filter(|_| path.is_none());
            let width = settings::count("COLUMNS").or(terminal.map(|(width, _)| width.0.into()));
            Table(summary, width.filter(|&width| width != 0).unwrap_or(PAGE_WIDTH)).to_string()
        }
        Format::Json => format!("{}\n", json::summary(summary)),
    };
    if let Some(path) = path {
        match file::create(path).and_then(|mut file| file.write_all(text.as_bytes())) {
            Ok(()) => return,
            Err(error) => file::warn_unwritten(path, &error),
        }
    }
    // SAFETY: null flushes every stream.
    unsafe { libc::fflush(ptr::null_mut()) };
    output::print(format_args!("{text}"));
}
