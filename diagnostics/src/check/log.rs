//! Keeps each finding once, with a count, and prints them.
//!
//! An error is printed when it is found, as the program may not survive it. Notes wait for the
//! summary.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::{env, mem};

use oxload_process::{flush, rank};
use oxload_text::Escaped;
use serde_json::json;

use super::finding::{Finding, Kind, Mistake, Place};
use super::lock;
use super::suppression::{self, Rule};
use crate::fault::Frame;
use crate::output::{self, Page};
use crate::{profile, settings};

/// What a program that would have ended with 0 ends with, if an error was found.
pub const FOUND_ERRORS: i32 = 66;

const FAULT: Mistake = Mistake {
    kind: Kind::Fault,
    message: "a kernel faulted",
    fix: "check the indices against the mapped sections, and that each pointer's data is mapped",
};

/// How much was checked.
#[derive(Clone, Copy, Default)]
pub struct Coverage {
    pub launches: u64,
    pub examined: u64,
    /// Examined launches whose reads are unchecked, as they could not be run again.
    pub not_rerun: u64,
    /// Whether the host's reads could not be watched.
    pub lacks_watchpoints: bool,
}

#[derive(Default)]
struct Log {
    is_json: bool,
    path: Option<PathBuf>,
    file: Option<File>,
    rules: Vec<Rule>,
    findings: Vec<(Finding, u64)>,
    suppressed: Vec<Finding>,
    coverage: Coverage,
    /// The running kernel, and what to add if it faults.
    running: Option<(Arc<Place>, Vec<Finding>)>,
}

/// `None` once the summary is printed.
static LOG: Mutex<Option<Log>> = Mutex::new(None);

fn with<T: Default>(work: impl FnOnce(&mut Log) -> T) -> T {
    lock(&LOG).as_mut().map(work).unwrap_or_default()
}

pub fn start() {
    let is_json = |text: &str| ["text", "json"].contains(&text).then(|| text == "json");
    *lock(&LOG) = Some(Log {
        is_json: settings::read("OXLOAD_CHECK_FORMAT", "text or json", is_json).unwrap_or(false),
        // The program may change its directory.
        path: env::var_os("OXLOAD_CHECK_OUTPUT").and_then(|path| std::path::absolute(path).ok()),
        rules: suppression::rules(),
        ..Log::default()
    });
}

pub fn add(finding: Finding) {
    with(|log| log.add(finding));
}

pub fn knows(finding: &Finding) -> bool {
    with(|log| {
        let mut known = log.findings.iter().map(|(known, _)| known).chain(&log.suppressed);
        known.any(|known| known.repeats(finding))
    })
}

pub fn is_suppressed(finding: &Finding) -> bool {
    with(|log| log.is_suppressed(finding))
}

/// Ends the process before it does harm, with the summary.
pub fn stop(reason: &str) -> ! {
    flush::all();
    output::warn(format_args!("the program is stopped, as {reason}"));
    finish();
    // SAFETY: the streams are flushed, and exit handlers would need the construct to end.
    unsafe { libc::_exit(FOUND_ERRORS) }
}

pub fn count(change: impl FnOnce(&mut Coverage)) {
    with(|log| change(&mut log.coverage));
}

/// Says that `kernel` is about to run, and what a fault in it would show.
pub fn expect(kernel: &Arc<Place>, causes: Vec<Finding>) {
    with(|log| log.running = Some((kernel.clone(), causes)));
}

/// Prints the summary before a failure ends the process. `fault` has a faulting kernel's frames.
pub fn abort(fault: Option<&[Frame]>) {
    with(|log| {
        let Some((frames, (kernel, causes))) = fault.zip(log.running.take()) else { return };
        causes.into_iter().for_each(|cause| log.add(cause));
        let frame = frames.iter().find(|frame| frame.source.is_some());
        let line = frame.map(|it| ("faulted", Arc::new(Place::of_frame(Some(it)))));
        let places = line.into_iter().chain([("kernel", kernel)]).collect();
        // The fault has had a report of its own.
        log.findings.push((
            Finding { mistake: FAULT, is_error: true, section: None, bytes: None, places },
            1,
        ));
    });
    finish();
}

