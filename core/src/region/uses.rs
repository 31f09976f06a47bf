//! The mappings that one construct is using: one use of each, however many items fall in it.

use super::Table;
use crate::base::storage::{Id, List};
use crate::device::activity::{Activity, Change, Counting, MappingActivity};
use crate::device::{Device, Fence};
use crate::mapping::{Backing, Counts, Item, MapType, Mapping, Reference, Slot};
use crate::pool::Block;
use crate::queue::Queue;
use crate::{Result, Variable};

pub(super) struct MappingUse {
    pub(super) id: Id,
    /// A copy, for use without the table's lock. Its counts are those before this construct.
    pub(super) mapping: Mapping,
    /// If this construct made the mapping: the device address from which, up to the mapping's
    /// end, all memory was freshly allocated by this construct.
    pub(super) fresh_from: Option<usize>,
    /// By [`Reference`], how many references this construct has yet to drop.
    owed: [u32; Reference::ALL.len()],
    /// The first item that changes the mapping's counts, or `usize::MAX`.
    pub(super) first_counted: usize,
    /// The last of the plan's transfers in this mapping, in each direction.
    pub(super) last_transfer: [Option<usize>; 2],
    /// Whether the plan writes to the mapping.
    pub(super) is_written: bool,
    /// Whether another construct deleted the mapping while this one's kernel ran.
    pub(super) is_deleted: bool,
    /// Whether this construct removed the mapping, and so must free its memory.
    is_orphan: bool,
    /// [`Table::is_exposed`], once it is released.
    is_exposed: bool,
    /// Whether this construct counts among the mapping's returners.
    is_returner: bool,
}

impl MappingUse {
    pub(super) fn is_new(&self) -> bool {
        self.fresh_from.is_some()
    }

    /// Whether `slot`, item `index`, is copied although the mapping is neither made nor removed.
    /// LLVM copies a member whenever the count is 1, and a mapper does not raise the count of its
    /// struct, so programs get these copies without asking. `counts` leave out this construct.
    #[inline]
    pub(super) fn is_copied_again(&self, slot: &Slot, index: usize, counts: Counts) -> bool {
        index < self.first_counted && slot.item.kind.shares_reference() && counts.total() == 1
    }

    /// Notes that item `index` is to drop `amount` references.
    #[inline(always)]
    pub(super) fn owe(&mut self, index: usize, reference: Reference, amount: u32) {
        let owed = &mut self.owed[reference as usize];
        *owed = owed.saturating_add(amount);
        if reference != Reference::Shared {
            self.first_counted = self.first_counted.min(index);
        }
    }

    /// Makes a new mapping of the range wait until this construct has copied this one back.
    pub(super) fn start_return(&mut self, table: &mut Table<'_>) {
        table[self.id].returners += u32::from(!core::mem::replace(&mut self.is_returner, true));
    }

    /// Drops the references that are owed.
    #[inline(always)]
    fn settle(&mut self, counts: &mut Counts) {
        match self.owed {
            [0, 0, 0, 0] => return,
            [dynamic, 0, 0, 0] => counts.drop(Reference::Dynamic, dynamic),
            _ => self.settle_each_kind(counts),
        }
        self.owed = [0; _];
    }

    #[cold]
    fn settle_each_kind(&mut self, counts: &mut Counts) {
        for (reference, owed) in Reference::ALL.into_iter().zip(self.owed) {
            let before = counts.dynamic;
            counts.drop(reference, owed);
            // LLVM keeps this reference, so its count is above 1 for every item.
            if reference == Reference::Shared && counts.dynamic < before {
                self.first_counted = 0;
            }
        }
    }
}

pub(super) struct MappingUses<'d> {
    device: &'d Device,
    pass: u64,
    pub(super) list: List<MappingUse>,
    /// Other queues' uploads that are not known to have ended.
    prerequisites: List<Fence<'d>>,
    /// Kept until the table is released. They are dropped if there is no room.
    activities: List<MappingActivity>,
    /// How many of those the listener has heard.
    announced: usize,
}

impl<'d> MappingUses<'d> {
    pub(super) fn new(device: &'d Device, items: usize) -> Result<Self> {
        let heap = device.services().heap;
        let (list, prerequisites) = (List::new(heap, 2 * items)?, List::new(heap, 2 * items + 1)?);
        Ok(Self {
            device,
            pass: 0,
            list,
            prerequisites,
            activities: List::new(heap, items)?,
            announced: 0,
        })
    }

    /// Must come before [`take`](Self::take), under the same lock.
    pub(super) fn begin(&mut self, table: &mut Table<'d>) {
        self.pass = table.begin_pass();
    }

    /// The index of the use of mapping `id`, which is taken now if it was not before.
    #[inline(always)]
    pub(super) fn take(
        &mut self,
        table: &mut Table<'d>,
        id: Id,
        fresh_from: Option<usize>,
    ) -> Result<usize> {
        let entry = &mut table[id];
        if entry.visit.0 != self.pass {
            self.wait_for(&mut entry.upload)?;
            let mapping = entry.mapping;
            let mapping_use = MappingUse {
                id,
                mapping,
                fresh_from,
                owed: [0; _],
                first_counted: usize::MAX,
                last_transfer: [None; 2],
                is_written: false,
                is_deleted: false,
                is_orphan: false,
                is_exposed: false,
                is_returner: false,
            };
            entry.visit = (self.pass, self.list.push(mapping_use)?);
            entry.users += 1;
            entry.is_shared |= fresh_from.is_none();
        }
        Ok(entry.visit.1)
    }

