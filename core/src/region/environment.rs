//! One device's data environment: its mappings, and the constructs that work on them.

#![allow(unsafe_code, reason = "it maps device memory that the program gives")]

use core::iter;
use core::mem::ManuallyDrop;
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicUsize};

use super::work::ConstructState;
use super::{Region, Table};
use crate::base::storage::{Box, FreeList};
use crate::base::sync::{Mutex, MutexGuard};
use crate::device::activity::Activity;
use crate::device::{Batch, Device};
use crate::driver::Direction;
use crate::mapping::{Backing, Construct, Counts, Lookup, Mapping};
use crate::queue::Queue;
use crate::{Error, Result, Text, Variable};

/// The mappings of one device. Any number of threads may use it at once.
pub struct DataEnvironment<'d> {
    device: &'d Device,
    table: Mutex<Table<'d>>,
    idle: FreeList<Box<ConstructState<'d>>>,
    /// How many `ConstructState` objects exist, in `idle` or in use.
    made: AtomicUsize,
    shares_host_memory: AtomicBool,
}

impl<'d> DataEnvironment<'d> {
    /// An environment with nothing mapped.
    pub fn new(device: &'d Device) -> Result<Self> {
        let services = device.services();
        Ok(Self {
            device,
            table: Mutex::new(Table::new(
                services.heap,
                services.capacities.mappings,
                Batch::new(device, Direction::Up),
            )?),
            idle: FreeList::new(services.heap, services.capacities.queues)?,
            made: AtomicUsize::new(0),
            shares_host_memory: AtomicBool::new(false),
        })
    }

