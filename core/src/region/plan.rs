//! The copies that a construct plans with the mapping table locked, and queues after unlocking it.

#![allow(unsafe_code, reason = "it copies the items' memory")]

use super::Table;
use super::uses::MappingUse;
use crate::base::storage::{Heap, Id, List};
use crate::device::Batch;
use crate::device::activity::Activity;
use crate::driver::{Direction, Span, Strided};
use crate::mapping::{Attachment, Rows, Slot, WORD};
use crate::pool::Place;
use crate::queue::{FEWEST_STRIDED_ROWS, Queue, always_packed};
use crate::{Result, Text, Variable};

/// One planned upload or download.
#[derive(Clone, Copy)]
pub(super) struct Transfer {
    pub(super) host: Variable,
    pub(super) place: Place,
    rows: Rows,
    /// See [`MappingUse::fresh_from`].
    fresh_from: Option<usize>,
    /// Whether [`Queue::read_ahead`] has already downloaded it to the staging buffer.
    is_staged: bool,
}

impl Transfer {
    /// The attached pointers that it copies, by host address. It must lie in mapping `id`.
    #[inline]
    fn attachments(self, table: &Table<'_>, id: Id) -> impl Iterator<Item = (usize, Attachment)> {
        self.rows()
            .flat_map(move |(begin, _)| table.attachments_in(id, begin..begin + self.host.bytes))
    }

    pub(super) fn new(host: Variable, place: Place, fresh_from: Option<usize>) -> Self {
        Self { host, place, rows: Rows::ONE, fresh_from, is_staged: false }
    }

    /// The part of `slot` that lies inside the mapping. An implicit item may extend beyond it.
    pub(super) fn of(slot: &Slot, mapping_use: &MappingUse) -> Self {
        let begin = slot.item.begin.max(mapping_use.mapping.host.begin);
        let bytes = (slot.item.begin + slot.item.bytes)
            .min(mapping_use.mapping.end())
            .saturating_sub(begin);
        let host = Variable { begin, bytes, name: slot.item.name };
        Self {
            rows: slot.rows,
            ..Self::new(host, mapping_use.mapping.translate(begin), mapping_use.fresh_from)
        }
    }

    /// The host and device addresses of each row.
    fn rows(self) -> impl Iterator<Item = (usize, Place)> {
        let offsets = (0..self.rows.count).map(move |row| row * self.rows.stride);
        offsets.map(move |offset| (self.host.begin + offset, self.place.plus(offset)))
    }

    /// From the start of the first row to the end of the last.
    fn extent(self) -> usize {
        self.rows.extent(self.host.bytes).unwrap_or(0)
    }

    /// Queues the copy of every row.
    ///
    /// # Safety
    ///
    /// The host and device ranges must stay valid until the queue's next wait.
    unsafe fn queue_rows(self, queue: &mut Queue<'_>, direction: Direction) -> Result<()> {
        let first = Span::between(direction, self.host.begin, self.place.address, self.host.bytes);
        let Rows { count, stride } = self.rows;
        let rows = Strided { first, count, to_pitch: stride, from_pitch: stride };
        // SAFETY: every row stays valid on the host and the device until the queue's next wait.
        unsafe { queue.copy_rows(direction, rows, self.place.allocation) }
    }

    fn notify(self, queue: &Queue<'_>, direction: Direction) {
        let device = queue.device();
        if device.has_listener() {
            for (begin, Place { address, .. }) in self.rows() {
                device.notify(|| Activity::Transfer {
                    queue: queue.id(),
                    direction,
                    host: Variable { begin, ..self.host },
                    address,
                });
            }
        }
    }
}

/// A pointer to store on the device, after every upload.
#[derive(Clone, Copy)]
pub(super) struct Patch {
    pub(super) host: usize,
    /// The name of the variable that contains the pointer.
    pub(super) name: Text,
    pub(super) place: Place,
    pub(super) value: usize,
}

pub(super) struct Plan {
    uploads: List<Transfer>,
    patches: List<Patch>,
    downloads: List<Transfer>,
    /// The host address and value of each word of an attached pointer that a download will
    /// overwrite, to be restored afterwards.
    preserved: List<(usize, usize)>,
}

impl Plan {
    pub(super) fn new(heap: Heap, items: usize) -> Result<Self> {
        Ok(Self {
            uploads: List::new(heap, items)?,
            patches: List::new(heap, items)?,
            downloads: List::new(heap, items)?,
            preserved: List::new(heap, items)?,
        })
    }

    pub(super) fn clear(&mut self) {
        self.uploads.clear();
        self.patches.clear();
        self.downloads.clear();
        self.preserved.clear();
    }

    pub(super) fn has_writes(&self) -> bool {
        !self.uploads.is_empty() || !self.patches.is_empty()
    }

    pub(super) fn has_downloads(&self) -> bool {
        !self.downloads.is_empty()
    }

    /// Whether all downloads are already in staging, are small, and cover no attached pointer.
    pub(super) fn is_only_a_small_delivery(&self) -> bool {
        const SMALL: usize = 2 << 10;
        self.preserved.is_empty()
            && self.downloads.iter().all(|download| download.is_staged)
            && self.downloads.iter().map(|download| download.host.bytes).sum::<usize>() <= SMALL
    }

    /// Whether all uploads and patches fit in `batch`'s staging buffer, with no copy queued.
    pub(super) fn fits(&self, queue: &mut Queue<'_>, batch: &Batch<'_>) -> bool {
        let (limit, mut count, mut bytes) = (always_packed(queue.device()), 0, 0);
        for upload in self.uploads.iter() {
            if upload.host.bytes > limit
                || upload.rows.count >= FEWEST_STRIDED_ROWS
                || queue
                    .find_obstruction(Direction::Up, upload.host.begin, upload.extent())
                    .is_some()
            {
                return false;
            }
            count += upload.rows.count;
            bytes += upload.rows.count * upload.host.bytes;
        }
        batch.has_room(count + self.patches.len(), bytes + WORD * self.patches.len())
    }

