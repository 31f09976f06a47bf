//! What the core needs to know about the rest of the process.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use oxload_core::{LoadedFile, Process};

use crate::{census, fault, report};

/// The files that offloading itself brings in start with one of these, or are needed by one that does.
const RUNTIMES: [&[u8]; 5] =
    [b"libomp", b"libiomp", b"libcuda.so", b"libcudadebugger", b"libnvidia-"];

/// This process.
pub struct Current;

impl Process for Current {
    fn has_other_cuda_users(&self) -> bool {
        /// Twice the number of files that had been loaded at the last look, plus the answer then.
        static KNOWN: AtomicU64 = AtomicU64::new(0);
        let loads = LoadedFile::find_map(|file| Some(file.loads())).unwrap_or(0);
        let mut known = KNOWN.load(Relaxed);
        if known / 2 != loads {
            known = 2 * loads + u64::from(any_other_file_reaches_the_driver());
            KNOWN.store(known, Relaxed);
        }
        known % 2 == 1
    }

    fn has_other_threads(&self) -> bool {
        !census::is_alone()
    }

    fn handles_memory_faults(&self) -> bool {
        fault::is_handled_by_program(libc::SIGSEGV)
    }

    fn show_records(&self) {
        report::flush_output();
        report::drain();
    }
}

/// A file can call the driver only if it imports a function of CUDA's, or one that looks others up.
fn any_other_file_reaches_the_driver() -> bool {
    let is_way_in = |name: &CStr| match name.to_bytes() {
        [b'c', b'u', b'd', b'a', next, ..] | [b'c', b'u', next, ..]
            if next.is_ascii_uppercase() =>
        {
            true
        }
        name => name == b"dlsym" || name == b"dlvsym",
    };
    // For each file's name: whether it can, and the names that it needs.
    let mut files = BTreeMap::<Vec<u8>, (bool, Vec<Vec<u8>>)>::new();
    LoadedFile::find_map::<()>(|file| {
        let (reaches, needed) = files.entry(file.name().into()).or_default();
        *reaches |= file.symbols().is_none_or(|symbols| symbols.imports().any(is_way_in));
        needed.extend(
            file.symbols()
                .into_iter()
                .flat_map(|it| it.needed())
                .map(|name| name.to_bytes().into()),
        );
        None
    });
    let is_runtime = |name: &&Vec<u8>| RUNTIMES.iter().any(|prefix| name.starts_with(prefix));
    let mut runtimes: Vec<_> = files.keys().filter(is_runtime).cloned().collect();
    while let Some(name) = runtimes.pop() {
        runtimes.extend(files.remove(&name).into_iter().flat_map(|(_, needed)| needed));
    }
    files.into_values().any(|(reaches, _)| reaches)
}
