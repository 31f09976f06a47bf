//! Turns the journal's records into words on stderr.

mod advice;
mod closing;
pub mod holdings;
mod kernels;
mod memory;
mod output;
mod page;
mod record;
pub mod stacks;
pub mod trace;

use std::io::{self, Write as _};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{fmt, iter, process, thread};

pub use holdings::{Holdings, survey_with};
pub use output::{flush_output, flush_standard_output};
use oxload_core::base::journal::{Outcome, Record};
use oxload_core::mapping::Construct;
use oxload_core::{Error, Result, Text};
use page::Page;
pub use record::name_of;

use crate::fault::{self, Site};
use crate::services::SERVICES;

/// How many distinct records are remembered, so that a loop does not repeat them.
const REMEMBERED: usize = 256;

/// The records that were printed. The thread that ends the process holds the lock for good, so
/// that a fault, which every thread sees, is reported once.
fn printed() -> MutexGuard<'static, Vec<Record>> {
    // A failure that the driver's shutdown causes on another thread is none of the program's.
    crate::drop_in::stay_out_if_over();
    static PRINTED: Mutex<Vec<Record>> = Mutex::new(Vec::new());
    PRINTED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Writes `text` in one piece, so that threads and ranks do not interleave.
pub fn print(text: fmt::Arguments<'_>) {
    _ = io::stderr().write_all(text.to_string().as_bytes());
}

/// Prints one line about something that the program can do without.
pub fn warn(text: fmt::Arguments<'_>) {
    let mut page = Page::new();
    page.warning(text);
    page.print();
}

/// Prints what the core has recorded, which is nearly always nothing.
#[inline]
pub fn drain() {
    if SERVICES.journal.has_records() {
        print_records(&mut printed());
    }
}

/// Where a failure happened.
#[derive(Clone, Copy, Debug, Default)]
pub struct Context {
    /// The device's number.
    pub device: Option<usize>,
    /// The compiler's description of the construct.
    pub site: Text,
    /// A `target` region's kernel, whose name tells the function and the line even without `-g`.
    pub kernel: Text,
    /// The construct's kind.
    pub construct: Option<Construct>,
}

impl Context {
    /// Outside any construct, on this device.
    pub fn on(device: usize) -> Self {
        Self { device: Some(device), ..Self::default() }
    }

    fn record(self, error: Error) -> Record {
        Record { error, outcome: Outcome::Failed, device: self.device, site: self.site }
    }

    /// Reports a failure, which the caller passes on to the program. A fault in one of the
    /// program's kernels ends the process instead: the device and its results are lost.
    #[inline]
    pub fn check<T>(self, result: Result<T>) -> Option<T> {
        let value = result.map_err(|error| SERVICES.journal.record(self.record(error))).ok();
        drain();
        value
    }

    /// Reports a failure, and ends the process: a construct has no way to tell the program.
    #[inline]
    pub fn require<T>(self, result: Result<T>) -> T {
        let value = result.unwrap_or_else(|error| self.abort(error));
        drain();
        value
    }

    /// Reports a failure, and ends the process.
    #[cold]
    pub fn abort(self, error: Error) -> ! {
        // The thread with the cause is about to end the process.
        if error == Error::FailedElsewhere {
            thread::sleep(Duration::from_secs(1));
        }
        let mut printed = printed();
        print_records(&mut printed);
        self.end_with(error)
    }

    /// Exit handlers do not run: they would use the failed device. The caller holds [`printed`].
    fn end_with(self, error: Error) -> ! {
        flush_output();
        let mut page = describe(self.record(error), self.kernel);
        closing::write(&mut page, error, self.construct);
        page.print();
        process::abort()
    }
}

#[cold]
fn print_records(printed: &mut Vec<Record>) {
    for record in iter::from_fn(|| SERVICES.journal.take()) {
        if record.error.is_fault() && !kernels::running(record.device).is_empty() {
            Context { device: record.device, ..Context::default() }.end_with(record.error);
        }
        if trace::is_wanted() || !printed.iter().any(|&earlier| is_repeat(earlier, record)) {
            printed.truncate(REMEMBERED - 1);
            printed.insert(0, record);
            describe(record, Text::NONE).print();
        }
    }
    if let lost @ 1.. = SERVICES.journal.take_lost() {
        warn(format_args!("{lost} more failures were not recorded"));
    }
}

/// After a fault, every step on that device fails.
fn is_repeat(earlier: Record, record: Record) -> bool {
    let is_same_fault = earlier.error.is_fault() && record.error.is_fault();
    earlier == record || is_same_fault && earlier.device == record.device
}

fn describe(record: Record, kernel: Text) -> Page {
    let mut page = Page::new();
    trace::failure(record);
    if record.error.is_fault() {
        let record = Record { outcome: Outcome::Failed, site: Text::NONE, ..record };
        record::write(&mut page, record, Text::NONE);
        kernels::write_fault(&mut page, record.device, record.error.is_trap(), fault::site());
    } else {
        record::write(&mut page, record, kernel);
    }
    page
}

/// Reports that a kernel on a host device raised the signal that `cause` describes.
pub fn host_crash(device: usize, cause: impl fmt::Display, is_trap: bool, site: Site) {
    let _printed = printed();
    let mut page = Page::new();
    page.error(format_args!("oxload error: a kernel faulted on device {device}"));
    page.line(cause);
    kernels::write_fault(&mut page, Some(device), is_trap, Ok(site));
    page.print();
}

/// Reports that a kernel called `abort`, as a failed assertion does.
pub fn kernel_abort(device: usize) {
    let _printed = printed();
    let mut page = Page::new();
    page.error(format_args!("oxload error: a kernel called abort on device {device}"));
    kernels::write_running(&mut page, device);
    page.print();
}

/// Reports that the driver crashed before it could tell of a kernel's fault.
pub fn dumper_crash() {
    let _printed = printed();
    let mut page = Page::new();
    page.error(
        "oxload error: the CUDA driver's core dumper crashed, as it can when a kernel faulted",
    );
    kernels::write_fault(&mut page, None, false, Err(fault::NoSite::DumperCrashed));
    page.print();
}

/// The bytes of one of the program's strings.
pub fn bytes_of(text: Text) -> Option<&'static [u8]> {
    // SAFETY: records are printed before the call that made them returns to its library, and
    // mappings and launches forget a library's strings when it is closed.
    unsafe { text.get() }.map(|text| text.to_bytes())
}
