//! The state of one construct, which is kept for the next so that none allocates.

#![allow(unsafe_code, reason = "it frees device memory")]

use super::plan::{Pass, Plan};
use super::preallocation::Preallocation;
use super::uses::MappingUses;
use super::{DataEnvironment, Table};
use crate::base::storage::List;
use crate::base::sync::{Backoff, MutexGuard};
use crate::device::Device;
use crate::mapping::{Construct, Slot};
use crate::queue::{CopyLabel, Queue};
use crate::{Result, Text};

pub(super) struct ConstructState<'d> {
    pub(super) construct: Construct,
    pub(super) site: Text,
    pub(super) is_nowait: bool,
    pub(super) queue: Queue<'d>,
    pub(super) slots: List<Slot>,
    pub(super) uses: MappingUses<'d>,
    pub(super) preallocation: Preallocation,
    pub(super) plan: Plan,
    pub(super) is_complete: bool,
    /// Since when the kernel has been polled.
    pub(super) waiting: Option<Backoff>,
    pub(super) is_parked: bool,
    /// Whether its queue is the one that carries the backlog (see [`super::backlog`]).
    pub(super) is_leader: bool,
    /// Whether the construct hands nothing back, and nothing else can see its work.
    pub(super) may_run_ahead: bool,
    /// Whether the plan became deferred writes, of which a listener has yet to hear.
    pub(super) is_deferred: bool,
}

impl<'d> ConstructState<'d> {
    pub(super) fn new(device: &'d Device) -> Result<Self> {
        let (heap, items) = (device.services().heap, device.services().capacities.items);
        Ok(Self {
            construct: Construct::Target,
            site: Text::NONE,
            is_nowait: false,
            slots: List::new(heap, items)?,
            uses: MappingUses::new(device, items)?,
            preallocation: Preallocation::new(heap, items)?,
            plan: Plan::new(heap, items)?,
            queue: Queue::new(device)?,
            is_complete: false,
            waiting: None,
            is_parked: false,
            is_leader: false,
            may_run_ahead: false,
            is_deferred: false,
        })
    }

    pub(super) fn start(&mut self, construct: Construct, site: Text) {
        (self.construct, self.site, self.is_complete) = (construct, site, false);
        self.queue.label = CopyLabel { site, ..CopyLabel::default() };
        (self.may_run_ahead, self.is_deferred) = (false, false);
        (self.waiting, self.is_nowait) = (None, false);
        self.slots.clear();
        self.plan.clear();
    }

    /// Takes on the deferred writes, which must reach the device before anything else happens.
    pub(super) fn adopt_deferred(&mut self, table: &mut Table<'d>) -> Result<()> {
        self.uses.add_prerequisite(&mut table.deferred_upload)?;
        if table.deferred.has_unsent() {
            self.queue.swap_uploads(&mut table.deferred);
            table.deferred_upload = Some(self.queue.fence());
        }
        Ok(())
    }

    /// Releases the table, and queues the plan behind the uploads that it depends on.
    pub(super) fn submit_plan(
        &mut self,
        environment: &DataEnvironment<'d>,
        table: MutexGuard<'_, Table<'d>>,
    ) -> Result<()> {
        drop(table);
        self.follow_backlog(environment)?;
        self.uses.follow(&mut self.queue)?;
        self.plan.go_through(&mut self.queue, Pass::Both, |upload| self.uses.notify(upload))
    }

    #[inline]
    pub(super) fn signal_end(&mut self, environment: &DataEnvironment<'d>) -> Result<()> {
        self.queue.signal_end(environment.in_progress() <= 1)
    }

    /// Waits for the work so far, unless the construct can run ahead of it.
    pub(super) fn wait(&mut self, environment: &DataEnvironment<'d>) -> Result<()> {
        if !self.plan.has_downloads() && self.run_ahead(environment)? {
            return Ok(());
        }
        self.signal_end(environment)?;
        self.queue.wait()
    }

    /// Queues the plan's copies, waits for them, and releases the mappings.
    pub(super) fn copy_wait_and_release(
        &mut self,
        environment: &DataEnvironment<'d>,
        table: MutexGuard<'_, Table<'d>>,
    ) -> Result<()> {
        self.submit_plan(environment, table)?;
        self.wait(environment)?;
        self.plan.restore_host_pointers();
        self.release_uses(environment.lock())
    }

    /// Gives back every use, releases the table, and frees what nothing uses any more. The device
    /// must have done with all of it, or that work must be in the backlog.
    pub(super) fn release_uses(&mut self, mut table: MutexGuard<'_, Table<'d>>) -> Result<()> {
        self.uses.release(&mut table);
        drop(table);
        if self.is_deferred && self.queue.device().has_listener() {
            self.plan
                .go_through(&mut self.queue, Pass::Report, |upload| self.uses.notify(upload))?;
        }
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
        self.uses.unmapped_blocks().chain(never_exposed).for_each(|(block, is_exposed)| {
            // The driver's free waits only for work that it has been given.
            let sent = if self.is_leader { self.queue.send() } else { Ok(()) };
            // SAFETY: no mapping or construct has the block now. Any work that uses it is in the
            // backlog, which its next user follows.
            let block = unsafe { block.retire() };
            let released =
                if is_exposed { device.release_exposed(block) } else { device.release(block) };
            if let (Ok(()), Err(error)) = (&result, sent.and(released)) {
                result = Err(error);
            }
        });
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
