//! The mappings that one construct is using: one use of each, however many items fall in it.

use super::Table;
use crate::base::storage::{Id, List};
use crate::device::activity::{Activity, Change, Counting, MappingActivity};
use crate::device::{Device, Fence};
use crate::mapping::{Backing, Counts, Item, MapType, Mapping, Reference, Slot};
use crate::pool::Block;
use crate::queue::Queue;
use crate::{Result, Variable};

/// One construct's use of one mapping. It keeps the device memory allocated, even if the mapping's
/// OpenMP reference counts reach zero.
// In this order, `mapping` is copied in place. Beside an `Option` it takes a call of `memcpy`.
#[repr(C)]
pub(super) struct MappingUse {
    /// A snapshot, readable without the table's lock. Its counts are those before this construct.
    pub(super) mapping: Mapping,
    /// The first item that changes the mapping's counts, or `usize::MAX`.
    pub(super) first_counted: usize,
    /// Set if this construct created the mapping: the start of the contiguous device memory, up to
    /// the mapping's end, that this construct has just allocated.
    pub(super) allocated_from: Option<usize>,
    /// By [`Reference`], how many references this construct has yet to drop.
    pending_drops: [u32; Reference::ALL.len()],
    /// The index of the plan's last upload to this mapping.
    pub(super) last_upload: Option<usize>,
    /// The index of the plan's last download from this mapping.
    pub(super) last_download: Option<usize>,
    pub(super) id: Id,
    /// Whether the plan writes to the mapping.
    pub(super) is_written: bool,
    /// Whether another construct deleted the mapping while this one's kernel ran.
    pub(super) is_deleted: bool,
    /// Whether this construct removed the mapping, and so must free its memory.
    must_free: bool,
    /// The value of [`Table::is_exposed`] when this use was released.
    is_exposed: bool,
    /// Whether this construct is downloading the mapping, and so is counted in `Entry::downloaders`.
    is_downloader: bool,
}

impl MappingUse {
    pub(super) fn is_new(&self) -> bool {
        self.allocated_from.is_some()
    }

    /// Whether `slot`, which is item `index`, is copied although the mapping is neither created nor
    /// removed. LLVM copies a struct member whenever the reference count is 1, and a mapper does
    /// not increment its struct's count, so programs get these copies without `always`. `counts`
    /// excludes this construct's references.
    #[inline]
    pub(super) fn is_copied_again(&self, slot: &Slot, index: usize, counts: Counts) -> bool {
        index < self.first_counted && slot.item.kind.shares_reference() && counts.total() == 1
    }

    /// Notes that item `index` is to drop `amount` references.
    #[inline(always)]
    pub(super) fn add_drop(&mut self, index: usize, reference: Reference, amount: u32) {
        let pending_drops = &mut self.pending_drops[reference as usize];
        *pending_drops = pending_drops.saturating_add(amount);
        if reference != Reference::Shared {
            self.first_counted = self.first_counted.min(index);
        }
    }

    /// Marks the mapping as being downloaded: mapping its range again waits until this use ends.
    pub(super) fn begin_download(&mut self, table: &mut Table<'_>) {
        table[self.id].downloaders += u32::from(!core::mem::replace(&mut self.is_downloader, true));
    }

    /// Subtracts the references in `pending_drops` from `counts`.
    #[inline(always)]
    fn settle(&mut self, counts: &mut Counts) {
        match self.pending_drops {
            [0, 0, 0, 0] => return,
            [dynamic, 0, 0, 0] => counts.drop(Reference::Dynamic, dynamic),
            _ => self.settle_each_kind(counts),
        }
        self.pending_drops = [0; _];
    }

    #[cold]
    fn settle_each_kind(&mut self, counts: &mut Counts) {
        for (reference, pending_drops) in Reference::ALL.into_iter().zip(self.pending_drops) {
            let before = counts.dynamic;
            counts.drop(reference, pending_drops);
            // LLVM never drops this reference, so its count stays above 1 and no item is copied by
            // the rule in `is_copied_again`.
            if reference == Reference::Shared && counts.dynamic < before {
                self.first_counted = 0;
            }
        }
    }
}

