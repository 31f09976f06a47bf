//! One device's mappings and attached pointers.

use core::ops::{Index, IndexMut, Range};

use super::{Backing, Entry, MapType, Mapping, Slot};
use crate::Result;
use crate::base::storage::{Heap, Id, Tree};

/// How a host range relates to the mappings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Lookup {
    Inside(Id),
    Overlaps(Id),
    Absent,
}

/// A pointer in a mapping whose device copy points to device memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Attachment {
    /// What the device copy holds.
    pub(crate) value: usize,
    /// The pointer's size, which is larger than a word for a Fortran descriptor.
    pub(crate) bytes: usize,
}

/// The mapping table. It never calls the driver. `F` is an upload's fence, and `B` a batch of
/// writes.
pub(crate) struct Table<F, B> {
    entries: Tree<usize, Entry<F>>,
    /// By the pointer's host address.
    attachments: Tree<usize, Attachment>,
    passes: u64,
    /// Incremented whenever a kernel or the program may learn device addresses. A pooled mapping
    /// created in the current epoch is *unseen*: nothing outside the runtime can read it yet.
    epoch: u64,
    /// Whether the program was given the device address of a mapping with attached pointers,
    /// through which it may reach any other mapping.
    is_all_exposed: bool,
    /// The *deferred writes*: small uploads that nothing can see yet, already copied to a staging buffer.
    /// A later construct sends them with its own, which saves a wait for each.
    pub(crate) deferred: B,
    /// The fence of the queue that last took over the deferred writes.
    pub(crate) deferred_upload: Option<F>,
}

impl<F, B> Table<F, B> {
    pub(crate) fn new(heap: Heap, capacity: usize, deferred: B) -> Result<Self> {
        Ok(Self {
            entries: Tree::new(heap, capacity)?,
            attachments: Tree::new(heap, capacity)?,
            passes: 0,
            epoch: 0,
            is_all_exposed: false,
            deferred,
            deferred_upload: None,
        })
    }

    /// The mapping that an item means, in every kind of construct: the one that a zero-length item
    /// points to, and else the one that holds it. An implicit item may extend beyond that.
    #[inline(always)]
    pub(crate) fn look_up(&self, slot: &Slot) -> Lookup {
        if slot.item.bytes == 0 {
            return self.pointed_to(slot.item.begin).map_or(Lookup::Absent, Lookup::Inside);
        }
        match self.find(slot.range()) {
            Lookup::Overlaps(id) if slot.item.kind.contains(MapType::IMPLICIT) => {
                Lookup::Inside(id)
            }
            found => found,
        }
    }

    /// The mapping of `found`, unless it is leaving or holds only a part of what was looked up.
    #[inline(always)]
    pub(crate) fn present(&self, found: Lookup) -> Option<Id> {
        if let Lookup::Inside(id) = found { (!self[id].is_leaving()).then_some(id) } else { None }
    }

    /// Looks up a range that is not empty. Leaving mappings are found too.
    #[inline(always)]
    pub(crate) fn find(&self, range: Range<usize>) -> Lookup {
        let (at_most, above) = self.entries.around(range.start);
        match at_most.map(|id| (id, self[id].mapping.end())) {
            Some((id, end)) if range.end <= end => Lookup::Inside(id),
            Some((id, end)) if range.start < end => Lookup::Overlaps(id),
            _ => above
                .filter(|&id| self.entries.key(id) < range.end)
                .map_or(Lookup::Absent, Lookup::Overlaps),
        }
    }

    /// The live (not leaving) mapping that contains all of a non-empty range.
    pub(crate) fn containing(&self, range: Range<usize>) -> Option<Id> {
        self.present(self.find(range))
    }

    /// The live mapping that `pointer` points into. A pointer between a mapping's base and its
    /// range matches too, as `p` does after `map(p[10:n])`.
    pub(crate) fn pointed_to(&self, pointer: usize) -> Option<Id> {
        let (at_most, above) = self.entries.around(pointer);
        let live = |id: Option<Id>| id.filter(|&id| !self[id].is_leaving());
        let below =
            live(at_most).filter(|&id| pointer < self[id].mapping.end().max(self[id].mapping.base));
        below.or_else(|| live(above).filter(|&id| pointer != 0 && pointer >= self[id].mapping.base))
    }

    /// The first live mapping that begins at `host` or after it.
    pub(crate) fn first_from(&self, host: usize) -> Option<Mapping> {
        let mut entries = self.entries.from(host).map(|id| &self[id]);
        entries.find(|entry| !entry.is_leaving()).map(|entry| entry.mapping)
    }

