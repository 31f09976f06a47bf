//! Copies evenly spaced rows. Many short ones take one 2D copy to or from the staging buffer.

use super::{Queue, StreamState, always_packed};
use crate::base::{OnDevice, OnHost, Pitched};
use crate::device::Batch;
use crate::device::activity::{Activity, Work};
use crate::driver::{Direction, Strided};
use crate::{Result, Text, Variable};

/// The fewest rows that get a 2D copy. The extra driver call costs about as much as packing this
/// many rows with the construct's other small copies.
pub(crate) const FEWEST_STRIDED_ROWS: usize = 32;

impl Queue<'_> {
    /// As a [`write`](Self::write) or a [`read`](Self::read) of each row.
    pub(crate) fn copy_rows(
        &mut self,
        is_download: bool,
        host: Pitched<OnHost>,
        device: Pitched<OnDevice>,
    ) -> Result<()> {
        let (count, bytes, pitch) = device.shape();
        let is_one_copy = count >= FEWEST_STRIDED_ROWS
            && (1..=always_packed(self.device)).contains(&bytes)
            && Strided::fits(bytes, pitch)
            && self.find_obstruction(host.extent(), is_download).is_none();
        if is_one_copy {
            let mut chunks =
                host.chunks(Batch::CAPACITY / bytes).zip(device.chunks(Batch::CAPACITY / bytes));
            return chunks
                .try_for_each(|(host, device)| self.stage_rows(is_download, host, device));
        }
        host.iter().zip(device.iter()).try_for_each(|(host, device)| {
            if is_download { self.read(host, device) } else { self.write(device, host, 0) }
        })
    }

    /// Tells the listener of the copy of each row.
    #[cold]
    pub(crate) fn report_rows(
        &mut self,
        direction: Direction,
        name: Text,
        host: Pitched<OnHost>,
        device: Pitched<OnDevice>,
    ) {
        let (is_one_row, is_written) = (host.shape().0 == 1, direction == Direction::Down);
        for (row, copy) in host.iter().zip(device.iter()) {
            let content = if is_one_row { self.readable(row, is_written) } else { None };
            self.device.notify(|| Activity::Transfer {
                queue: self.id(),
                direction,
                host: Variable { begin: row.address(), bytes: row.bytes(), name },
                address: copy.address(),
                content,
            });
        }
    }

    /// Copies through contiguous staging memory, after the copies that were staged before.
    fn stage_rows(
        &mut self,
        is_download: bool,
        host: Pitched<OnHost>,
        device: Pitched<OnDevice>,
    ) -> Result<()> {
        let (backend, (count, bytes, _)) = (self.device.backend(), host.shape());
        self.send()?;
        let staged = loop {
            let batch = if is_download { &mut self.downloads } else { &mut self.uploads };
            match batch.reserve_staging(count * bytes)? {
                Some(staged) => break staged.rows(count, bytes, bytes),
                None => self.make_room()?,
            }
        };
        for (row, staged) in host.iter().zip(staged.iter()) {
            if is_download {
                _ = self.staged_downloads.push((row, staged))?;
            } else {
                staged.copy_from(row);
            }
        }
        self.state = StreamState::Busy;
        let copy = |stream| backend.transfer_rows(stream, is_download, staged, device);
        self.progress.submit(self.device, Work::copy(is_download), copy)
    }
}
