//! The start of a construct: what is copied to the device, what is attached, and when.

use super::plan::{Pass, Patch, PlannedCopy};
use super::state::ConstructState;
use super::{DataEnvironment, Pace, Table};
use crate::Result;
use crate::base::sync::MutexGuard;
use crate::device::activity::Activity;
use crate::kernel::{Calls, Kernel};
use crate::mapping::{Attachment, Backing, MapType, Slot, WORD};
use crate::pool::Block;

impl<'d> ConstructState<'d> {
    /// Maps the items of a `target`, and queues their uploads.
    pub(super) fn enter_target(
        &mut self,
        environment: &DataEnvironment<'d>,
        kernel: &Kernel,
        pace: Pace,
    ) -> Result<()> {
        if self.is_leader && !kernel.has_launched() {
            // The kernel may wait for another construct, which must then find no backlog to follow.
            self.queue.wait()?;
        }
        let mut table = self.claim(environment)?;
        table.mark_all_seen();
        let may_be_followed = self.set_upload_fences(&mut table)?;
        self.submit_plan(environment, table)?;
        self.notify_unmapped();
        self.may_run_ahead = self.is_leader && self.is_unobservable(environment, kernel);
        let has_other_constructs =
            || pace == Pace::Nowait || self.queue.device().has_other_callers();
        if may_be_followed && !self.may_run_ahead && has_other_constructs() {
            self.queue.expect_followers();
        }
        Ok(())
    }

    /// Whether nothing but a later construct or routine can tell when `kernel` runs. One that has
    /// never run may be waiting for something that the host is yet to do.
    fn is_unobservable(&self, environment: &DataEnvironment<'d>, kernel: &Kernel) -> bool {
        let device = environment.device();
        kernel.has_launched()
            && kernel.calls() == Calls::default()
            && !self.slots.iter().any(|slot| self.expects_copy_back(slot))
            && !(device.has_shared_memory() || environment.shares_host_memory())
            && !device.has_other_cuda_users()
    }

    /// Maps the items of a data construct.
    pub(super) fn enter_data(&mut self, environment: &DataEnvironment<'d>) -> Result<()> {
        self.queue.prepare_uploads()?;
        let mut table = self.claim(environment)?;
        let returned =
            self.slots.iter().filter(|slot| slot.item.kind.contains(MapType::RETURN_PARAM));
        if returned.clone().next().is_some() {
            for mapping_use in returned.filter_map(|slot| slot.mapping_use) {
                table.mark_exposed(self.uses.list[mapping_use].id);
            }
            table.mark_all_seen();
            self.may_run_ahead = false;
        } else if self.defer(environment, &mut table, false)? {
            return self.keep(table);
        }
        self.set_upload_fences(&mut table)?;
        self.submit_plan(environment, table)?;
        self.wait(environment)?;
        self.keep(environment.lock())
    }

    /// Ends an `enter data` construct, leaving its references in place.
    fn keep(&mut self, table: MutexGuard<'_, Table<'d>>) -> Result<()> {
        self.uses.keep_references();
        self.release_uses(table).inspect(|()| self.notify_unmapped())
    }

    #[inline]
    fn notify_unmapped(&self) {
        let device = self.queue.device();
        if device.has_listener() {
            let counted = self.slots.iter().filter(|slot| slot.item.kind.is_counted());
            for slot in counted.filter(|slot| slot.mapping_use.is_none()) {
                device.notify(|| Activity::Unmapped(slot.item.variable()));
            }
        }
    }

    /// Turns the planned uploads into deferred writes (see `Table::deferred`), if the program
    /// cannot observe the delay. Returns `true` if there is nothing left to send or wait for.
    ///
    /// `is_private` says that nothing but oxload can use the device.
    pub(super) fn defer(
        &mut self,
        environment: &DataEnvironment<'d>,
        table: &mut Table<'d>,
        is_private: bool,
    ) -> Result<bool> {
        if environment.runs_ahead() || environment.device().services().checker.is_completed() {
            return Ok(false);
        }
        let written = self.uses.list.iter().filter(|it| it.is_written).map(|it| it.id);
        if !written.clone().all(|id| table.is_unseen(id)) {
            // The write may store the device address of an unseen mapping where it can be read.
            table.mark_all_seen();
            // With no kernel running, only a later construct or routine can read such a mapping.
            let is_hidden =
                |id| !table.is_exposed(id) && table[id].mapping.backing != Backing::Associated;
            if !(is_private && environment.in_progress() == 1 && written.clone().all(is_hidden)) {
                return Ok(false);
            }
        }
        self.uses.add_prerequisite(&mut table.deferred_upload)?;
        if self.uses.has_prerequisites() || self.plan.has_downloads() {
            return Ok(false);
        }
        if !self.plan.has_writes() {
            return Ok(true);
        }
        if !self.plan.fits(&mut self.queue, &table.deferred) {
            return Ok(false);
        }
        // Borrow the table's staging buffer: the table is locked, so none can be allocated here.
        if table.deferred.has_buffer() {
            self.queue.swap_uploads(&mut table.deferred);
        }
        let captured = self.plan.go_through(&mut self.queue, Pass::Queue, drop);
        self.is_deferred = true;
        self.queue.swap_uploads(&mut table.deferred);
        captured.map(|()| true)
    }

