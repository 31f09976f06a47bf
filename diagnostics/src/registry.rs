//! The front end's journal and open devices, which it registers here for reports to read.

use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use oxload_core::base::journal::Journal;
use oxload_core::device::{Allocations, Device};
use oxload_core::region::DataEnvironment;

/// An open device, and what the program has on it.
#[derive(Clone, Copy)]
pub struct OpenDevice {
    /// The device.
    pub device: &'static Device,
    /// Memory that was asked for by size.
    pub allocations: &'static Allocations<'static>,
    /// The mappings, unless LLVM keeps them.
    pub environment: Option<&'static DataEnvironment<'static>>,
}

static IS_CHECKING: AtomicBool = AtomicBool::new(false);
static JOURNAL: OnceLock<&Journal> = OnceLock::new();
static DEVICE_LIST: OnceLock<fn() -> Vec<OpenDevice>> = OnceLock::new();

/// Registers the journal that the core records failures and launches in.
pub fn set_journal(journal: &'static Journal) {
    JOURNAL.get_or_init(|| journal);
}

/// The registered journal. Until there is one, a stand-in takes the front end's own failures.
#[inline]
pub(crate) fn journal() -> &'static Journal {
    static STAND_IN: Journal = Journal::new();
    JOURNAL.get().copied().unwrap_or(&STAND_IN)
}

/// Registers the function that lists the open devices.
pub fn set_device_list(list: fn() -> Vec<OpenDevice>) {
    DEVICE_LIST.get_or_init(|| list);
}

/// The device with this number if it is open, or with `None` every open device.
pub fn devices(device: Option<usize>) -> impl Iterator<Item = OpenDevice> {
    let all = DEVICE_LIST.get().into_iter().flat_map(|list| list());
    all.filter(move |open| device.is_none_or(|number| number == open.device.number()))
}

/// Says that the program runs under `oxload check`.
pub(crate) fn set_checking() {
    IS_CHECKING.store(true, Relaxed);
}

/// Whether the program runs under `oxload check`.
pub fn is_checking() -> bool {
    IS_CHECKING.load(Relaxed)
}
