//! Passes what happens to each device's data on to the searches for waste.

use std::ops::Range;
use std::slice;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use oxload_core::Variable;
use oxload_core::base::HostRange;
use oxload_process::cuda_users;

use super::contents::{Contents, Copied};
use super::fingerprint::Budget;
use super::label::Label;
use super::unused::Unused;
use super::waste::{Finding, Kind, Ledger};
use super::{FxHashMap, lock};

pub struct DataWatch {
    origin: Instant,
    state: Mutex<State>,
    /// Whether anything is waiting for a kernel. If not, a launch need not take the lock.
    has_unused: AtomicBool,
}

#[derive(Default)]
struct State {
    devices: FxHashMap<usize, (Contents, Unused)>,
    budget: Budget,
    ledger: Ledger,
}

impl DataWatch {
    pub fn new(origin: Instant) -> Self {
        Self { origin, state: Mutex::default(), has_unused: AtomicBool::new(false) }
    }

    /// Notes a copy whose call is in progress, and whose `content` is in the host's memory now.
    pub fn copied(
        &self,
        device: usize,
        region: &'static Label,
        host: Variable,
        content: HostRange,
        is_download: bool,
    ) {
        // SAFETY: the core has found that the range can be read, until the call ends.
        let content = unsafe { slice::from_raw_parts(content.address() as _, content.bytes()) };
        let State { devices, budget, ledger } = &mut *lock(&self.state);
        let copy = Copied { region, host, content, is_download };
        devices.entry(device).or_default().0.note(&copy, budget, self.origin, ledger);
    }

    pub fn uploaded(&self, device: usize, region: &'static Label, host: Variable, address: usize) {
        if region.kernel.is_none() {
            self.with_unused(device, |it, ledger| {
                it.watch(Kind::UnusedUpload, region, host, address, ledger);
            });
        }
    }

    pub fn mapped(&self, device: usize, region: &'static Label, host: Variable, address: usize) {
        self.with_unused(device, |unused, ledger| {
            unused.mapped(region, host, ledger);
            if region.kernel.is_none() {
                unused.watch(Kind::UnusedMapping, region, host, address, ledger);
            }
        });
    }

    /// Notes a kernel, or a copy between devices.
    pub fn used(&self, device: usize) {
        if self.has_unused.load(Relaxed) {
            self.with_unused(device, |unused, _| unused.forgive());
        }
    }

    pub fn freed(&self, device: usize, addresses: Range<usize>) {
        if self.has_unused.load(Relaxed) {
            self.with_unused(device, |unused, ledger| unused.freed(addresses, ledger));
        }
    }

    fn with_unused(&self, device: usize, work: impl FnOnce(&mut Unused, &mut Ledger)) {
        let State { devices, ledger, .. } = &mut *lock(&self.state);
        work(&mut devices.entry(device).or_default().1, ledger);
        self.has_unused.store(devices.values().any(|(_, unused)| !unused.is_empty()), Relaxed);
    }

    /// What was found in the whole run.
    pub fn finish(&self) -> Vec<Finding> {
        let State { devices, ledger, .. } = &mut *lock(&self.state);
        devices.values_mut().for_each(|(_, unused)| unused.finish(ledger));
        let mut findings = ledger.findings();
        // A library such as cuBLAS has kernels that we do not see.
        if cuda_users::exist() {
            findings.retain(|it| !matches!(it.kind, Kind::UnusedUpload | Kind::UnusedMapping));
        }
        findings
    }
}
