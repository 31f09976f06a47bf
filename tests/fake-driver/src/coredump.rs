//! What arming core dumps does to a fault, as measured on an H200 with driver 580.
//!
//! A trap is dumped and reported at once. After an illegal access the kernel seems to succeed. The
//! device's next work waits for the dump and seems to succeed too; only then does the fault show.

use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard};

use oxload_cuda_sys::CUresult;

use crate::device::Device;
use crate::error::{ILLEGAL_ADDRESS, Result};
use crate::settings::SETTINGS;

/// What `cuCoredumpSetAttributeGlobal` has set. A context takes it over when it is made.
pub struct Request {
    pub enabled: bool,
    pub file: Option<PathBuf>,
}

pub fn request() -> MutexGuard<'static, Request> {
    static REQUEST: Mutex<Request> = Mutex::new(Request { enabled: false, file: None });
    REQUEST.lock().expect("a panic aborts")
}

/// How far a context has come with its dump.
pub enum Dump {
    Off,
    Armed(PathBuf),
    /// A kernel has faulted, and nothing shows it yet.
    Due(PathBuf),
    /// The next wait is the last one that succeeds.
    Written,
}

impl Dump {
    pub fn for_new_context() -> Self {
        match &*request() {
            Request { enabled: true, file: Some(file) } if SETTINGS.dump.is_some() => {
                Self::Armed(file.clone())
            }
            _ => Self::Off,
        }
    }
}

impl Device {
    /// Takes note of work that has failed with `fault`.
    pub fn suffer(&mut self, fault: CUresult) {
        if let Dump::Armed(file) = &self.dump {
            self.dump = Dump::Due(file.clone());
            if fault == ILLEGAL_ADDRESS {
                return;
            }
            self.write_due_dump();
        }
        self.fault.get_or_insert(fault);
    }

    /// Comes before each copy, fill and kernel.
    pub fn write_due_dump(&mut self) {
        if let (Dump::Due(file), Some(source)) = (&self.dump, &SETTINGS.dump) {
            let contents = std::fs::read(source).expect("FAKE_CUDA_DUMP names a file");
            std::fs::write(file, contents).expect("the runtime names a writable file");
            self.dump = Dump::Written;
        }
    }

    /// The result of a wait or query whose work has run.
    pub fn end_wait(&mut self) -> Result {
        self.check_usable()?;
        if matches!(self.dump, Dump::Written) {
            self.fault = Some(ILLEGAL_ADDRESS);
        }
        Ok(())
    }
}
