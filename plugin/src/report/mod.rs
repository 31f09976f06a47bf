//! Turns the journal's records into words on stderr.

use std::fmt::{self, Write as _};
use std::io::{self, Write as _};
use std::sync::{Mutex, PoisonError};
use std::{process, ptr};

use oxload_core::journal::{Outcome, Record};
use oxload_core::{Error, Result, Text};
use oxload_text::{Escaped, Names, Readable, Site, write_error};

use crate::driver;
use crate::services::SERVICES;

/// Held while records are printed, and for good by the thread that ends the process.
static PRINTING: Mutex<()> = Mutex::new(());

/// Writes `text` in one piece, so that threads and ranks do not interleave.
pub fn print(text: fmt::Arguments<'_>) {
    _ = io::stderr().write_all(text.to_string().as_bytes());
}

/// Prints one line about something that the program can do without.
pub fn warn(text: fmt::Arguments<'_>) {
    print(format_args!("oxload warning: {text}\n"));
}

/// Prints what the core has recorded, which is nearly always nothing.
#[inline]
pub fn drain() {
    if SERVICES.journal.has_records() {
        let _printing = PRINTING.lock().unwrap_or_else(PoisonError::into_inner);
        print_records();
    }
}

/// Where a failure happened.
#[derive(Clone, Copy, Debug, Default)]
pub struct Context {
    /// The device's number.
    pub device: Option<usize>,
    /// The compiler's description of the construct.
    pub site: Text,
}

impl Context {
    fn record(self, error: Error) {
        SERVICES.journal.record(Record {
            error,
            outcome: Outcome::Failed,
            device: self.device,
            site: self.site,
        });
    }

    /// Reports a failure, which the caller passes on to the program.
    #[inline]
    pub fn check<T>(self, result: Result<T>) -> Option<T> {
        let value = result.map_err(|error| self.record(error)).ok();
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

    #[cold]
    fn abort(self, error: Error) -> ! {
        // The thread with the cause is about to end the process.
        if error == Error::FailedElsewhere {
            std::thread::sleep(std::time::Duration::from_secs(1));
        }
        let _printing = PRINTING.lock().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: null flushes every stream.
        unsafe { libc::fflush(ptr::null_mut()) };
        self.record(error);
        print_records();
        print(format_args!(
            "omptarget fatal error 1: failure of target construct while offloading is mandatory\n"
        ));
        process::abort()
    }
}

/// Reads the program's strings where they are.
struct InProcess;

impl Names for InProcess {
    fn resolve(&self, text: Text) -> Option<&[u8]> {
        // SAFETY: records are printed before the call that made them returns to its library.
        unsafe { text.get() }.map(|text| text.to_bytes())
    }

    fn write_kernel(&self, out: &mut dyn fmt::Write, name: &[u8]) -> fmt::Result {
        write!(out, "{}", Readable(name))
    }
}

#[cold]
fn print_records() {
    let mut text = String::new();
    while let Some(record) = SERVICES.journal.take() {
        _ = write_record(&mut text, record);
    }
    if let lost @ 1.. = SERVICES.journal.take_lost() {
        _ = writeln!(text, "oxload warning: {lost} more failures were not recorded");
    }
    print(format_args!("{text}"));
}

fn write_record(out: &mut String, record: Record) -> fmt::Result {
    out.write_str(if record.outcome == Outcome::Failed {
        "oxload error: "
    } else {
        "oxload warning: "
    })?;
    if let Some(site) = InProcess.resolve(record.site).and_then(Site::parse) {
        write!(out, "{site}: ")?;
    }
    write_error(out, record.error, &InProcess)?;
    out.write_str(match record.outcome {
        Outcome::UsedHost => "; target regions run on the host\n",
        Outcome::UsedHostDevice => "; target regions run on the host device\n",
        Outcome::Recovered | Outcome::Failed => "\n",
    })?;
    let (Error::Driver(_, status), Some(cuda)) = (record.error, driver::opened()) else {
        return Ok(());
    };
    match cuda.describe(status) {
        Ok(Some(reason)) => writeln!(out, "CUDA error: {}", Escaped(reason.to_bytes())),
        Ok(None) => writeln!(out, "Unrecognized CUDA error code: {}", status.0),
        Err(failure) => writeln!(
            out,
            "Unresolved CUDA error code: {} (the look-up gave {})",
            status.0, failure.0
        ),
    }
}
