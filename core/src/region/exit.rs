//! The end of a construct: dropping references, and copying back what that removes.

use super::plan::{Plan, PlannedCopy};
use super::state::ConstructState;
use super::uses::MappingUse;
use super::{DataEnvironment, Table};
use crate::device::activity::{Change, Counting};
use crate::mapping::{MapType, Slot};
use crate::{Error, Result};

impl<'d> ConstructState<'d> {
    /// Whether `slot` is copied back at the end of a `target`, if no other construct interferes.
    #[inline]
    pub(super) fn expects_copy_back(&self, slot: &Slot) -> bool {
        let is_due = |index: usize| {
            self.uses.list[index].is_new() || slot.item.kind.contains(MapType::ALWAYS)
        };
        slot.is_copied_back() && slot.mapping_use.is_some_and(is_due)
    }

    /// Speculatively queues, after the kernel, the small downloads that will be needed unless
    /// another construct uses the same mappings meanwhile. They go only to the staging buffer, so a
    /// wrong guess is discarded, and a right one saves a second wait.
    pub(super) fn read_ahead(&mut self) -> Result<()> {
        for index in 0..self.slots.len() {
            let slot = &self.slots[index];
            if let Some(mapping_use) =
                slot.mapping_use.filter(|_| !slot.is_component && self.expects_copy_back(slot))
            {
                let PlannedCopy { host, device, .. } =
                    PlannedCopy::of(slot, &self.uses.list[mapping_use]);
                self.slots[index].is_read_ahead = self.queue.read_ahead(host, device)?;
            }
        }
        Ok(())
    }

    /// Readies the untouched pages that large downloads are expected to write.
    fn prefault(&mut self) {
        for slot in self.slots.iter().filter(|slot| !slot.is_read_ahead && slot.is_copied_back()) {
            let device = self.queue.device();
            if self.expects_copy_back(slot)
                && device.is_worth_prefaulting(slot.memory)
                && self.queue.readable(slot.memory, true).is_some()
            {
                device.prefault(slot.memory);
            }
        }
    }

    /// Waits for the kernel, and then unmaps. References are dropped only after the wait, so the
    /// construct that downloads a mapping sees the results of every kernel that used it. If it runs
    /// ahead, that construct follows the backlog instead.
    pub(super) fn exit_target(&mut self, environment: &DataEnvironment<'d>) -> Result<()> {
        if !self.run_ahead(environment)? {
            self.may_run_ahead = false;
            self.prefault();
            self.queue.wait_keeping_staged()?;
        }
        self.plan.clear();

        let (mut table, mut is_guess_right) = (environment.lock(), true);
        for mapping_use in self.uses.list.iter_mut() {
            let entry = &table[mapping_use.id];
            (mapping_use.last_upload, mapping_use.last_download) = (None, None);
            mapping_use.is_deleted = entry.is_leaving();
            is_guess_right &= !(mapping_use.is_deleted || mapping_use.is_new() && entry.is_shared);
        }
        self.uses.drop_references(&mut table);
        if !is_guess_right {
            self.queue.discard();
            self.slots.iter_mut().for_each(|slot| slot.is_read_ahead = false);
        }
        if !self.plan_copies_back(&mut table)? {
            return self.release_uses(table);
        }
        if self.plan.is_small_and_all_staged() && !self.queue.device().has_listener() {
            // Copy with the table locked: that is faster than unlocking and locking it again.
            self.queue.copy_from_staging();
            return self.release_uses(table);
        }
        self.copy_wait_and_release(environment, table)
    }

    pub(super) fn exit_data(&mut self, environment: &DataEnvironment<'d>) -> Result<()> {
        let mut table = environment.lock();
        self.find_exit_mappings(&mut table, environment.shares_host_memory())?;
        self.uses.drop_references(&mut table);
        let has_copies = self.plan_copies_back(&mut table)?;
        // A deferred write must not land in memory that has been freed.
        let has_deferred = table.deferred.has_unsent();
        self.adopt_deferred(&mut table)?;
        if has_copies || has_deferred || self.uses.has_prerequisites() {
            self.copy_wait_and_release(environment, table)
        } else {
            self.release_uses(table)
        }
    }

    /// Finds the mapping of each `exit data` item, and records the references to drop.
    fn find_exit_mappings(
        &mut self,
        table: &mut Table<'d>,
        shares_host_memory: bool,
    ) -> Result<()> {
        self.uses.begin(table);
        let slots = self.slots.iter_mut().enumerate();
        for (index, slot) in slots.filter(|(_, slot)| slot.item.kind.is_counted()) {
            let kind = slot.item.kind;
            match table.present(table.look_up(slot)) {
                Some(id) => {
                    let known = self.uses.list.len();
                    let mapping_use =
                        *slot.mapping_use.insert(self.uses.find_or_add(table, id, None)?);
                    if kind.contains(MapType::DELETE) {
                        self.uses.list[mapping_use].add_drop(index, kind.reference(), u32::MAX);
                    } else if let Some(reference) = slot.reference(mapping_use == known) {
                        self.uses.list[mapping_use].add_drop(index, reference, 1);
                    }
                }
                None if kind.contains(MapType::PRESENT) && !shares_host_memory => {
                    return Err(Error::NotPresent { item: slot.item.variable(), motion: false });
                }
                None => {}
            }
        }
        Ok(())
    }

    /// Returns whether anything is to be copied back.
    fn plan_copies_back(&mut self, table: &mut Table<'d>) -> Result<bool> {
        let mut has_copies = false;
        for (index, slot) in self.slots.iter().enumerate() {
            let kind = slot.item.kind;
            let Some(mapping_use) = slot.mapping_use.filter(|_| kind.is_counted()) else {
                continue;
            };
            let entry = &table[self.uses.list[mapping_use].id];
            if self.queue.device().reports(Change::Found) {
                let counting =
                    if kind.shares_reference() { Counting::Unchanged } else { Counting::Dropped };
                self.uses.note(Change::Found, counting, &entry.mapping, &slot.item);
            }
            if !slot.is_copied_back() || self.uses.list[mapping_use].is_deleted {
                continue;
            }
            let (mapping_use, counts) = (&mut self.uses.list[mapping_use], entry.mapping.counts);
            if entry.is_leaving() || kind.contains(MapType::ALWAYS) {
                self.plan.download(table, slot, mapping_use)?;
            } else if counts.hold == 0 && mapping_use.is_copied_again(slot, index, counts) {
                download_around_pointers(&mut self.plan, table, slot, mapping_use)?;
            } else {
                continue;
            }
            mapping_use.begin_download(table);
            has_copies = true;
        }
        Ok(has_copies)
    }
}

/// Plans the download of `slot` without its attached pointers, whose host values another thread's
/// mapper may be reading.
#[cold]
fn download_around_pointers(
    plan: &mut Plan,
    table: &Table<'_>,
    slot: &Slot,
    mapping_use: &mut MappingUse,
) -> Result<()> {
    let pointers = table.attachments_in(mapping_use.id, slot.range());
    let gaps = pointers.map(|(host, attachment)| host..host + attachment.bytes);
    let mut begin = slot.item.begin;
    for gap in gaps.chain(core::iter::once(usize::MAX..usize::MAX)) {
        let memory = slot.memory.within(begin..gap.start);
        plan.download(table, &Slot { memory, ..*slot }, mapping_use)?;
        begin = gap.end;
    }
    Ok(())
}
