//! The state of one construct, which is kept for the next so that none allocates.

#![allow(unsafe_code, reason = "it reads an item's pointer, and frees device memory")]

use super::plan::Plan;
use super::preallocation::Preallocation;
use super::uses::MappingUses;
use super::{DataEnvironment, Table};
use crate::base::storage::List;
use crate::base::sync::{Backoff, MutexGuard};
use crate::device::Device;
use crate::mapping::{Construct, Item, MapType, Rows, Slot};
use crate::queue::{CopyLabel, Queue};
use crate::{Error, Result, Text};

pub(super) struct ConstructState<'d> {
    pub(super) construct: Construct,
    pub(super) site: Text,
    pub(super) queue: Queue<'d>,
    pub(super) slots: List<Slot>,
    pub(super) uses: MappingUses<'d>,
    pub(super) preallocation: Preallocation,
    pub(super) plan: Plan,
    pub(super) is_complete: bool,
    /// Since when the kernel has been polled.
    pub(super) waiting: Option<Backoff>,
    /// The address of the environment, while the region is parked.
    pub(super) parked_in: usize,
}

impl<'d> ConstructState<'d> {
    pub(super) fn new(device: &'d Device) -> Result<Self> {
        let (heap, items) = (device.services().heap, device.services().capacities.items);
        Ok(Self {
            construct: Construct::Target,
            site: Text::NONE,
            slots: List::new(heap, items)?,
            uses: MappingUses::new(device, items)?,
            preallocation: Preallocation::new(heap, items)?,
            plan: Plan::new(heap, items)?,
            queue: Queue::new(device)?,
            is_complete: false,
            waiting: None,
            parked_in: 0,
        })
    }

    pub(super) fn start(&mut self, construct: Construct, site: Text) {
        (self.construct, self.site, self.is_complete) = (construct, site, false);
        self.queue.label = CopyLabel { name: Text::NONE, site };
        self.waiting = None;
        self.slots.clear();
        self.plan.clear();
    }

    /// # Safety
    ///
    /// As for [`Region::push`](super::Region::push).
    #[inline]
    pub(super) unsafe fn push(
        &mut self,
        item: Item,
        rows: Rows,
        is_component: bool,
    ) -> Result<usize> {
        let is_literal = item.kind.contains(MapType::LITERAL);
        let extent = rows.extent(item.bytes).filter(|&bytes| isize::try_from(bytes).is_ok());
        let end = match extent.and_then(|bytes| item.begin.checked_add(bytes)) {
            Some(end) => end,
            None if is_literal => item.begin,
            None => return Err(Error::BadRange(item.variable())),
        };
        let is_entering = matches!(self.construct, Construct::Target | Construct::Enter);
        let is_read_now = is_entering && !item.kind.only_attaches();
        // SAFETY: an indirect item's base is a pointer that stays valid until the construct ends.
        let host_base = if is_read_now { unsafe { item.host_base() } } else { item.base };
        self.slots.push(Slot {
            item,
            declared_bytes: item.bytes,
            is_component,
            host_base,
            device_base: None,
            rows,
            end,
            mapping_use: None,
            pointer_use: None,
            private: None,
            is_read_ahead: false,
        })
    }

    /// Reads the pointer that item `index` attaches, which is mapped. One that is not may be a local
    /// variable that has changed or gone since its `nowait` construct was reached.
    pub(super) fn read_attached_pointer(&mut self, index: usize) {
        let slot = &mut self.slots[index];
        // SAFETY: a pointer that is mapped is valid host memory.
        slot.host_base = unsafe { slot.item.host_base() };
    }

    /// Takes on the deferred writes, which must reach the device before anything else happens.
    pub(super) fn adopt_deferred(&mut self, table: &mut Table<'d>) -> Result<()> {
        self.uses.wait_for(&mut table.deferred_upload)?;
        if table.deferred.has_unsent() {
            self.queue.swap_uploads(&mut table.deferred);
            table.deferred_upload = Some(self.queue.fence());
        }
        Ok(())
    }

