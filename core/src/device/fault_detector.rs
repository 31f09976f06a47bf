//! Detecting a kernel's fault while CUDA core dumps are enabled ("armed").
//!
//! With dumps enabled, the driver stalls a kernel that makes an illegal access, and then lets the
//! wait for it *succeed*: the error comes tens of milliseconds later. But it holds back all new
//! work until the dump is written. So after a wait that was long enough to hide a stall, we run a
//! small `cuMemset`, wait for it, and check whether the dump file is still empty.

use core::time::Duration;

use rustix::fd::BorrowedFd;

use super::{Device, OwnedStream, Services};
use crate::base::sync::{Backoff, now};
use crate::driver::{Factory, Memory, MemoryKind, Owned};
use crate::{Error, Result};

/// How long the driver is given to report a fault that it has dumped. It takes about 60 ms.
const GRACE: Duration = Duration::from_secs(5);
const PROBE_BYTES: usize = 4;

/// The core dump file, from a front end that has enabled CUDA core dumps.
#[derive(Clone, Copy, Debug)]
pub struct ArmedDump {
    /// The descriptor of the file, which is empty until a kernel faults.
    pub file: BorrowedFd<'static>,
    /// A kernel that ends within this time of its launch has not faulted.
    pub shortest_stall: Duration,
}

/// What one GPU needs to look for a hidden fault.
pub(super) struct FaultDetector {
    dump: ArmedDump,
    /// Device memory to fill. Unlike a kernel, that does not queue behind other streams' kernels.
    probe: Owned<'static, Memory>,
}

impl FaultDetector {
    pub(super) fn open(services: &Services, factory: Factory<'static>) -> Result<Option<Self>> {
        let fault_detector =
            |&dump| Ok(Self { dump, probe: factory.memory(MemoryKind::Device, PROBE_BYTES)? });
        services
            .armed_dump
            .get()
            .filter(|_| factory.backend.properties().is_gpu())
            .map(fault_detector)
            .transpose()
    }
}

impl Device {
    /// The current time, if a kernel that is launched now will need [`check_for_fault`](Self::check_for_fault).
    #[inline]
    pub(crate) fn fault_clock(&self) -> Option<Duration> {
        self.fault_detector.is_some().then(now)
    }

    /// Fails if a kernel faulted that was launched at time `since`, and has completed in `stream`.
    #[inline]
    pub(crate) fn check_for_fault(&self, stream: &OwnedStream<'_>, since: Duration) -> Result<()> {
        match &self.fault_detector {
            Some(fault_detector) if now() - since >= fault_detector.dump.shortest_stall => {
                self.probe(stream, fault_detector)
            }
            _ => Ok(()),
        }
    }

    #[cold]
    fn probe(&self, stream: &OwnedStream<'_>, fault_detector: &FaultDetector) -> Result<()> {
        self.backend().fill(stream.handle(), fault_detector.probe.on_device(), 0)?;
        stream.wait()?;
        if !rustix::fs::fstat(fault_detector.dump.file).is_ok_and(|status| status.st_size > 0) {
            return Ok(());
        }
        let (deadline, backoff) = (now() + GRACE, Backoff::start());
        while now() < deadline {
            self.backend().is_idle(stream.handle())?;
            backoff.pause();
        }
        Err(Error::Faulted)
    }
}
