//! The copies that a construct plans with the mapping table locked, and queues after unlocking it.

use super::Table;
use super::uses::MappingUse;
use crate::base::storage::{Heap, Id, List};
use crate::base::{DeviceRange, HostRange, OnHost, Pitched};
use crate::device::Batch;
use crate::device::activity::Activity;
use crate::driver::Direction;
use crate::mapping::{Attachment, Rows, Slot, WORD};
use crate::queue::{FEWEST_STRIDED_ROWS, Queue, always_packed};
use crate::{Result, Text, Variable};

/// What going through a plan does with each copy.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pass {
    /// Queues it. This alone may be done with the table locked.
    Queue,
    /// Tells the listener of it.
    Report,
    Both,
}

/// One planned upload or download.
#[derive(Clone, Copy)]
pub(super) struct PlannedCopy {
    /// From the start of the first row to the end of the last.
    pub(super) host: HostRange,
    pub(super) device: DeviceRange,
    name: Text,
    rows: Rows,
    /// See [`MappingUse::allocated_from`].
    allocated_from: Option<usize>,
    /// Whether [`Queue::read_ahead`] has already downloaded it to the staging buffer.
    is_staged: bool,
    /// Whether its map clause copies the range back too.
    comes_back: bool,
}

impl PlannedCopy {
    pub(super) fn new(
        host: HostRange,
        name: Text,
        device: DeviceRange,
        allocated_from: Option<usize>,
    ) -> Self {
        let device = device.part(0, host.bytes());
        Self {
            host,
            device,
            name,
            rows: Rows::ONE,
            allocated_from,
            is_staged: false,
            comes_back: false,
        }
    }

    /// The part of `slot` that lies inside the mapping. An implicit item may extend beyond it.
    #[inline(always)]
    pub(super) fn of(slot: &Slot, MappingUse { mapping, allocated_from, .. }: &MappingUse) -> Self {
        let host = slot.memory.within(mapping.host.begin..mapping.end());
        Self {
            rows: slot.rows,
            comes_back: slot.is_copied_back(),
            ..Self::new(host, slot.item.name, mapping.copy_of(host), *allocated_from)
        }
    }

    fn row_bytes(&self) -> usize {
        self.host.bytes().saturating_sub((self.rows.count - 1) * self.rows.stride)
    }

    fn host_rows(&self) -> Pitched<OnHost> {
        self.host.rows(self.rows.count, self.row_bytes(), self.rows.stride)
    }

    /// Visits the attached pointers that it copies, by host address. It must lie in mapping `id`.
    #[inline(always)]
    fn for_each_attachment(
        &self,
        table: &Table<'_>,
        id: Id,
        mut visit: impl FnMut(usize, Attachment) -> Result<()>,
    ) -> Result<()> {
        if !table.has_attachments(id) {
            return Ok(());
        }
        let rows = self.host_rows().iter();
        rows.flat_map(|row| table.attachments_in(id, row.address()..row.end()))
            .try_for_each(|(host, attachment)| visit(host, attachment))
    }

    /// Tells the listener of it, and queues it unless it is staged. `slack` is as for [`Queue::write`].
    #[inline(always)]
    fn enqueue(
        &self,
        queue: &mut Queue<'_>,
        pass: Pass,
        direction: Direction,
        slack: usize,
    ) -> Result<()> {
        let Self { host, device, name, rows: Rows { count, stride }, .. } = *self;
        let is_download = direction == Direction::Down;
        let device_rows = || device.rows(count, self.row_bytes(), stride);
        if pass != Pass::Queue && queue.device().has_listener() {
            queue.report_rows(direction, name, self.host_rows(), device_rows());
        }
        (queue.label.name, queue.label.comes_back) = (name, self.comes_back);
        match count {
            _ if self.is_staged || pass == Pass::Report => Ok(()),
            1 if is_download => queue.read(host, device),
            1 => queue.write(device, host, slack),
            _ => queue.copy_rows(is_download, self.host_rows(), device_rows()),
        }
    }
}

/// A pointer to store on the device, after every upload.
#[derive(Clone, Copy)]
pub(super) struct Patch {
    pub(super) host: usize,
    /// The name of the variable that contains the pointer.
    pub(super) name: Text,
    pub(super) to: DeviceRange,
    pub(super) value: usize,
}

pub(super) struct Plan {
    uploads: List<PlannedCopy>,
    patches: List<Patch>,
    downloads: List<PlannedCopy>,
    /// Each word of an attached pointer that a download will overwrite, with the value to restore.
    preserved: List<(HostRange, [u8; WORD])>,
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
    pub(super) fn is_small_and_all_staged(&self) -> bool {
        const SMALL: usize = 2 << 10;
        self.preserved.is_empty()
            && self.downloads.iter().all(|download| download.is_staged)
            && self.downloads.iter().map(|download| download.host.bytes()).sum::<usize>() <= SMALL
    }

