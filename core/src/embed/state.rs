//! The state that one device's handles share, and the order in which it is built and dropped.

#![allow(unsafe_code, reason = "its tables borrow the device beside them")]

use core::mem::{self, MaybeUninit};
use core::sync::atomic::AtomicU64;

use super::options::open_gpu;
use super::queue::Slot;
use super::{Capacities, Source, Subject};
use crate::base::journal::Record;
use crate::base::storage::{Anchor, Arena, Box, Heap};
use crate::base::sync::SleepLock;
use crate::device::{Allocations, Device, Services, Settings, Workers};
use crate::driver::Backend;
use crate::mapping::Backing;
use crate::queue::{Queue, QueuePool};
use crate::region::DataEnvironment;
use crate::{Error, Result};

pub(super) struct State {
    /// `None` only while the state is dropped.
    pub(super) queues: Option<QueuePool<Slot>>,
    /// One thread maps at a time, so the queue that was made at start-up is enough.
    pub(super) mappings: Option<Box<SleepLock<DataEnvironment<'static>>>>,
    pub(super) allocations: Allocations<'static>,
    pub(super) kernels_found: AtomicU64,
    /// Declared last, so that it is dropped after the fields that borrow it.
    device: Anchor<'static, Device>,
}

impl State {
    /// The size of the arena that [`in_arena`](Self::in_arena) needs.
    pub(super) fn measure(capacities: &Capacities) -> Result<usize> {
        // SAFETY: the closure drops all that it makes.
        unsafe { Arena::measure(|heap| Self::new(Source::Host, capacities, heap, None).map(drop)) }
    }

    /// As [`new`](Self::new), with every table in `arena`.
    pub(super) fn in_arena<'a>(
        source: Source,
        capacities: &Capacities,
        arena: &'a mut [MaybeUninit<u8>],
        workers: Option<&'a dyn Workers>,
    ) -> Result<(Box<Self>, Anchor<'a, Services>)> {
        // SAFETY: the services borrow the arena, and nothing on the heap outlives them.
        Self::new(source, capacities, unsafe { Arena::heap(arena) }?, workers)
    }

    /// Makes every table. The state borrows the services, so it must be dropped first.
    pub(super) fn new<'a>(
        source: Source,
        capacities: &Capacities,
        heap: Heap,
        workers: Option<&'a dyn Workers>,
    ) -> Result<(Box<Self>, Anchor<'a, Services>)> {
        let settings = Settings { zeroes_host_device: true, ..Settings::default() };
        let workers = workers.filter(|_| !matches!(source, Source::Host)).map(|workers| {
            // SAFETY: only the services keep it, and their anchor lives no longer than `'a`.
            unsafe { mem::transmute::<&dyn Workers, &'static dyn Workers>(workers) }
        });
        let services = Services {
            capacities: capacities.for_core()?,
            settings,
            workers,
            ..Services::new(heap)
        };
        let services = Anchor::new(heap, services)?;
        // SAFETY: `services` is dropped after its borrowers: it is an earlier local than they are,
        // and the last field of the returned tuple.
        let lent = unsafe { services.lend() };
        let anchor = open_device(source, lent)?;
        // SAFETY: `anchor` is dropped after its borrowers: it is an earlier local than they are,
        // and the last field of `State`.
        let device = unsafe { anchor.lend() };

        let queues = QueuePool::new(heap, capacities.queues)?;
        for _ in 0..capacities.queues {
            queues.add(|| Slot::new(device, capacities.arguments))?;
        }
        let mappings = (capacities.mappings > 0).then(|| open_mappings(device)).transpose()?;
        let allocations = Allocations::new(heap, device, capacities.allocations)?;
        let (queues, kernels_found) = (Some(queues), AtomicU64::new(0));
        let state = Self { queues, mappings, allocations, kernels_found, device: anchor };
        Ok((heap.boxed(state)?, services))
    }

    /// Allocates the staging buffers now, so that no copy has to.
    pub(super) fn prepare(&self) -> Result<()> {
        if self.device().services().workers.is_some() {
            self.device().require_ring()?;
        }
        let mut slots = (0..).map_while(|index| self.queues.as_ref()?.resume(index));
        slots.try_for_each(|mut slot| slot.queue.prepare())?;
        self.mappings
            .iter()
            .try_for_each(|environment| environment.lock().with_queue(Queue::prepare))
    }

    #[inline]
    pub(super) fn device(&self) -> &Device {
        self.device.get()
    }

    #[inline]
    pub(super) fn backend(&self) -> &dyn Backend {
        self.device().backend()
    }

    /// Fails unless `other`, the state that a handle belongs to, is this device's.
    #[inline]
    pub(super) fn check_owner(&self, other: &Self) -> Result<()> {
        if core::ptr::eq(self, other) { Ok(()) } else { Err(super::Misuse::ForeignHandle.into()) }
    }

    /// Returns `result`, after recording it if it is a failure.
    #[inline]
    pub(super) fn record_err<T>(&self, result: Result<T>) -> Result<T> {
        result.inspect_err(|error| self.note(error, Subject::Nothing, b""))
    }

    #[cold]
    pub(super) fn note(&self, error: &Error, subject: Subject, name: &[u8]) {
        self.device().services().journal.record_about(Record::failed(*error), subject, name);
    }
}

// These two are not inlined, as moving their large values about in one frame triples the code.

#[inline(never)]
fn open_device(source: Source, services: &'static Services) -> Result<Anchor<'static, Device>> {
    let (number, gpu) = match source {
        Source::Host => (0, None),
        Source::Gpu(ordinal) => (ordinal, Some(open_gpu(ordinal)?)),
        Source::Context(context) => (0, Some(context.open()?)),
    };
    Anchor::new(services.heap, Device::open(services, number, gpu)?)
}

/// A `DataEnvironment` creates its queue on first use, so force that here, at start-up.
#[inline(never)]
fn open_mappings(device: &'static Device) -> Result<Box<SleepLock<DataEnvironment<'static>>>> {
    let mappings = device.services().heap.boxed(SleepLock::new(DataEnvironment::new(device)?))?;
    mappings.lock().with_queue(|_| Ok(()))?;
    Ok(mappings)
}

impl Drop for State {
    fn drop(&mut self) {
        self.queues = None;
        let device = self.device.get();
        for environment in self.mappings.iter_mut().map(|claim| claim.get_mut()) {
            for mapping in environment.mappings() {
                if let Backing::Pooled(block) = mapping.backing {
                    // SAFETY: dropping the queues waited for them, and no handle is left.
                    device.ok_or_record(device.release(unsafe { block.retire() }));
                }
            }
        }
        // SAFETY: as above.
        unsafe { self.allocations.free_all() };
        // A trim stops at the first block that fails to free. `Device`'s drop trims the rest.
        device.ok_or_record(device.trim());
    }
}
