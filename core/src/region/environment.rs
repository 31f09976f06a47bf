//! One device's data environment: its mappings, and the constructs that work on them.

use core::iter;
use core::ops::Range;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use super::backlog::Backlog;
use super::state::ConstructState;
use super::{Region, Table};
use crate::base::DeviceRange;
use crate::base::sync::{Mutex, MutexGuard};
use crate::device::activity::Activity;
use crate::device::{Batch, Device, SERVES_OPENMP};
use crate::mapping::{Backing, Construct, Counts, Lookup, Mapping};
use crate::queue::{Queue, QueuePool};
use crate::{Error, Result, Text, Variable};

/// The mappings of one device. Any number of threads may use it at once.
pub struct DataEnvironment<'d> {
    device: &'d Device,
    table: Mutex<Table<'d>>,
    states: QueuePool<ConstructState<'d>>,
    /// `None` unless constructs may run ahead of the device.
    backlog: Option<Backlog<'d>>,
    shares_host_memory: AtomicBool,
}

impl<'d> DataEnvironment<'d> {
    /// An environment with nothing mapped.
    pub fn new(device: &'d Device) -> Result<Self> {
        let (heap, capacities) = (device.services().heap, device.services().capacities);
        let table = Mutex::new(Table::new(heap, capacities.mappings, Batch::for_uploads(device)?)?);
        let states = QueuePool::new(heap, capacities.constructs)?;
        let backlog = Backlog::open(device, &states)?;
        Ok(Self { device, table, states, backlog, shares_host_memory: AtomicBool::new(false) })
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

    #[inline(always)]
    pub(super) fn backlog(&self) -> Option<&Backlog<'d>> {
        if SERVES_OPENMP { self.backlog.as_ref() } else { None }
    }

    /// Whether no construct is in progress.
    pub fn is_idle(&self) -> bool {
        self.in_progress() == 0
    }

    #[inline]
    pub(super) fn in_progress(&self) -> usize {
        self.states.in_use().saturating_sub(self.backlog().map_or(0, Backlog::idle_leaders))
    }

    /// Starts a construct at the source location `site`.
    #[inline(always)]
    pub fn begin(&self, construct: Construct, site: Text) -> Result<Region<'_, 'd>> {
        let make = || self.states.add(|| ConstructState::new(self.device));
        let leader = self.backlog().and_then(|backlog| backlog.lend_leader(&self.states));
        let idle = if leader.is_some() { leader } else { self.states.take() };
        let mut state = idle.map_or_else(make, Ok)?;
        state.start(construct, site);
        let region = Region::new(self, state);
        match self.backlog() {
            Some(backlog) if !region.state.is_leader => {
                backlog.publish(&self.states).map(|()| region)
            }
            _ => Ok(region),
        }
    }

    /// The region that was [parked](Region::park) with this index.
    pub fn resume(&self, index: usize) -> Option<Region<'_, 'd>> {
        let mut state = self.states.resume(index).filter(|state| state.is_parked)?;
        state.is_parked = false;
        let is_leader = state.is_leader;
        state.set_kept(is_leader);
        self.device.notify(|| Activity::Resumed { queue: state.queue.id() });
        Some(Region::new(self, state))
    }

    /// Whether constructs may return before their work has ended.
    pub fn runs_ahead(&self) -> bool {
        self.backlog().is_some()
    }

    /// Waits for the work that constructs have left behind: the backlog, or the deferred writes.
    #[inline]
    pub fn settle(&self) -> Result<()> {
        let is_pending = match self.backlog() {
            Some(backlog) => backlog.end().is_some(),
            None => {
                let table = self.lock();
                table.deferred.has_unsent() || table.deferred_upload.is_some_and(|it| !it.is_done())
            }
        };
        if is_pending { self.with_state(|state| state.wait(self)) } else { Ok(()) }
    }

    /// Runs `work` with a queue, after all that earlier constructs queued, and waits for it.
    pub fn with_queue<T>(&self, work: impl FnOnce(&mut Queue<'d>) -> Result<T>) -> Result<T> {
        self.with_state(|state| {
            self.device().notify(|| Activity::Called { queue: state.queue.id() });
            let value = work(&mut state.queue)?;
            state.wait(self)?;
            self.device().notify(|| Activity::Returned { queue: state.queue.id() });
            Ok(value)
        })
    }

    fn with_state<T>(&self, work: impl FnOnce(&mut ConstructState<'d>) -> Result<T>) -> Result<T> {
        let mut region = self.begin(Construct::Update, Text::NONE)?;
        let mut table = self.lock();
        let has_deferred = table.deferred.has_unsent();
        region.state.adopt_deferred(&mut table)?;
        region.state.submit_plan(self, table)?;
        if has_deferred {
            region.state.queue.publish()?;
        }
        let value = work(&mut region.state)?;
        region.state.queue.wait()?;
        region.state.is_complete = true;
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
        (mapping.backing == Backing::Global).then(|| mapping.translate(host))
    }

    /// The device address of `host`, for handing to the program. Pending uploads to its mapping
    /// have completed when this returns.
    pub fn expose(&self, host: usize) -> Result<Option<usize>> {
        self.with_state(|state| {
            let mut table = self.lock();
            let Some(id) = table.containing(host..host.saturating_add(1)) else { return Ok(None) };
            let address = table[id].mapping.translate(host);
            state.uses.begin(&mut table);
            state.uses.find_or_add(&mut table, id, None)?;
            table.mark_exposed(id);
            table.mark_all_seen();
            state.adopt_deferred(&mut table)?;
            state.copy_wait_and_release(self, table).map(|()| Some(address))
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
    pub fn associate(&self, host: Variable, copy: DeviceRange, backing: Backing) -> Result<()> {
        let address = copy.address();
        let end = host.begin.checked_add(host.bytes).filter(|_| host.bytes > 0);
        let (mut table, new) = (self.lock(), Mapping::permanent(host, copy, backing));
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
                let is_same = (old.host.begin, old.end(), old.copy.address())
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
        let Mapping { host, copy, .. } = table[id].mapping;
        table.remove_if_unused(id);
        drop(table);
        if backing == Backing::Associated {
            self.device.notify(|| Activity::Disassociated { host, address: copy.address() });
        }
        Ok(())
    }
}