    /// Sets this queue's fence on the mappings that the plan writes, so that later users wait for
    /// it, and takes over the deferred writes. Returns whether there was any of either.
    fn set_upload_fences(&mut self, table: &mut Table<'d>) -> Result<bool> {
        // A merged upload may overwrite any new mapping, even one that has no `to`.
        let (has_writes, mut has_any) = (self.plan.has_writes(), table.deferred.has_unsent());
        for mapping_use in self
            .uses
            .list
            .iter()
            .filter(|mapping_use| mapping_use.is_written || has_writes && mapping_use.is_new())
        {
            (table[mapping_use.id].upload, has_any) = (Some(self.queue.fence()), true);
        }
        self.adopt_deferred(table).map(|()| has_any)
    }

    pub(super) fn plan_writes(
        &mut self,
        table: &mut Table<'d>,
        shares_host_memory: bool,
    ) -> Result<()> {
        for (index, slot) in self.slots.iter().enumerate() {
            let kind = slot.item.kind;
            if kind.contains(MapType::TO)
                && kind.is_counted()
                && let Some(mapping_use) =
                    slot.mapping_use.map(|mapping_use| &mut self.uses.list[mapping_use])
                && (mapping_use.is_new()
                    || kind.contains(MapType::ALWAYS)
                    || mapping_use.is_copied_again(slot, index, mapping_use.mapping.counts)
                        && table.attachments_in(mapping_use.id, slot.range()).next().is_none())
            {
                self.plan.upload(table, slot, mapping_use)?;
            }
        }
        for index in 0..self.slots.len() {
            let slot = &self.slots[index];
            if let Some(block) = slot.private {
                self.plan_private(index, block)?;
            } else if let Some(pointer) = slot.pointer_use {
                self.plan_attachment(table, index, pointer, shares_host_memory)?;
            } else if slot.item.kind.contains(MapType::LITERAL | MapType::PTR_AND_OBJ) {
                self.plan_capture(table, index)?;
            }
        }
        Ok(())
    }

    /// The value that the pointer at an indirect item's base has on the device.
    fn attached_value(&self, slot: &Slot) -> usize {
        let pointee = slot.mapping_use.map(|mapping_use| &self.uses.list[mapping_use].mapping);
        pointee.map_or(slot.host_base, |mapping| mapping.translate(slot.host_base))
    }

    fn plan_private(&mut self, index: usize, block: Block) -> Result<()> {
        let (slot, to) = (&self.slots[index], block.range());
        let (item, is_pointer) = (slot.item, slot.item.kind.contains(MapType::ATTACH));
        if is_pointer {
            let value = self.attached_value(slot);
            self.plan.patch(Patch { host: item.base, name: item.name, to, value })?;
        } else if !item.kind.contains(MapType::TO) {
            return Ok(());
        }
        let host = if is_pointer { slot.pointer.part(0, item.bytes) } else { slot.memory };
        let allocated_from = Some(to.address() - block.padding());
        self.plan.upload_plain(PlannedCopy::new(host, item.name, to, allocated_from))
    }

    fn plan_attachment(
        &mut self,
        table: &mut Table<'d>,
        index: usize,
        pointer: usize,
        shares_host_memory: bool,
    ) -> Result<()> {
        let slot = &self.slots[index];
        let (item, bytes) = (slot.item, slot.pointer.bytes());
        // Make a zero-length section of unmapped data start at null, which a kernel can test for.
        let value = match slot.mapping_use {
            None if !shares_host_memory => slot.host_base.wrapping_sub(item.begin),
            _ => self.attached_value(slot),
        };
        let is_pointee_new =
            slot.mapping_use.map(|mapping_use| self.uses.list[mapping_use].is_new());
        let pointer = &mut self.uses.list[pointer];
        let is_always = item.kind.contains(MapType::ALWAYS);
        let must_attach =
            is_pointee_new.is_some_and(|is_new| is_new || pointer.is_new() || is_always);
        let is_allowed = must_attach
            || is_pointee_new.is_some() && self.queue.device().services().settings.attaches_always;
        if item.kind.contains(MapType::ATTACH) && !is_allowed {
            return Ok(());
        }
        let has_changed = table.attach(pointer.id, item.base, Attachment { value, bytes })?;
        if !has_changed && !must_attach {
            return Ok(());
        }
        pointer.is_written = true;
        let to = pointer.mapping.copy_of(slot.pointer);
        if bytes > WORD {
            self.plan.upload_plain(PlannedCopy::new(
                slot.pointer,
                item.name,
                to,
                pointer.allocated_from,
            ))?;
        }
        self.plan.patch(Patch { host: item.base, name: pointer.mapping.host.name, to, value })
    }

    /// Patches a lambda's by-reference capture to point to the device copy. `item.base` is the
    /// field in the closure, and `item.begin` the captured variable.
    fn plan_capture(&mut self, table: &Table<'d>, index: usize) -> Result<()> {
        let item = self.slots[index].item;
        let Some(captured) = table.pointed_to(item.begin) else { return Ok(()) };
        let is_lambda = |slot: &&Slot| {
            !slot.item.kind.contains(MapType::LITERAL) && slot.range().contains(&item.base)
        };
        let Some(lambda) = self.slots[..index].iter().rfind(is_lambda) else { return Ok(()) };
        let field = lambda.memory.within(item.base..item.base + WORD);
        let to = match (lambda.private, lambda.mapping_use) {
            (Some(block), _) => block.range().part(item.base - lambda.item.begin, WORD),
            (None, Some(mapping_use)) => {
                self.uses.list[mapping_use].is_written = true;
                self.uses.list[mapping_use].mapping.copy_of(field)
            }
            (None, None) => return Ok(()),
        };
        let value = table[captured].mapping.translate(item.begin);
        self.plan.patch(Patch { host: item.base, name: item.name, to, value })
    }
}
