//! Noticing a fault while the driver's core dumps are armed.
//!
//! An armed driver stalls a kernel that makes an illegal access, and then lets the wait for it
//! *succeed*: the error comes tens of milliseconds later. But it holds back all new work until
//! the dump is written. So a wait that was long enough to hide a stall is followed by one small
//! piece of work, and then by a look at the dump.

use core::ffi::c_int;
use core::mem::MaybeUninit;
use core::time::Duration;

use super::{Channel, Device};
use crate::backend::{Backend, MemoryKind};
use crate::sync::{Patience, now};
use crate::{Error, Result, Services};

/// How long the driver is given to report a fault that it has dumped. It takes about 60 ms.
const GRACE: Duration = Duration::from_secs(5);
const PROBE_BYTES: usize = 4;

/// Says that the door has armed the driver's core dumps.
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
#[derive(Clone, Copy, Debug)]
pub(super) struct Watch {
    dump: ArmedDump,
    /// Device memory to fill. Unlike a kernel, that does not queue behind other streams' kernels.
    pub(super) probe: usize,
}

impl Watch {
    pub(super) fn open(services: &Services, backend: &dyn Backend) -> Result<Option<Self>> {
        let watch =
            |&dump| Ok(Self { dump, probe: backend.allocate(MemoryKind::Device, PROBE_BYTES)? });
        backend.gpu().and(services.armed_dump.get()).map(watch).transpose()
    }
}

impl Device {
    /// The time, if [`confirm`](Self::confirm) is needed after a kernel that is launched now.
    #[inline]
    pub(crate) fn start_watch(&self) -> Option<Duration> {
        self.watch.is_some().then(now)
    }

    /// Fails if a kernel that `channel` has completed, and that was launched `since`, faulted.
    #[inline]
    pub(crate) fn confirm(&self, channel: &Channel, since: Duration) -> Result<()> {
        match self.watch {
            Some(watch) if now() - since >= watch.dump.shortest_stall => self.probe(channel, watch),
            _ => Ok(()),
        }
    }

    #[cold]
    fn probe(&self, channel: &Channel, Watch { dump, probe }: Watch) -> Result<()> {
        // SAFETY: the memory is the watch's own, and nobody reads it.
        unsafe { self.backend().fill(channel.stream(), probe..probe + PROBE_BYTES, 0) }?;
        channel.wait(self.backend())?;
        if !dump.is_written() {
            return Ok(());
        }
        let (deadline, patience) = (now() + GRACE, Patience::start());
        while now() < deadline {
            self.backend().is_idle(channel.stream())?;
            patience.pause();
        }
        Err(Error::Faulted)
    }
}
