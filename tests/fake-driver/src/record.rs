//! What happened, for tests to read: counts in memory, and the log file.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::File;
use std::io::Write;
use std::sync::atomic::AtomicU64;
use std::sync::{LazyLock, Mutex, MutexGuard};

use crate::settings::SETTINGS;

/// The calls so far, failed ones included.
pub struct Calls {
    pub total: u64,
    pub by_function: BTreeMap<&'static str, u64>,
}

/// The launches of the program's own kernels so far.
pub static LAUNCHES: AtomicU64 = AtomicU64::new(0);

pub fn calls() -> MutexGuard<'static, Calls> {
    static CALLS: Mutex<Calls> = Mutex::new(Calls { total: 0, by_function: BTreeMap::new() });
    CALLS.lock().expect("a panic aborts")
}

/// Appends a line to the log in one write, so that it is whole under threads and after an abort.
pub fn log(line: fmt::Arguments) {
    static LOG: LazyLock<Option<File>> = LazyLock::new(|| {
        let file = File::options().create(true).append(true).open(SETTINGS.log.as_ref()?);
        Some(file.expect("FAKE_CUDA_LOG names a writable file"))
    });
    if let Some(mut file) = LOG.as_ref() {
        file.write_all(format!("{line}\n").as_bytes()).expect("the log has room");
    }
}
