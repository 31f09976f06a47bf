//! Finds or creates the mapping of each item of a `target` or `enter data`, and takes references.

use super::state::ConstructState;
use super::{DataEnvironment, Table};
use crate::base::storage::Id;
use crate::base::sync::{Backoff, MutexGuard};
use crate::device::activity::{Change, Counting};
use crate::mapping::{Backing, Counts, Lookup, MapType, Mapping, Reference, WORD};
use crate::pool::Block;
use crate::{Error, Result};

/// The largest struct alignment that is preserved when only some members are mapped.
const STRUCT_ALIGN: usize = 64;

/// Why a pass (one walk over the items with the table locked) has to be rolled back.
enum Obstacle {
    /// An item overlaps a mapping that another construct is unmapping and still downloading.
    Leaving,
    /// The pool has no cached block, and the driver must not be called with the table locked.
    PoolMiss,
    /// The pass was a dry run that listed the blocks to allocate once the table is unlocked.
    DryRun,
    Failure(Error),
}

impl From<Error> for Obstacle {
    fn from(error: Error) -> Self {
        Self::Failure(error)
    }
}

/// An object's alignment never exceeds its size, so small blocks can be packed more tightly.
fn alignment_for(bytes: usize) -> usize {
    bytes.min(Block::ALIGN).next_power_of_two().max(16)
}