    /// Adds an upload without patching the attached pointers that it covers.
    pub(super) fn upload_plain(&mut self, transfer: Transfer) -> Result<()> {
        self.uploads.push(transfer).map(drop)
    }

    pub(super) fn patch(&mut self, patch: Patch) -> Result<()> {
        self.patches.push(patch).map(drop)
    }

    /// Adds the upload of `slot`, and patches that restore the device values of its attached
    /// pointers.
    pub(super) fn upload(
        &mut self,
        table: &Table<'_>,
        slot: &Slot,
        mapping_use: &mut MappingUse,
    ) -> Result<()> {
        let transfer = Transfer::of(slot, mapping_use);
        for (host, Attachment { value, .. }) in transfer.attachments(table, mapping_use.id) {
            let place = mapping_use.mapping.translate(host);
            self.patch(Patch { host, name: slot.item.name, place, value })?;
        }
        mapping_use.is_written |= transfer.host.bytes > 0;
        append(&mut self.uploads, &mut mapping_use.last_transfer[0], transfer, slot.is_component)
    }

    /// Adds the download of `slot`, and saves the host values of its attached pointers.
    pub(super) fn download(
        &mut self,
        table: &Table<'_>,
        slot: &Slot,
        mapping_use: &mut MappingUse,
    ) -> Result<()> {
        let transfer = Transfer::of(slot, mapping_use);
        for (host, attachment) in transfer.attachments(table, mapping_use.id) {
            for word in (0..attachment.bytes / WORD).map(|index| host + index * WORD) {
                // SAFETY: the pointer lies in the slot's host range, which stays valid until the
                // construct ends: only `Region::push` makes slots.
                let value = unsafe { (word as *const usize).read_unaligned() };
                self.preserved.push((word, value))?;
            }
        }
        if slot.is_read_ahead {
            return self.downloads.push(Transfer { is_staged: true, ..transfer }).map(drop);
        }
        append(&mut self.downloads, &mut mapping_use.last_transfer[1], transfer, slot.is_component)
    }

    /// Queues the uploads, the patches and the downloads, in that order. `before` is called with
    /// the host address of each upload before it is queued, and with `None` after the last.
    ///
    /// # Safety
    ///
    /// The host and device ranges of each copy must stay valid until the queue's next wait.
    pub(super) unsafe fn enqueue_copies(
        &self,
        queue: &mut Queue<'_>,
        mut before: impl FnMut(Option<usize>),
    ) -> Result<()> {
        let device = queue.device();
        // Newly allocated memory above this address is unwritten, so a merged upload may cover it.
        let mut written_up_to = 0;
        for &upload in self.uploads.iter() {
            before(Some(upload.host.begin));
            upload.notify(queue, Direction::Up);
            queue.label.name = upload.host.name;
            let (Transfer { host, place, .. }, mut slack) = (upload, 0);
            if let Some(fresh_from) = upload.fresh_from {
                slack = place.address.saturating_sub(fresh_from.max(written_up_to));
                written_up_to = written_up_to.max(place.address + upload.extent());
            }
            // SAFETY: both ranges of `upload` stay valid until the queue's next wait.
            unsafe {
                match upload.rows {
                    Rows::ONE => queue.write(place, host.begin, host.bytes, slack),
                    _ => upload.queue_rows(queue, Direction::Up),
                }
            }?;
        }
        before(None);
        for &Patch { host, name, place, value } in self.patches.iter() {
            let host = Variable { begin: host, bytes: WORD, name };
            device.notify(|| Activity::Transfer {
                queue: queue.id(),
                direction: Direction::Up,
                host,
                address: place.address,
            });
            // SAFETY: `place` stays allocated until the queue's next wait.
            unsafe { queue.write_word(place, value) }?;
        }
        for &download in self.downloads.iter() {
            download.notify(queue, Direction::Down);
            queue.label.name = download.host.name;
            if !download.is_staged {
                // SAFETY: both ranges of `download` stay valid until the queue's next wait.
                unsafe { download.queue_rows(queue, Direction::Down) }?;
            }
        }
        Ok(())
    }

    /// Writes back the host values of the attached pointers that the downloads overwrote.
    ///
    /// # Safety
    ///
    /// The host memory of the downloads must be valid.
    pub(super) unsafe fn restore_host_pointers(&self) {
        for &(address, word) in self.preserved.iter() {
            // SAFETY: `download` read `word` from `address`, and that host memory is still valid.
            unsafe { (address as *mut usize).write_unaligned(word) };
        }
    }
}

/// Appends `transfer`, or with `may_join` merges it into `list[last]` if it starts inside or right
/// after that. A mapper passes an array element by element, and this makes it one copy.
fn append(
    list: &mut List<Transfer>,
    last: &mut Option<usize>,
    transfer: Transfer,
    may_join: bool,
) -> Result<()> {
    let Variable { begin, bytes, .. } = transfer.host;
    if let Some(previous) = last.filter(|_| may_join).map(|index| &mut list[index])
        && previous.rows == Rows::ONE
        && (previous.host.begin..=previous.host.begin + previous.host.bytes).contains(&begin)
    {
        previous.host.bytes = previous.host.bytes.max(begin + bytes - previous.host.begin);
    } else if bytes > 0 {
        *last = Some(list.push(transfer)?);
    }
    Ok(())
}
