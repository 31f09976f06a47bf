//! Detecting a kernel's fault while CUDA core dumps are enabled ("armed").
//!
//! With dumps enabled, the driver stalls a kernel that makes an illegal access, and then lets the
//! wait for it *succeed*: the error comes tens of milliseconds later. But it holds back all new
//! work until the dump is written. So after a wait that was long enough to hide a stall, we run a
//! small `cuMemset`, wait for it, and check whether the dump file is still empty.

#![allow(unsafe_code, reason = "it calls `fstat`, and fills device memory")]

use core::ffi::c_int;
use core::mem::MaybeUninit;
use core::time::Duration;

use super::Services;
use super::{Device, OwnedStream};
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
    pub file: c_int,
    /// A kernel that ends within this time of its launch has not faulted.
    pub shortest_stall: Duration,
}

impl ArmedDump {
    fn is_written(self) -> bool {
        let mut status = MaybeUninit::<libc::stat>::zeroed();
        // SAFETY: `status` is writable, and all zeros is a value of its type.
        unsafe {
            libc::fstat(self.file, status.as_mut_ptr());
            status.assume_init().st_size > 0
        }
    }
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
        let (dump, probe) = (fault_detector.dump, fault_detector.probe.address);
        // SAFETY: the memory is the detector's own, and nobody reads it.
        unsafe { self.backend().fill(stream.handle(), probe..probe + PROBE_BYTES, 0) }?;
        stream.wait()?;
        if !dump.is_written() {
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
