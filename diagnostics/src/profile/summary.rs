//! The table at exit.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};
use std::io::Write;
use std::path::Path;
use std::ptr;
use std::time::Duration;

use bytesize::ByteSize;
use oxload_process::rank;
use serde_json::{Value, json};

use super::file;
use super::label::{Label, ROUTINE};
use super::repeats::Repeat;
use super::tally::Tally;
use crate::output;

const MOST_HINTS: usize = 10;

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

/// Every queue's tallies together.
#[derive(Default)]
pub struct Summary(BTreeMap<Label, Tally>);

impl Summary {
    pub fn add(&mut self, label: &Label, tally: &Tally) {
        self.0.entry(label.clone()).or_default().merge(tally);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Writes it to `path`, or else to standard error, after what the program has printed.
    pub fn publish(&self, format: Format, path: Option<&Path>) {
        let text = match format {
            Format::Table => self.to_string(),
            Format::Json => format!("{}\n", self.to_json()),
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

    fn costliest_first(&self) -> Vec<(&Label, &Tally)> {
        let mut regions: Vec<_> = self.0.iter().collect();
        regions.sort_by_key(|(_, tally)| Reverse(tally.kernel_time() + tally.transfer_time()));
        regions
    }

    fn to_json(&self) -> Value {
        let repeat = |it: &Repeat| json!({"name": it.name, "address": it.address, "bytes": it.bytes, "calls": it.calls, "bytes_moved": it.moved});
        let regions = self.costliest_first().into_iter().map(|(label, tally)| {
            json!({
                "construct": label.construct,
                "function": label.function,
                "line": label.line,
                "file": label.file,
                "kernel": label.kernel,
                "calls": tally.calls,
                "timed_calls": tally.timed_calls,
                "kernel_seconds": tally.kernel_time().as_secs_f64(),
                "transfer_seconds": tally.transfer_time().as_secs_f64(),
                "wall_seconds": tally.wall.as_secs_f64(),
                "bytes_to_device": tally.bytes_up,
                "bytes_from_device": tally.bytes_down,
                "repeated": Value::from_iter(tally.repeats.frequent(tally.calls).into_iter().map(repeat)),
            })
        });
        json!({"rank": rank::number(), "regions": Value::from_iter(regions)})
    }

    fn write_hints(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut hints = Vec::new();
        for (label, tally) in &self.0 {
            let repeats = tally.repeats.frequent(tally.calls);
            hints.extend(repeats.into_iter().map(|repeat| (repeat, label, tally.calls)));
        }
        if hints.is_empty() {
            return Ok(());
        }
        hints.sort_by_key(|(repeat, ..)| Reverse(repeat.moved));
        writeln!(f, "\nData that crosses the bus again and again:")?;
        for (repeat, label, calls) in hints.iter().take(MOST_HINTS) {
            let name = repeat.name.clone().unwrap_or(format!("{:#x}", repeat.address));
            let (size, moved, count) =
                (ByteSize(repeat.bytes as u64), ByteSize(repeat.moved), repeat.calls);
            writeln!(f, "  {name} ({size}): {moved} in {count} of {calls} calls of {label}")?;
        }
        if hints.len() > MOST_HINTS {
            writeln!(f, "  and {} more", hints.len() - MOST_HINTS)?;
        }
        writeln!(
            f,
            "If the host does not use it between calls, `target data` around the loop keeps it on the device."
        )
    }
}

impl Display for Summary {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let whose = rank::describe().map(|rank| format!(" of {rank}")).unwrap_or_default();
        if self.is_empty() {
            return writeln!(f, "oxload profile{whose}: nothing ran on a device");
        }
        writeln!(f, "oxload profile{whose}")?;
        let titles = ["CALLS", "KERNEL", "TRANSFER", "WALL", "TO DEVICE", "FROM DEVICE"];
        write_row(f, titles.map(String::from), &"REGION")?;
        for (label, tally) in self.costliest_first() {
            let mark = if tally.timed_calls < tally.calls { "~" } else { "" };
            let size = |bytes| if bytes == 0 { "-".into() } else { ByteSize(bytes).to_string() };
            let cells = [
                tally.calls.to_string(),
                time(mark, tally.kernel_time()),
                time(mark, tally.transfer_time()),
                time("", tally.wall),
                size(tally.bytes_up),
                size(tally.bytes_down),
            ];
            write_row(f, cells, label)?;
        }
        if self.0.values().any(|tally| tally.timed_calls < tally.calls) {
            writeln!(f, "~ is scaled up from a sample of the calls.")?;
        }
        let lacks_location = |label: &Label| label.function.is_none() && label.construct != ROUTINE;
        if self.0.keys().any(lacks_location) {
            writeln!(f, "Build with -g or -gline-tables-only to tell the data constructs apart.")?;
        }
        self.write_hints(f)
    }
}

fn write_row(f: &mut Formatter<'_>, cells: [String; 6], region: &dyn Display) -> fmt::Result {
    cells.iter().try_for_each(|cell| write!(f, "{cell:>11} "))?;
    writeln!(f, " {region}")
}

/// Always in milliseconds, so that a column can be compared at a glance.
fn time(mark: &str, time: Duration) -> String {
    if time.is_zero() { "-".into() } else { format!("{mark}{:.2} ms", time.as_secs_f64() * 1e3) }
}