    /// Releases the table, and queues the plan behind the uploads that it depends on.
    pub(super) fn submit_plan(&mut self, table: MutexGuard<'_, Table<'d>>) -> Result<()> {
        drop(table);
        self.uses.follow(&mut self.queue)?;
        // SAFETY: the host side is valid until the construct ends, and the uses keep the device's.
        unsafe { self.plan.enqueue_copies(&mut self.queue, |upload| self.uses.notify(upload)) }
    }

    /// Asks for a signal, unless its call would hold up other threads.
    #[inline]
    pub(super) fn signal_end(&mut self, environment: &DataEnvironment<'d>) -> Result<()> {
        if environment.in_progress() > 1 { Ok(()) } else { self.queue.signal_end() }
    }

    pub(super) fn wait(&mut self, environment: &DataEnvironment<'d>) -> Result<()> {
        self.signal_end(environment)?;
        self.queue.wait()
    }

    /// Queues the plan's copies, waits for them, and releases the mappings.
    pub(super) fn copy_wait_and_release(
        &mut self,
        environment: &DataEnvironment<'d>,
        table: MutexGuard<'_, Table<'d>>,
    ) -> Result<()> {
        self.submit_plan(table)?;
        self.wait(environment)?;
        // SAFETY: the items' host memory is valid until the construct ends.
        unsafe { self.plan.restore_host_pointers() };
        self.release_uses(environment.lock())
    }

    /// Gives back every use, releases the table, and frees what nothing uses any more. The device
    /// must have done with all of it.
    pub(super) fn release_uses(&mut self, mut table: MutexGuard<'_, Table<'d>>) -> Result<()> {
        self.uses.release(&mut table);
        drop(table);
        self.uses.notify(None);
        self.free_memory()
    }

    /// As [`release_uses`](Self::release_uses), for a pass that will be made again: no listener hears of it.
    pub(super) fn undo(&mut self, mut table: MutexGuard<'_, Table<'d>>) -> Result<()> {
        self.uses.release(&mut table);
        drop(table);
        self.uses.forget_activities();
        if !core::mem::take(&mut self.preallocation.is_dry_run) {
            return self.free_memory();
        }
        self.slots.iter_mut().for_each(|slot| slot.private = None);
        self.uses.clear();
        Ok(())
    }

    #[inline]
    pub(super) fn free_memory(&mut self) -> Result<()> {
        let device = self.queue.device();
        let privates = self.slots.iter_mut().filter_map(|slot| slot.private.take());
        let never_exposed =
            privates.chain(self.preallocation.leftovers()).map(|block| (block, false));
        let mut result = Ok(());
        for (block, is_exposed) in self.uses.unmapped_blocks().chain(never_exposed) {
            // SAFETY: the block came from this pool, and no mapping or construct has it now.
            let released = unsafe {
                if is_exposed { device.release_exposed(block) } else { device.release(block) }
            };
            if let Err(error) = released {
                result = result.and(Err(error));
            }
        }
        self.uses.clear();
        result
    }

    #[cold]
    pub(super) fn abandon(&mut self, environment: &DataEnvironment<'d>) {
        _ = self.uses.follow(&mut self.queue);
        self.queue.abandon();
        _ = self.release_uses(environment.lock());
    }
}

impl Item {
    /// Its base, with a pointer's indirection resolved.
    ///
    /// # Safety
    ///
    /// The base of an indirect item must be null or the address of a pointer.
    #[inline]
    pub(super) unsafe fn host_base(&self) -> usize {
        if self.kind.is_indirect() && self.base != 0 {
            // SAFETY: the base is not null, so it is the address of a pointer.
            unsafe { (self.base as *const usize).read_unaligned() }
        } else {
            self.base
        }
    }
}