    /// Adds a mapping of a range that is [`Lookup::Absent`].
    #[inline(always)]
    pub(crate) fn insert(&mut self, mapping: Mapping) -> Result<Id> {
        let entry = Entry {
            mapping,
            users: 0,
            downloaders: 0,
            is_evicted: false,
            is_exposed: false,
            upload: None,
            is_shared: false,
            last_pass: 0,
            use_index: 0,
            epoch: self.epoch,
            has_attachments: false,
        };
        self.entries.insert(mapping.host.begin, entry)
    }

    /// Removes a mapping if it has neither references nor users, and returns whether it did.
    #[inline(always)]
    pub(crate) fn remove_if_unused(&mut self, id: Id) -> bool {
        let entry = &self[id];
        if entry.users > 0 || !entry.is_leaving() {
            return false;
        }
        if !entry.is_evicted {
            self.evict(id);
        }
        self.entries.remove_unlinked(id);
        true
    }

    /// Unlinks a leaving mapping, so that its host range can be mapped again. Its device memory
    /// stays allocated for its users.
    #[inline(always)]
    pub(crate) fn evict(&mut self, id: Id) {
        let entry = &mut self[id];
        entry.is_evicted = true;
        if core::mem::take(&mut entry.has_attachments) {
            let range = entry.mapping.host.begin..entry.mapping.end();
            self.detach_all(range);
        }
        self.entries.unlink(id);
    }

    fn detach_all(&mut self, range: Range<usize>) {
        let mut next = self.attachments.from(range.start).next();
        while let Some(id) = next.filter(|&id| self.attachments.key(id) < range.end) {
            next = self.attachments.next(id);
            self.attachments.remove(id);
        }
    }

    /// Clears the names and source locations that point into `library`, since a mapping can outlive
    /// the library that created it.
    pub(crate) fn forget_texts_in(&mut self, library: &Range<usize>) {
        let mut next = self.entries.from(0).next();
        while let Some(id) = next {
            let mapping = &mut self[id].mapping;
            mapping.host.name.forget_if_in(library);
            mapping.site.forget_if_in(library);
            next = self.entries.next(id);
        }
    }

    /// Starts a *pass*, one walk over a construct's items with the table locked, and returns its
    /// number for [`Entry::last_pass`].
    pub(crate) fn begin_pass(&mut self) -> u64 {
        self.passes += 1;
        self.passes
    }

    /// Whether mapping `id` is unseen (see [`epoch`](Self::epoch)), so writes to it may be
    /// deferred.
    pub(crate) fn is_unseen(&self, id: Id) -> bool {
        self[id].epoch == self.epoch && matches!(self[id].mapping.backing, Backing::Pooled(_))
    }

    /// Starts a new epoch, so that no existing mapping is unseen. The caller must send the deferred
    /// writes.
    pub(crate) fn mark_all_seen(&mut self) {
        self.epoch += 1;
    }

    /// Marks mapping `id` as exposed: the program is being given its device address.
    pub(crate) fn mark_exposed(&mut self, id: Id) {
        self[id].is_exposed = true;
        self.is_all_exposed |= self[id].has_attachments;
    }

    /// Whether the program can have given the address of mapping `id` to another library.
    pub(crate) fn is_exposed(&self, id: Id) -> bool {
        self.is_all_exposed || self[id].is_exposed
    }

    /// Records that the pointer at `host`, in mapping `id`, is attached. Returns whether the
    /// attachment is new or has changed.
    pub(crate) fn attach(&mut self, id: Id, host: usize, attachment: Attachment) -> Result<bool> {
        self[id].has_attachments = true;
        self.is_all_exposed |= self[id].is_exposed;
        match self.attachments.find(host) {
            Some(known) => {
                Ok(core::mem::replace(&mut self.attachments[known], attachment) != attachment)
            }
            None => self.attachments.insert(host, attachment).map(|_| true),
        }
    }

    pub(crate) fn has_attachments(&self, id: Id) -> bool {
        self[id].has_attachments
    }

    /// The attached pointers that start in a range of mapping `id`, by host address.
    #[inline(always)]
    pub(crate) fn attachments_in(
        &self,
        id: Id,
        range: Range<usize>,
    ) -> impl Iterator<Item = (usize, Attachment)> {
        // An evicted mapping has none: any in its range are those of the mapping that replaced it.
        let end = if self.has_attachments(id) { range.end } else { range.start };
        let found = self.attachments.from(range.start);
        let found = found.map(|id| (self.attachments.key(id), self.attachments[id]));
        found.take_while(move |&(host, _)| host < end)
    }
}

impl<F, B> Index<Id> for Table<F, B> {
    type Output = Entry<F>;

    fn index(&self, id: Id) -> &Entry<F> {
        &self.entries[id]
    }
}

impl<F, B> IndexMut<Id> for Table<F, B> {
    fn index_mut(&mut self, id: Id) -> &mut Entry<F> {
        &mut self.entries[id]
    }
}
