//! The mappings that one construct is using: one hold on each, however many items fall in it.

use super::{Item, MapType, Slot};
use crate::device::Device;
use crate::event::{Change, Counting, Event, MappingEvent};
use crate::lane::{Lane, Ticket};
use crate::mapping::{Backing, Counts, Mapping, Reference, Table};
use crate::memory::Block;
use crate::storage::{Id, List};
use crate::{Result, Variable};

pub(super) struct Hold {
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

impl Hold {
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

pub(super) struct Holds<'d> {
    device: &'d Device,
    pass: u64,
    pub(super) list: List<Hold>,
    /// Other lanes' uploads that are not known to have ended.
    prerequisites: List<Ticket<'d>>,
    /// Kept until the table is released. They are dropped if there is no room.
    events: List<MappingEvent>,
    /// How many of those the listener has heard.
    announced: usize,
}

impl<'d> Holds<'d> {
    pub(super) fn new(device: &'d Device, items: usize) -> Result<Self> {
        let heap = device.services().heap;
        let (list, prerequisites) = (List::new(heap, 2 * items)?, List::new(heap, 2 * items + 1)?);
        Ok(Self {
            device,
            pass: 0,
            list,
            prerequisites,
            events: List::new(heap, items)?,
            announced: 0,
        })
    }

    /// Must come before [`take`](Self::take), under the same lock.
    pub(super) fn begin(&mut self, table: &mut Table<'d>) {
        self.pass = table.begin_pass();
    }

    /// The index of the hold on mapping `id`, which is taken now if it was not before.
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
            let hold = Hold {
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
            entry.visit = (self.pass, self.list.push(hold)?);
            entry.users += 1;
            entry.is_shared |= fresh_from.is_none();
        }
        Ok(entry.visit.1)
    }

    /// Takes a reference to the mapping of `hold`, for item `index`.
    #[inline(always)]
    pub(super) fn count(
        &mut self,
        table: &mut Table<'d>,
        hold: usize,
        index: usize,
        reference: Reference,
    ) -> Counting {
        let hold = &mut self.list[hold];
        let counts = &mut table[hold.id].mapping.counts;
        let is_counted = reference != Reference::Shared || counts.is_zero();
        if counts.add(reference) {
            hold.owed[reference as usize] += 1;
        }
        if !is_counted {
            return Counting::Unchanged;
        }
        hold.first_counted = hold.first_counted.min(index);
        Counting::Added
    }

    /// Lets the references outlive the construct.
    pub(super) fn keep_references(&mut self) {
        self.list.iter_mut().for_each(|hold| hold.owed = [0; _]);
    }

    /// Drops the references, but keeps the holds.
    pub(super) fn drop_references(&mut self, table: &mut Table<'d>) {
        self.list.iter_mut().for_each(|hold| hold.settle(&mut table[hold.id].mapping.counts));
    }

    /// Notes `upload` as a prerequisite, or forgets it for everyone if it is done.
    #[inline(always)]
    pub(super) fn wait_for(&mut self, upload: &mut Option<Ticket<'d>>) -> Result<()> {
        upload.take_if(|ticket| ticket.is_done());
        match *upload {
            Some(ticket) if self.prerequisites.last() != Some(&ticket) => {
                self.prerequisites.push(ticket).map(drop)
            }
            _ => Ok(()),
        }
    }

    pub(super) fn has_prerequisites(&self) -> bool {
        !self.prerequisites.is_empty()
    }

    /// Puts `lane` behind the prerequisites. Each was handed out under the table's lock before
    /// this construct's own ticket, so no two constructs can wait for each other.
    pub(super) fn follow(&mut self, lane: &mut Lane<'d>) -> Result<()> {
        while let Some(ticket) = self.prerequisites.pop() {
            lane.follow(ticket)?;
        }
        Ok(())
    }

    /// Drops the references and the holds, and removes the mappings that this leaves unused.
    pub(super) fn release(&mut self, table: &mut Table<'d>) {
        for index in (0..self.list.len()).rev() {
            let hold = &mut self.list[index];
            let entry = &mut table[hold.id];
            hold.settle(&mut entry.mapping.counts);
            entry.users -= 1;
            entry.returners -= u32::from(hold.is_returner);
            hold.is_exposed = table.is_exposed(hold.id);
            hold.is_orphan = table.remove_if_unused(hold.id);
            if hold.is_orphan && self.device.is_heard() {
                let mapping = Mapping { counts: Counts::default(), ..hold.mapping };
                let Variable { begin, bytes, name } = mapping.host;
                let whole = Item { base: mapping.base, begin, bytes, kind: MapType::empty(), name };
                self.note(Change::Removed, Counting::Unchanged, &mapping, &whole);
            }
        }
    }

    /// The memory of the mappings that [`release`](Self::release) removed, and whether the
    /// program knew its address.
    pub(super) fn orphans(&self) -> impl Iterator<Item = (Block, bool)> {
        self.list.iter().filter_map(|hold| match hold.mapping.backing {
            Backing::Pooled(block) if hold.is_orphan => Some((block, hold.is_exposed)),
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
        if self.device.is_heard() {
            self.keep_event(change, counting, mapping, item);
        }
    }

    #[cold]
    fn keep_event(&mut self, change: Change, counting: Counting, mapping: &Mapping, item: &Item) {
        let (host, kind, Mapping { counts, base, .. }) = (item.variable(), item.kind, *mapping);
        let address = mapping.translate(host.begin).address;
        _ = self.events.push(MappingEvent { change, host, address, counts, counting, base, kind });
    }

    /// Tells the listener what was noted, up to the item that starts at `last` if there is one, so
    /// that each upload follows its mapping. The table must not be locked.
    #[inline]
    pub(super) fn announce(&mut self, last: Option<usize>) {
        while let Some(&event) = self.events.get(self.announced) {
            self.announced += 1;
            self.device.announce(|| Event::Mapping(event));
            if Some(event.host.begin) == last {
                return;
            }
        }
        self.forget_events();
    }

    pub(super) fn forget_events(&mut self) {
        self.events.clear();
        self.announced = 0;
    }
}