/// Prints the summary. Returns whether there were errors.
pub fn finish() -> bool {
    let Some(mut log) = lock(&LOG).take() else { return false };
    let (errors, mut notes): (Vec<_>, Vec<_>) =
        mem::take(&mut log.findings).into_iter().partition(|(finding, _)| finding.is_error);
    notes.retain(|(note, _)| !errors.iter().any(|(error, _)| error.is_about_the_same(note)));
    if log.is_json {
        log.print_json(&errors, &notes);
    } else {
        log.print_summary(&errors, &notes);
    }
    !errors.is_empty()
}

fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

impl Log {
    fn is_suppressed(&self, finding: &Finding) -> bool {
        self.rules.iter().any(|rule| rule.matches(finding))
    }

    fn add(&mut self, finding: Finding) {
        if self.is_suppressed(&finding) {
            if !self.suppressed.iter().any(|known| known.repeats(&finding)) {
                self.suppressed.push(finding);
            }
        } else if let Some((_, count)) = self.findings.iter_mut().find(|it| it.0.repeats(&finding))
        {
            *count += 1;
        } else {
            if finding.is_error && !self.is_json {
                let mut page = self.page();
                page.error(format_args!("oxload check: error: {}", finding.headline()));
                finding.write_details(&mut page);
                self.print(&page.into_text());
            }
            self.findings.push((finding, 1));
        }
    }

    fn page(&self) -> Page {
        if self.path.is_some() { Page::new().without_colour() } else { Page::new() }
    }

    fn print(&mut self, text: &str) {
        let Some(path) = &self.path else { return output::print(format_args!("{text}")) };
        let written = match &mut self.file {
            Some(file) => file.write_all(text.as_bytes()),
            none => profile::file::create(path)
                .and_then(|file| none.insert(file).write_all(text.as_bytes())),
        };
        if let Err(error) = written {
            let path = Escaped(path.as_os_str().as_encoded_bytes());
            output::warn(format_args!("the findings cannot be written to {path}: {error}"));
            self.path = None;
            self.print(text);
        }
    }

    fn print_summary(&mut self, errors: &[(Finding, u64)], notes: &[(Finding, u64)]) {
        let mut page = self.page();
        for (note, count) in notes {
            let count = counted(*count, "time");
            page.heading(format_args!("oxload check: note: {}, seen {count}", note.headline()));
            note.write_details(&mut page);
        }
        let Coverage { launches, examined, not_rerun, lacks_watchpoints } = self.coverage;
        let suppressed = match self.suppressed.len() {
            0 => String::new(),
            count => format!(", {count} suppressed"),
        };
        page.heading(format_args!(
            "oxload check: {}, {}{suppressed}; examined {examined} of {}",
            counted(errors.len() as u64, "error"),
            counted(notes.len() as u64, "note"),
            counted(launches, "kernel run"),
        ));
        for (error, count) in errors {
            let place = error.all_places().next().map(|(_, place)| format!(" in {place}"));
            let (count, place) = (counted(*count, "time"), place.unwrap_or_default());
            page.detail(format_args!("{count}: {}{place}", error.headline()));
        }
        if not_rerun > 0 {
            page.hint(format_args!(
                "the reads of {} are unchecked: a kernel that prints, or that can reach memory \
                 which oxload does not manage, cannot be run twice",
                counted(not_rerun, "examined run"),
            ));
        }
        if lacks_watchpoints {
            page.hint(
                "perf_event_open is refused here, so the host's reads of stale data are unseen",
            );
        }
        if errors.iter().chain(notes).any(|(finding, _)| finding.lacks_names()) {
            page.hint("build with -g or -gline-tables-only to see names and lines");
        }
        flush::standard_output();
        self.print(&page.into_text());
    }

    fn print_json(&mut self, errors: &[(Finding, u64)], notes: &[(Finding, u64)]) {
        let findings = errors.iter().chain(notes).map(|(finding, count)| finding.to_json(*count));
        let Coverage { launches, examined, not_rerun, lacks_watchpoints } = self.coverage;
        let report = json!({
            "rank": rank::number(),
            "errors": errors.len(),
            "notes": notes.len(),
            "suppressed": self.suppressed.len(),
            "launches": { "all": launches, "examined": examined, "not_rerun": not_rerun },
            "lacks_watchpoints": lacks_watchpoints,
            "findings": findings.collect::<Vec<_>>(),
        });
        self.print(&format!("{report}\n"));
    }
}