pub(super) struct MappingUses<'d> {
    device: &'d Device,
    /// The number of the current pass, from [`Table::begin_pass`].
    pass: u64,
    pub(super) list: List<MappingUse>,
    /// Other queues' uploads that are not known to have ended.
    prerequisites: List<Fence<'d>>,
    /// Notifications for the listener, buffered until the table is unlocked. Overflow is dropped.
    activities: List<MappingActivity>,
    /// How many of `activities` have been sent to the listener.
    notified: usize,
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
            notified: 0,
        })
    }

    /// Starts a pass. The table must stay locked from here to the last
    /// [`find_or_add`](Self::find_or_add).
    pub(super) fn begin(&mut self, table: &mut Table<'d>) {
        self.pass = table.begin_pass();
    }

    /// The index in `list` of the use of mapping `id`. The first call in a pass creates the use.
    #[inline(always)]
    pub(super) fn find_or_add(
        &mut self,
        table: &mut Table<'d>,
        id: Id,
        allocated_from: Option<usize>,
    ) -> Result<usize> {
        let entry = &mut table[id];
        if entry.last_pass != self.pass {
            self.add_prerequisite(&mut entry.upload)?;
            entry.use_index = self.list.push_with(|| MappingUse {
                id,
                mapping: entry.mapping,
                allocated_from,
                pending_drops: [0; _],
                first_counted: usize::MAX,
                last_upload: None,
                last_download: None,
                is_written: false,
                is_deleted: false,
                must_free: false,
                is_exposed: false,
                is_downloader: false,
            })?;
            entry.last_pass = self.pass;
            entry.users += 1;
            entry.is_shared |= allocated_from.is_none();
        }
        Ok(entry.use_index)
    }

    /// Takes a reference for item `index`. `counts` are those of the mapping of `mapping_use`.
    #[inline(always)]
    pub(super) fn add_reference(
        &mut self,
        counts: &mut Counts,
        mapping_use: usize,
        index: usize,
        reference: Reference,
    ) -> Counting {
        let mapping_use = &mut self.list[mapping_use];
        let is_counted = reference != Reference::Shared || counts.is_zero();
        if counts.add(reference) {
            mapping_use.pending_drops[reference as usize] += 1;
        }
        if !is_counted {
            return Counting::Unchanged;
        }
        mapping_use.first_counted = mapping_use.first_counted.min(index);
        Counting::Added
    }

    /// Lets the references outlive the construct.
    pub(super) fn keep_references(&mut self) {
        self.list.iter_mut().for_each(|mapping_use| mapping_use.pending_drops = [0; _]);
    }

    /// Drops the references, but keeps the uses.
    pub(super) fn drop_references(&mut self, table: &mut Table<'d>) {
        self.list
            .iter_mut()
            .for_each(|mapping_use| mapping_use.settle(&mut table[mapping_use.id].mapping.counts));
    }

    /// Adds `upload` to the prerequisites or, if it has completed, sets it to `None`.
    #[inline(always)]
    pub(super) fn add_prerequisite(&mut self, upload: &mut Option<Fence<'d>>) -> Result<()> {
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

    /// Makes `queue` wait for the prerequisites. Each of those fences was created under the table's
    /// lock before this construct's own, so two constructs cannot wait for each other.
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
            entry.downloaders -= u32::from(mapping_use.is_downloader);
            mapping_use.is_exposed = table.is_exposed(mapping_use.id);
            mapping_use.must_free = table.remove_if_unused(mapping_use.id);
            if mapping_use.must_free && self.device.has_listener() {
                let mapping = Mapping { counts: Counts::default(), ..mapping_use.mapping };
                let Variable { begin, bytes, name } = mapping.host;
                let whole = Item { base: mapping.base, begin, bytes, kind: MapType::empty(), name };
                self.note(Change::Removed, Counting::Unchanged, &mapping, &whole);
            }
        }
    }

    /// The memory of the mappings that [`release`](Self::release) removed, and whether the
    /// program knew its address.
    pub(super) fn unmapped_blocks(&self) -> impl Iterator<Item = (Block, bool)> {
        self.list.iter().filter_map(|mapping_use| match mapping_use.mapping.backing {
            Backing::Pooled(block) if mapping_use.must_free => {
                Some((block, mapping_use.is_exposed))
            }
            _ => None,
        })
    }

    pub(super) fn clear(&mut self) {
        self.list.clear();
        self.prerequisites.clear();
    }

    /// Buffers a notification of a mapping change, if a listener (a tool or a trace) is attached.
    #[inline(always)]
    pub(super) fn note(
        &mut self,
        change: Change,
        counting: Counting,
        mapping: &Mapping,
        item: &Item,
    ) {
        if self.device.reports(change) {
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
        let address = mapping.translate(host.begin);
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

    /// Sends the buffered notifications to the listener, stopping after the item whose host address
    /// is `last`, so that each upload is reported right after its mapping. The table must be
    /// unlocked.
    #[inline]
    pub(super) fn notify(&mut self, last: Option<usize>) {
        while let Some(&activity) = self.activities.get(self.notified) {
            self.notified += 1;
            self.device.notify(|| Activity::Mapping(activity));
            if Some(activity.host.begin) == last {
                return;
            }
        }
        self.forget_activities();
    }

    pub(super) fn forget_activities(&mut self) {
        self.activities.clear();
        self.notified = 0;
    }
}