impl<'d> ConstructState<'d> {
    /// Locks the table, maps every item and plans the uploads, atomically for other threads. A pass
    /// that meets an [`Obstacle`] is rolled back, and retried unless it failed.
    pub(super) fn claim<'e>(
        &mut self,
        environment: &'e DataEnvironment<'d>,
    ) -> Result<MutexGuard<'e, Table<'d>>> {
        let (mut backoff, mut has_trimmed) = (None, false);
        loop {
            let mut table = environment.lock();
            let Err(obstacle) = self.try_claim(&mut table, environment.shares_host_memory()) else {
                return Ok(table);
            };
            self.undo(table)?;
            let next = match obstacle {
                Obstacle::Leaving => {
                    backoff.get_or_insert_with(Backoff::start).pause();
                    self.free_memory()
                }
                Obstacle::PoolMiss => {
                    self.preallocation.is_dry_run = true;
                    continue;
                }
                Obstacle::DryRun => self.preallocation.fill(environment.device()),
                Obstacle::Failure(error) => Err(error),
            };
            match next {
                Err(Error::OutOfMemory(_)) if !has_trimmed => {
                    has_trimmed = true;
                    self.free_memory()?;
                    environment.device().trim()?;
                }
                other => other?,
            }
        }
    }

    fn try_claim(
        &mut self,
        table: &mut Table<'d>,
        shares_host_memory: bool,
    ) -> Result<(), Obstacle> {
        self.uses.begin(table);
        let mut fresh = ContiguousRun::default();
        // Ranges come first: a pointer may point into one that is listed after it.
        for index in 0..self.slots.len() {
            let slot = &mut self.slots[index];
            (slot.mapping_use, slot.pointer_use, slot.device_base) = (None, None, None);
            if slot.item.kind.is_counted() && slot.item.bytes > 0 {
                self.claim_range(table, index, &mut fresh, shares_host_memory)?;
            }
        }
        for index in 0..self.slots.len() {
            if !self.slots[index].item.kind.contains(MapType::LITERAL) {
                self.claim_pointers(table, index, shares_host_memory)?;
            }
            if self.slots[index].item.kind.contains(MapType::PRIVATE) {
                self.make_private(index, &mut fresh)?;
            }
        }
        if self.preallocation.is_dry_run {
            return Err(Obstacle::DryRun);
        }
        Ok(self.plan_writes(table, shares_host_memory)?)
    }

    fn claim_range(
        &mut self,
        table: &mut Table<'d>,
        index: usize,
        fresh: &mut ContiguousRun,
        shares_host_memory: bool,
    ) -> Result<(), Obstacle> {
        let slot = &self.slots[index];
        let (kind, item) = (slot.item.kind, slot.item.variable());
        let id = match table.look_up(slot) {
            Lookup::Inside(id) | Lookup::Overlaps(id) if table[id].is_leaving() => {
                if table[id].downloaders > 0 {
                    return Err(Obstacle::Leaving);
                }
                // It was deleted while a kernel still uses it. Waiting for that kernel could
                // deadlock: its task may need this thread in order to complete.
                table.evict(id);
                return self.claim_range(table, index, fresh, shares_host_memory);
            }
            Lookup::Inside(id) => id,
            Lookup::Overlaps(id) => {
                let Mapping { host: mapped, site: mapped_at, .. } = table[id].mapping;
                let must_be_present = kind.contains(MapType::PRESENT);
                return Err(Error::Overlap { item, mapped, mapped_at, must_be_present }.into());
            }
            Lookup::Absent if shares_host_memory && !kind.contains(MapType::CLOSE) => return Ok(()),
            Lookup::Absent if kind.contains(MapType::PRESENT) => {
                return Err(Error::NotPresent { item, motion: false }.into());
            }
            Lookup::Absent => return self.create(table, index, fresh),
        };
        Ok(self.bind_item(table, index, id, None)?)
    }

    fn create(
        &mut self,
        table: &mut Table<'d>,
        index: usize,
        fresh: &mut ContiguousRun,
    ) -> Result<(), Obstacle> {
        let slot = &self.slots[index];
        let (host, base) = (slot.item.variable(), slot.host_base);
        if host.begin == 0 && slot.item.kind.intersects(MapType::TO | MapType::FROM) {
            return Err(Error::BadRange(host).into());
        }
        // A struct that is mapped from its middle must still be aligned as a whole.
        let has_members =
            self.slots.get(index + 1).is_some_and(|next| next.item.kind.parent().is_some());
        let struct_align =
            if has_members { 1 << (base | STRUCT_ALIGN).trailing_zeros() } else { 1 };
        let skew = host.begin % struct_align;
        let align = alignment_for(host.bytes).max(if skew > 0 { struct_align } else { 1 });

        let block = self.allocate(skew + host.bytes, align)?;
        let (copy, backing) = (block.range().part(skew, host.bytes), Backing::Pooled(block));
        let mapping =
            Mapping { host, base, copy, backing, counts: Counts::default(), site: self.site };
        let counted = table.insert(mapping).and_then(|id| {
            let counted = self.bind_item(table, index, id, Some(fresh.extend(block)));
            counted.inspect_err(|_| _ = table.remove_if_unused(id))
        });
        if counted.is_err() {
            // No mapping owns the block, so store it where the construct's cleanup will free it.
            self.slots[index].private = Some(block);
        }
        Ok(counted?)
    }

    /// Binds item `index` to mapping `id`, and takes the item's reference to it.
    #[inline(always)]
    fn bind_item(
        &mut self,
        table: &mut Table<'d>,
        index: usize,
        id: Id,
        allocated_from: Option<usize>,
    ) -> Result<()> {
        let known = self.uses.list.len();
        let mapping_use = self.uses.find_or_add(table, id, allocated_from)?;
        let (slot, used) = (&mut self.slots[index], &self.uses.list[mapping_use]);
        let mapping = &mut table[id].mapping;
        // LLVM counts in item order, so a zero-length item takes no reference to a mapping that a
        // later item creates.
        let is_early = slot.item.bytes == 0 && used.is_new() && index < used.first_counted;
        let counting = match slot.reference(mapping_use == known) {
            _ if is_early => Counting::Unchanged,
            // A separate arm for the common kind, so that inlining drops the other kinds' code.
            Some(Reference::Dynamic) => {
                self.uses.add_reference(&mut mapping.counts, mapping_use, index, Reference::Dynamic)
            }
            Some(reference) => {
                self.uses.add_reference(&mut mapping.counts, mapping_use, index, reference)
            }
            None => Counting::Unchanged,
        };
        (slot.mapping_use, slot.device_base) =
            (Some(mapping_use), Some(mapping.translate(slot.host_base)));
        let change = if allocated_from.is_some() { Change::Created } else { Change::Found };
        self.uses.note(change, counting, mapping, &slot.item);
        Ok(())
    }

    /// Looks up the pointee of a zero-length or `ATTACH` item, and the mapping that contains the
    /// pointer to attach.
    fn claim_pointers(
        &mut self,
        table: &mut Table<'d>,
        index: usize,
        shares_host_memory: bool,
    ) -> Result<()> {
        let item = self.slots[index].item;
        if item.kind.contains(MapType::ATTACH) {
            let pointee =
                table.pointed_to(item.begin).map(|id| self.uses.find_or_add(table, id, None));
            self.slots[index].mapping_use = pointee.transpose()?;
        } else if item.kind.is_counted() && item.bytes == 0 {
            if let Lookup::Inside(id) = table.look_up(&self.slots[index]) {
                self.bind_item(table, index, id, None)?;
            } else if item.kind.contains(MapType::PRESENT) && !shares_host_memory {
                return Err(Error::NotPresent { item: item.variable(), motion: false });
            }
        }
        if item.kind.is_indirect() && !item.kind.contains(MapType::PRIVATE) {
            let pointer = table.containing(item.base..self.slots[index].pointer.end());
            let mapping_use =
                pointer.map(|id| self.uses.find_or_add(table, id, None)).transpose()?;
            self.slots[index].pointer_use = mapping_use;
            if mapping_use.is_some() && item.kind.only_attaches() {
                self.slots[index].resolve_base();
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn allocate(&mut self, bytes: usize, align: usize) -> Result<Block, Obstacle> {
        self.preallocation.take(self.queue.device(), bytes, align)?.ok_or(Obstacle::PoolMiss)
    }

    fn make_private(&mut self, index: usize, fresh: &mut ContiguousRun) -> Result<(), Obstacle> {
        let bytes = self.slots[index].item.bytes.max(WORD);
        let block = self.allocate(bytes, alignment_for(bytes))?;
        let slot = &mut self.slots[index];
        fresh.extend(block);
        let offset = if slot.item.kind.contains(MapType::ATTACH) {
            0
        } else {
            slot.item.base.wrapping_sub(slot.item.begin)
        };
        (slot.private, slot.device_base) =
            (Some(block), Some(block.range().address().wrapping_add(offset)));
        Ok(())
    }
}

/// The latest run of contiguous device blocks that this construct allocated. One upload can cover a
/// whole run, padding included.
#[derive(Default)]
struct ContiguousRun {
    from: usize,
    last: Option<Block>,
}

impl ContiguousRun {
    /// Adds `block`, and returns the device address at which its run starts.
    fn extend(&mut self, block: Block) -> usize {
        if !self.last.replace(block).is_some_and(|last| block.follows(last)) {
            self.from = block.range().address() - block.padding();
        }
        self.from
    }
}