    /// Whether all uploads and patches fit in `batch`'s staging buffer, with no copy queued.
    pub(super) fn fits(&self, queue: &mut Queue<'_>, batch: &Batch<'_>) -> bool {
        let (limit, mut count, mut bytes) = (always_packed(queue.device()), 0, 0);
        for upload in self.uploads.iter() {
            if upload.row_bytes() > limit
                || upload.rows.count >= FEWEST_STRIDED_ROWS
                || queue.find_obstruction(upload.host, false).is_some()
            {
                return false;
            }
            count += upload.rows.count;
            bytes += upload.rows.count * upload.row_bytes();
        }
        batch.has_room(count + self.patches.len(), bytes + WORD * self.patches.len())
    }

    /// Adds an upload without patching the attached pointers that it covers.
    pub(super) fn upload_plain(&mut self, copy: PlannedCopy) -> Result<()> {
        self.uploads.push(copy).map(drop)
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
        let copy = PlannedCopy::of(slot, mapping_use);
        copy.for_each_attachment(table, mapping_use.id, |host, Attachment { value, .. }| {
            let to = mapping_use.mapping.copy.part(host - mapping_use.mapping.host.begin, WORD);
            self.patch(Patch { host, name: slot.item.name, to, value })
        })?;
        mapping_use.is_written |= copy.host.bytes() > 0;
        append(&mut self.uploads, &mut mapping_use.last_upload, copy, slot.is_component)
    }

    /// Adds the download of `slot`, and saves the host values of its attached pointers.
    pub(super) fn download(
        &mut self,
        table: &Table<'_>,
        slot: &Slot,
        mapping_use: &mut MappingUse,
    ) -> Result<()> {
        let copy = PlannedCopy::of(slot, mapping_use);
        copy.for_each_attachment(table, mapping_use.id, |host, attachment| {
            for word in (0..attachment.bytes / WORD).map(|index| host + index * WORD) {
                let word = copy.host.within(word..word + WORD);
                self.preserved.push((word, word.read()))?;
            }
            Ok(())
        })?;
        if slot.is_read_ahead {
            return self.downloads.push(PlannedCopy { is_staged: true, ..copy }).map(drop);
        }
        append(&mut self.downloads, &mut mapping_use.last_download, copy, slot.is_component)
    }

    /// Goes through the uploads, the patches and the downloads, in that order. `report_mappings` gets
    /// the host address of each upload before it is queued, and with `None` after the last.
    pub(super) fn go_through(
        &self,
        queue: &mut Queue<'_>,
        pass: Pass,
        mut report_mappings: impl FnMut(Option<usize>),
    ) -> Result<()> {
        // Newly allocated memory above this address is unwritten, so a merged upload may cover it.
        let mut written_up_to = 0;
        for upload in self.uploads.iter() {
            report_mappings(Some(upload.host.address()));
            let mut slack = 0;
            if let Some(allocated_from) = upload.allocated_from {
                slack = upload.device.address().saturating_sub(allocated_from.max(written_up_to));
                written_up_to = written_up_to.max(upload.device.end());
            }
            upload.enqueue(queue, pass, Direction::Up, slack)?;
        }
        report_mappings(None);
        for &Patch { host, name, to, value } in self.patches.iter() {
            let (host, address) = (Variable { begin: host, bytes: WORD, name }, to.address());
            let direction = Direction::Up;
            if pass != Pass::Queue {
                queue.device().notify(|| Activity::Transfer {
                    queue: queue.id(),
                    direction,
                    host,
                    address,
                    content: None,
                });
            }
            if pass != Pass::Report {
                queue.write_bytes(to, &value.to_ne_bytes())?;
            }
        }
        self.downloads
            .iter()
            .try_for_each(|download| download.enqueue(queue, pass, Direction::Down, 0))
    }

    /// Writes back the host values of the attached pointers that the downloads overwrote.
    pub(super) fn restore_host_pointers(&self) {
        self.preserved.iter().for_each(|(word, value)| word.write(value));
    }
}

/// Appends `copy`, or with `may_join` merges it into `list[last]` if it starts inside or right
/// after that. A mapper passes an array element by element, and this makes it one copy.
#[inline(always)]
fn append(
    list: &mut List<PlannedCopy>,
    last: &mut Option<usize>,
    copy: PlannedCopy,
    may_join: bool,
) -> Result<()> {
    if let Some(previous) = last.filter(|_| may_join).map(|index| &mut list[index])
        && previous.rows == Rows::ONE
        && let Some(both) = previous.host.join(copy.host).zip(previous.device.join(copy.device))
    {
        (previous.host, previous.device) = both;
    } else if copy.host.bytes() > 0 {
        *last = Some(list.push(copy)?);
    }
    Ok(())
}