    /// Takes a reference to the mapping of `mapping_use`, for item `index`.
    #[inline(always)]
    pub(super) fn count(
        &mut self,
        table: &mut Table<'d>,
        mapping_use: usize,
        index: usize,
        reference: Reference,
    ) -> Counting {
        let mapping_use = &mut self.list[mapping_use];
        let counts = &mut table[mapping_use.id].mapping.counts;
        let is_counted = reference != Reference::Shared || counts.is_zero();
        if counts.add(reference) {
            mapping_use.owed[reference as usize] += 1;
        }
        if !is_counted {
            return Counting::Unchanged;
        }
        mapping_use.first_counted = mapping_use.first_counted.min(index);
        Counting::Added
    }

    /// Lets the references outlive the construct.
    pub(super) fn keep_references(&mut self) {
        self.list.iter_mut().for_each(|mapping_use| mapping_use.owed = [0; _]);
    }

    /// Drops the references, but keeps the uses.
    pub(super) fn drop_references(&mut self, table: &mut Table<'d>) {
        self.list
            .iter_mut()
            .for_each(|mapping_use| mapping_use.settle(&mut table[mapping_use.id].mapping.counts));
    }

    /// Notes `upload` as a prerequisite, or forgets it for everyone if it is done.
    #[inline(always)]
    pub(super) fn wait_for(&mut self, upload: &mut Option<Fence<'d>>) -> Result<()> {
        upload.take_if(|fence| fence.is_done());
        match *upload {
            Some(fence) if self.prerequisites.last() != Some(&fence) => {
                self.prerequisites.push(fence).map(drop)
            }
            _ => Ok(()),
        }
    }

    pub(super) fn has_prerequisites(&self) -> bool {
        !self.prerequisites.is_empty()
    }

    /// Puts `queue` behind the prerequisites. Each was handed out under the table's lock before
    /// this construct's own fence, so no two constructs can wait for each other.
    pub(super) fn follow(&mut self, queue: &mut Queue<'d>) -> Result<()> {
        while let Some(fence) = self.prerequisites.pop() {
            queue.follow(fence)?;
        }
        Ok(())
    }

    /// Drops the references and the uses, and removes the mappings that this leaves unused.
    pub(super) fn release(&mut self, table: &mut Table<'d>) {
        for index in (0..self.list.len()).rev() {
            let mapping_use = &mut self.list[index];
            let entry = &mut table[mapping_use.id];
            mapping_use.settle(&mut entry.mapping.counts);
            entry.users -= 1;
            entry.returners -= u32::from(mapping_use.is_returner);
            mapping_use.is_exposed = table.is_exposed(mapping_use.id);
            mapping_use.is_orphan = table.remove_if_unused(mapping_use.id);
            if mapping_use.is_orphan && self.device.has_listener() {
                let mapping = Mapping { counts: Counts::default(), ..mapping_use.mapping };
                let Variable { begin, bytes, name } = mapping.host;
                let whole = Item { base: mapping.base, begin, bytes, kind: MapType::empty(), name };
                self.note(Change::Removed, Counting::Unchanged, &mapping, &whole);
            }
        }
    }

    /// The memory of the mappings that [`release`](Self::release) removed, and whether the
    /// program knew its address.
    pub(super) fn orphans(&self) -> impl Iterator<Item = (Block, bool)> {
        self.list.iter().filter_map(|mapping_use| match mapping_use.mapping.backing {
            Backing::Pooled(block) if mapping_use.is_orphan => {
                Some((block, mapping_use.is_exposed))
            }
            _ => None,
        })
    }

    pub(super) fn clear(&mut self) {
        self.list.clear();
        self.prerequisites.clear();
    }

    #[inline(always)]
    pub(super) fn note(
        &mut self,
        change: Change,
        counting: Counting,
        mapping: &Mapping,
        item: &Item,
    ) {
        if self.device.has_listener() {
            self.keep_activity(change, counting, mapping, item);
        }
    }

    #[cold]
    fn keep_activity(
        &mut self,
        change: Change,
        counting: Counting,
        mapping: &Mapping,
        item: &Item,
    ) {
        let (host, kind, Mapping { counts, base, .. }) = (item.variable(), item.kind, *mapping);
        let address = mapping.translate(host.begin).address;
        _ = self.activities.push(MappingActivity {
            change,
            host,
            address,
            counts,
            counting,
            base,
            kind,
        });
    }

    /// Tells the listener what was noted, up to the item that starts at `last` if there is one, so
    /// that each upload follows its mapping. The table must not be locked.
    #[inline]
    pub(super) fn announce(&mut self, last: Option<usize>) {
        while let Some(&activity) = self.activities.get(self.announced) {
            self.announced += 1;
            self.device.notify(|| Activity::Mapping(activity));
            if Some(activity.host.begin) == last {
                return;
            }
        }
        self.forget_activities();
    }

    pub(super) fn forget_activities(&mut self) {
        self.activities.clear();
        self.announced = 0;
    }
}