    /// Its device.
    pub fn device(&self) -> &'d Device {
        self.device
    }

    /// Turns on unified shared memory: kernels use unmapped data at its host address, and only a
    /// map with `close` creates a device copy.
    pub fn share_host_memory(&self) {
        if !self.shares_host_memory.swap(true, Relaxed) {
            self.device.expect_host_memory();
        }
    }

    pub(super) fn shares_host_memory(&self) -> bool {
        self.shares_host_memory.load(Relaxed)
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, Table<'d>> {
        #[cfg(test)]
        crate::schedules::switch();
        self.table.lock()
    }

    pub(super) fn recycle(&self, work: Box<ConstructState<'d>>) {
        self.idle.put(work);
    }

    /// Whether no construct is in progress.
    pub fn is_idle(&self) -> bool {
        self.in_progress() == 0
    }

    #[inline]
    pub(super) fn in_progress(&self) -> usize {
        let idle = self.idle.count();
        self.made.load(Relaxed).saturating_sub(idle)
    }

    #[cold]
    fn make_work(&self) -> Result<Box<ConstructState<'d>>> {
        self.made.fetch_add(1, Relaxed);
        let work = ConstructState::new(self.device)
            .and_then(|work| self.device.services().heap.boxed(work));
        work.inspect_err(|_| _ = self.made.fetch_sub(1, Relaxed))
    }

    /// Starts a construct at the source location `site`.
    #[inline]
    pub fn begin(&self, construct: Construct, site: Text) -> Result<Region<'_, 'd>> {
        let mut work = match self.idle.take() {
            Some(work) => work,
            None => self.make_work()?,
        };
        work.start(construct, site);
        Ok(Region { environment: self, work: ManuallyDrop::new(work) })
    }

    /// Runs `work` with a queue, and waits for what it queued.
    ///
    /// Deferred writes are not sent first, so `work` must not touch a mapping whose device address
    /// has not been handed out yet, as [`expose`](Self::expose) does.
    pub fn with_queue<T>(&self, work: impl FnOnce(&mut Queue<'d>) -> Result<T>) -> Result<T> {
        self.with_work(|state| {
            let value = work(&mut state.queue)?;
            state.wait(self)?;
            self.device().notify(|| Activity::Returned { queue: state.queue.id() });
            Ok(value)
        })
    }

    fn with_work<T>(&self, work: impl FnOnce(&mut ConstructState<'d>) -> Result<T>) -> Result<T> {
        let mut region = self.begin(Construct::Update, Text::NONE)?;
        let value = work(&mut region.work)?;
        region.work.queue.wait()?;
        region.work.is_complete = true;
        Ok(value)
    }

    /// Whether the byte at `host` is mapped.
    pub fn is_present(&self, host: usize) -> bool {
        self.lock().containing(host..host.saturating_add(1)).is_some()
    }

    /// The device address of the `declare target` global whose host copy is at `host`.
    pub(crate) fn global_at(&self, host: usize) -> Option<usize> {
        let table = self.lock();
        let mapping = table[table.containing(host..host.saturating_add(1))?].mapping;
        (mapping.backing == Backing::Global).then(|| mapping.translate(host).address)
    }

    /// The device address of `host`, for handing to the program. Pending uploads to its mapping
    /// have completed when this returns.
    pub fn expose(&self, host: usize) -> Result<Option<usize>> {
        self.with_work(|work| {
            let mut table = self.lock();
            let Some(id) = table.containing(host..host.saturating_add(1)) else { return Ok(None) };
            let address = table[id].mapping.translate(host).address;
            work.uses.begin(&mut table);
            work.uses.take(&mut table, id, None)?;
            table.mark_exposed(id);
            table.advance_epoch();
            work.adopt_deferred(&mut table)?;
            work.copy_wait_and_release(self, table).map(|()| Some(address))
        })
    }

    /// The mappings in order of host address. The table is locked only during each `next` call.
    pub fn mappings(&self) -> impl Iterator<Item = Mapping> {
        iter::successors(self.lock().first_from(0), |last| self.lock().first_from(last.end()))
    }

    /// Clears the mappings' names and source locations that point into a library being unloaded.
    pub(crate) fn forget_texts_in(&self, library: &Range<usize>) {
        self.lock().forget_texts_in(library);
    }

    /// Maps `host` to device memory that is not ours, until [`disassociate`](Self::disassociate).
    /// Doing the same again changes nothing.
    ///
    /// # Safety
    ///
    /// `address` must point to `host.bytes` of device memory that stays allocated until then.
    pub unsafe fn associate(&self, host: Variable, address: usize, backing: Backing) -> Result<()> {
        let end = host.begin.checked_add(host.bytes).filter(|_| host.bytes > 0);
        let (mut table, new) = (self.lock(), Mapping::permanent(host, address, backing));
        match table.find(host.begin..end.ok_or(Error::BadRange(host))?) {
            Lookup::Absent => {
                table.insert(new)?;
                drop(table);
                if backing == Backing::Associated {
                    self.device.notify(|| Activity::Associated { host, address });
                }
                Ok(())
            }
            Lookup::Inside(id) | Lookup::Overlaps(id) => {
                let old = table[id].mapping;
                let is_same = (old.host.begin, old.end(), old.place.address)
                    == (host.begin, new.end(), address);
                is_same.then_some(()).ok_or(Error::Overlap {
                    item: host,
                    mapped: old.host,
                    mapped_at: old.site,
                    must_be_present: false,
                })
            }
        }
    }

    /// Removes the mapping that starts at `host`, if it has this `backing` and no `ompx_hold`
    /// reference.
    pub fn disassociate(&self, host: usize, backing: Backing) -> Result<()> {
        let mut table = self.lock();
        let found = table.containing(host..host.saturating_add(1));
        let id = found
            .filter(|&id| table[id].mapping.host.begin == host)
            .ok_or(Error::NotAssociated(host))?;
        if table[id].mapping.counts.hold > 0 {
            return Err(Error::Held(host));
        }
        if table[id].mapping.backing != backing {
            return Err(Error::NotAssociated(host));
        }
        table[id].mapping.counts = Counts::default();
        let Mapping { host, place, .. } = table[id].mapping;
        table.remove_if_unused(id);
        drop(table);
        if backing == Backing::Associated {
            self.device.notify(|| Activity::Disassociated { host, address: place.address });
        }
        Ok(())
    }
}
