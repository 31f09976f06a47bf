//! The copies that a construct decided on under the table's lock, to be made after it.

use super::Table;
use super::uses::MappingUse;
use crate::base::storage::{Heap, List};
use crate::device::Batch;
use crate::device::activity::Activity;
use crate::driver::{Direction, Span, Strided};
use crate::mapping::{Rows, Slot, WORD};
use crate::pool::Place;
use crate::queue::{FEWEST_STRIDED_ROWS, Queue, always_packed};
use crate::{Result, Text, Variable};

#[derive(Clone, Copy)]
pub(super) struct Transfer {
    pub(super) host: Variable,
    pub(super) place: Place,
    rows: Rows,
    /// As in [`Hold`].
    fresh_from: Option<usize>,
    /// Whether the queue has read it ahead.
    is_staged: bool,
}

impl Transfer {
    pub(super) fn new(host: Variable, place: Place, fresh_from: Option<usize>) -> Self {
        Self { host, place, rows: Rows::ONE, fresh_from, is_staged: false }
    }

    /// The part of `slot` that lies in the mapping, which an implicit item may overhang.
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

    /// The host address and the place of each row.
    fn rows(self) -> impl Iterator<Item = (usize, Place)> {
        let offsets = (0..self.rows.count).map(move |row| row * self.rows.stride);
        offsets.map(move |offset| (self.host.begin + offset, self.place.plus(offset)))
    }

    /// From the start of the first row to the end of the last.
    fn extent(self) -> usize {
        self.rows.extent(self.host.bytes).unwrap_or(0)
    }

    /// Gives `queue` every row.
    ///
    /// # Safety
    ///
    /// Both sides must stay valid until the queue's next wait.
    unsafe fn queue_rows(self, queue: &mut Queue<'_>, direction: Direction) -> Result<()> {
        let first = Span::between(direction, self.host.begin, self.place.address, self.host.bytes);
        let Rows { count, stride } = self.rows;
        let rows = Strided { first, count, to_pitch: stride, from_pitch: stride };
        // SAFETY: the caller vouches for both sides.
        unsafe { queue.copy_rows(direction, rows, self.place.allocation) }
    }

    fn announce(self, queue: &Queue<'_>, direction: Direction) {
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
    /// Of what the pointer lies in.
    pub(super) name: Text,
    pub(super) place: Place,
    pub(super) value: usize,
}

pub(super) struct Plan {
    uploads: List<Transfer>,
    patches: List<Patch>,
    downloads: List<Transfer>,
    /// Words of attached pointers on the host, by address, that a download will overwrite.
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

    /// Whether its downloads have been read ahead, are small, and cover no attached pointer.
    pub(super) fn is_only_a_small_delivery(&self) -> bool {
        const SMALL: usize = 2 << 10;
        self.preserved.is_empty()
            && self.downloads.iter().all(|download| download.is_staged)
            && self.downloads.iter().map(|download| download.host.bytes).sum::<usize>() <= SMALL
    }

    /// Whether every write is sure to be packed into `batch`, with none sent.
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

    /// Adds an upload that has nothing to do with attachments.
    pub(super) fn upload_plain(&mut self, transfer: Transfer) -> Result<()> {
        self.uploads.push(transfer).map(drop)
    }

    pub(super) fn patch(&mut self, patch: Patch) -> Result<()> {
        self.patches.push(patch).map(drop)
    }

    /// Adds the upload of `slot`. The pointers that are attached in it stay so.
    pub(super) fn upload(
        &mut self,
        table: &Table<'_>,
        slot: &Slot,
        mapping_use: &mut MappingUse,
    ) -> Result<()> {
        let transfer = Transfer::of(slot, mapping_use);
        for (begin, _) in transfer.rows() {
            for (host, attachment) in
                table.attachments_in(mapping_use.id, begin..begin + transfer.host.bytes)
            {
                self.patch(Patch {
                    host,
                    name: slot.item.name,
                    place: mapping_use.mapping.translate(host),
                    value: attachment.value,
                })?;
            }
        }
        mapping_use.is_written |= transfer.host.bytes > 0;
        append(&mut self.uploads, &mut mapping_use.last_transfer[0], transfer, slot.is_component)
    }

    /// Adds the download of `slot`. The host's pointers that are attached in it keep their values.
    ///
    /// # Safety
    ///
    /// The mapping's host memory must be valid.
    pub(super) unsafe fn download(
        &mut self,
        table: &Table<'_>,
        slot: &Slot,
        mapping_use: &mut MappingUse,
    ) -> Result<()> {
        let transfer = Transfer::of(slot, mapping_use);
        for (begin, _) in transfer.rows() {
            for (host, attachment) in
                table.attachments_in(mapping_use.id, begin..begin + transfer.host.bytes)
            {
                for word in (0..attachment.bytes / WORD).map(|index| host + index * WORD) {
                    // SAFETY: the pointer lies in the mapping.
                    let value = unsafe { (word as *const usize).read_unaligned() };
                    self.preserved.push((word, value))?;
                }
            }
        }
        if slot.is_read_ahead {
            return self.downloads.push(Transfer { is_staged: true, ..transfer }).map(drop);
        }
        append(&mut self.downloads, &mut mapping_use.last_transfer[1], transfer, slot.is_component)
    }

    /// Gives every copy to `queue`. `before` gets the host address of each upload first, and
    /// `None` after the last.
    ///
    /// # Safety
    ///
    /// Both sides of each must stay valid until the queue's next wait.
    pub(super) unsafe fn queue(
        &self,
        queue: &mut Queue<'_>,
        mut before: impl FnMut(Option<usize>),
    ) -> Result<()> {
        let device = queue.device();
        // Fresh memory above this address holds nothing yet, so a copy may run over it.
        let mut written_up_to = 0;
        for &upload in self.uploads.iter() {
            before(Some(upload.host.begin));
            upload.announce(queue, Direction::Up);
            queue.subject.name = upload.host.name;
            let (Transfer { host, place, .. }, mut slack) = (upload, 0);
            if let Some(fresh_from) = upload.fresh_from {
                slack = place.address.saturating_sub(fresh_from.max(written_up_to));
                written_up_to = written_up_to.max(place.address + upload.extent());
            }
            // SAFETY: the caller vouches for both sides.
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
            // SAFETY: the caller vouches for the place.
            unsafe { queue.write_word(place, value) }?;
        }
        for &download in self.downloads.iter() {
            download.announce(queue, Direction::Down);
            queue.subject.name = download.host.name;
            if !download.is_staged {
                // SAFETY: the caller vouches for both sides.
                unsafe { download.queue_rows(queue, Direction::Down) }?;
            }
        }
        Ok(())
    }

    /// # Safety
    ///
    /// The host memory of the downloads must be valid.
    pub(super) unsafe fn restore_host_pointers(&self) {
        for &(address, word) in self.preserved.iter() {
            // SAFETY: the word was read from there.
            unsafe { (address as *mut usize).write_unaligned(word) };
        }
    }
}

/// A mapper gives an array element by element. Joining those makes one copy of the whole.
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
