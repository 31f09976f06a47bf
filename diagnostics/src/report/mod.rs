//! Prints the journal's records to stderr.

mod advice;
mod causes;
mod closing;
mod kernels;
mod memory;
mod record;
pub(crate) mod stacks;
pub(crate) mod trace;

use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;
use std::{fmt, iter, process, thread};

use oxload_core::base::journal::{Outcome, Record};
use oxload_core::mapping::Construct;
use oxload_core::{Error, Result, Text};
use oxload_process::{flush, shutdown};
pub(crate) use record::name_of;

use crate::fault::{self, FaultSite, Frame};
use crate::output::{Page, warn};
use crate::registry::journal;

/// How many distinct records are remembered, so that a loop does not repeat them.
const REMEMBERED: usize = 256;

/// The records that were printed. The thread that ends the process holds the lock for good, so
/// that a fault, which every thread sees, is reported once.
fn printed() -> MutexGuard<'static, Vec<Record>> {
    // Do not report failures that the driver's shutdown causes on other threads.
    shutdown::wait_if_begun();
    static PRINTED: Mutex<Vec<Record>> = Mutex::new(Vec::new());
    PRINTED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Is called after the report of a failure that ends the process. If a kernel faulted, it gets the
/// frames that are known.
type LastWords = fn(Option<&[Frame]>);

static LAST_WORDS: OnceLock<LastWords> = OnceLock::new();

pub(crate) fn set_last_words(say: LastWords) {
    LAST_WORDS.get_or_init(|| say);
}

/// Prints what the core has recorded, which is nearly always nothing.
#[inline]
pub fn drain() {
    if journal().has_records() {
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
        let value = result.map_err(|error| journal().record(self.record(error))).ok();
        drain();
        value
    }

    /// Reports a failure, and ends the process: a construct has no way to tell the program.
    #[inline]
    pub fn require<T>(self, result: Result<T>) -> T {
        let value = self.or_abort(result);
        drain();
        value
    }

    /// As [`require`](Self::require), but leaves any warnings to the construct's next step.
    #[inline]
    pub fn or_abort<T>(self, result: Result<T>) -> T {
        result.unwrap_or_else(|error| self.abort(error))
    }

    /// Reports a failure, and ends the process.
    #[cold]
    pub fn abort(self, error: Error) -> ! {
        // The thread that hit the original failure is about to report it and end the process.
        if error == Error::FailedElsewhere {
            thread::sleep(Duration::from_secs(1));
        }
        let mut printed = printed();
        print_records(&mut printed);
        self.end_with(error)
    }

    /// Exit handlers do not run: they would use the failed device. The caller holds [`printed`].
    fn end_with(self, error: Error) -> ! {
        flush::all();
        let mut page = describe(self.record(error), self.kernel);
        closing::write(&mut page, error, self.construct);
        page.print();
        if let Some(say) = LAST_WORDS.get() {
            let frames = || fault::site().map(|site| site.frames).unwrap_or_default();
            say(error.is_fault().then(frames).as_deref());
        }
        process::abort()
    }
}

#[cold]
fn print_records(printed: &mut Vec<Record>) {
    for record in iter::from_fn(|| journal().take()) {
        if record.error.is_fault() && !kernels::running(record.device).is_empty() {
            Context { device: record.device, ..Context::default() }.end_with(record.error);
        }
        if trace::is_wanted() || !printed.iter().any(|&earlier| is_repeat(earlier, record)) {
            printed.truncate(REMEMBERED - 1);
            printed.insert(0, record);
            describe(record, Text::NONE).print();
        }
    }
    if let lost @ 1.. = journal().take_lost() {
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

/// Prints a report that has no record in the journal.
fn print_crash(headline: impl fmt::Display, write_details: impl FnOnce(&mut Page)) {
    let (_printed, mut page) = (printed(), Page::new());
    page.error(format_args!("oxload error: {headline}"));
    write_details(&mut page);
    page.print();
}

/// Reports that a kernel on a host device raised the signal that `cause` describes.
pub(crate) fn host_crash(device: usize, cause: impl fmt::Display, is_trap: bool, site: FaultSite) {
    let frames = site.frames.clone();
    print_crash(format_args!("a kernel faulted on device {device}"), |page| {
        page.line(cause);
        kernels::write_fault(page, Some(device), is_trap, Ok(site));
    });
    LAST_WORDS.get().inspect(|say| say(Some(&frames)));
}

/// Reports that a kernel called `abort`, as a failed assertion does.
pub fn kernel_abort(device: usize) {
    let headline = format!("a kernel called abort on device {device}");
    print_crash(headline, |page| kernels::write_running(page, device));
    LAST_WORDS.get().inspect(|say| say(Some(&[])));
}

/// Reports that the driver crashed before it could tell of a kernel's fault.
pub(crate) fn dumper_crash() {
    print_crash("the CUDA driver's core dumper crashed, as it can when a kernel faulted", |page| {
        kernels::write_fault(page, None, false, Err(fault::NoSite::DumperCrashed));
    });
}

/// The bytes of one of the program's strings.
pub(crate) fn bytes_of(text: Text) -> Option<&'static [u8]> {
    // SAFETY: records and profile labels are read before their call returns to its library, and
    // mappings and launches forget a library's strings when it is closed.
    unsafe { text.get() }.map(|text| text.to_bytes())
}
