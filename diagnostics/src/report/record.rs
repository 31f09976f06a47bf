//! The text for one record: its cause, the driver's reason, and where it happened.

use std::fmt::{self, Write};

use oxload_core::base::journal::{Outcome, Record};
use oxload_core::{Error, Text, Variable};
use oxload_cuda_sys::CUresult;
use oxload_process::driver;
use oxload_text::{Escaped, Names, Readable, Reason, Site, variable_name, write_error};

use super::{advice, bytes_of, memory};
use crate::output::Page;

/// Reads the program's strings where they are.
struct InProcess;

impl Names for InProcess {
    fn resolve(&self, text: Text) -> Option<&[u8]> {
        bytes_of(text)
    }

    fn write_kernel(&self, out: &mut dyn Write, name: &[u8]) -> fmt::Result {
        write!(out, "{}", Readable(name))
    }
}

/// `kernel` is that of the construct, if it has one.
pub(super) fn write(page: &mut Page, record: Record, kernel: Text) {
    let mut cause = cause_of(record.error);
    if let Some(device) = record.device.filter(|_| record.error.is_fault()) {
        _ = write!(cause, " on device {device}");
    }
    match record.outcome {
        Outcome::Failed => page.error(format_args!("{}: {cause}", prefix(record.error))),
        Outcome::Recovered => page.warning(cause),
        Outcome::UsedHost => page.warning(format_args!("{cause}; target regions run on the host")),
        Outcome::UsedHostDevice => {
            page.warning(format_args!("{cause}; target regions run on the host device"));
        }
    }
    if let Error::Overlap { item, must_be_present: true, .. } = record.error {
        let absence = Error::NotPresent { item, motion: false };
        page.error(format_args!("{}: {}", prefix(absence), cause_of(absence)));
    }
    if let Some(reason) = reason(record.error) {
        page.line(reason);
    }
    let place = place_of(record.site).or_else(|| Some(Readable(bytes_of(kernel)?).to_string()));
    if let Some(place) = place {
        page.detail(format_args!("construct: {place}"));
    }
    match record.error {
        Error::Overlap { item, mapped, mapped_at, .. } => {
            write_variable(page, "wanted", item, Text::NONE);
            write_variable(page, "mapped", mapped, mapped_at);
        }
        Error::NotPresent { item, .. }
        | Error::BadRange(item)
        | Error::Inaccessible { item, .. } => {
            write_variable(page, "wanted", item, Text::NONE);
        }
        Error::OutOfMemory(_) => memory::write_usage(page, record.device),
        _ => {}
    }
    if let Some(hint) = advice::on(record) {
        page.hint(hint);
    }
}

fn cause_of(error: Error) -> String {
    let mut cause = String::new();
    _ = write_error(&mut cause, error, &InProcess);
    cause
}

/// Messages that LLVM also prints keep LLVM's prefix, which scripts match.
fn prefix(error: Error) -> &'static str {
    match error {
        Error::Overlap { .. } | Error::NotPresent { .. } => "omptarget message",
        Error::Held(_) => "omptarget error",
        Error::InconsistentRequirements(_) => "omptarget fatal error 2",
        _ => "oxload error",
    }
}

/// The driver's reason for `error`. Nothing else asks the driver for text.
pub(super) fn reason(error: Error) -> Option<Reason<'static>> {
    let status = match error {
        Error::Driver(_, status) => status,
        Error::OutOfMemory(_) => CUresult::CUDA_ERROR_OUT_OF_MEMORY,
        _ => return None,
    };
    Some(Reason(driver::opened()?, status))
}

/// `function file:line:column`, if the program was built with `-g`.
pub(super) fn place_of(site: Text) -> Option<String> {
    let site = Site::parse(bytes_of(site)?)?;
    Some(format!("{} {site}", Escaped(site.function)))
}

/// The expression that a clause named, if the program was built with `-g`.
pub fn name_of(name: Text) -> Option<Escaped<'static>> {
    bytes_of(name).and_then(variable_name).map(Escaped)
}

/// One detail line about a range, and about the construct that mapped it.
pub(super) fn write_variable(page: &mut Page, role: &str, variable: Variable, mapped_at: Text) {
    let Variable { begin, bytes, name } = variable;
    let name = name_of(name).map(|name| format!("{name}, ")).unwrap_or_default();
    let origin = place_of(mapped_at).map(|place| format!(", by {place}")).unwrap_or_default();
    page.detail(format_args!("{role}: {name}{} bytes at {begin:#x}{origin}", bytes as isize));
}
