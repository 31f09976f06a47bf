//! Copies many short rows with one 2D copy to or from the staging buffer.

#![allow(unsafe_code, reason = "it copies raw ranges")]

use super::{Queue, StreamState, always_packed};
use crate::Result;
use crate::device::Batch;
use crate::device::activity::Work;
use crate::driver::{Direction, Span, Strided};
use crate::pool::Place;

/// The fewest rows that get a 2D copy. The extra driver call costs about as much as packing this
/// many rows with the construct's other small copies.
pub(crate) const FEWEST_STRIDED_ROWS: usize = 32;

impl Queue<'_> {
    /// As a [`write`](Self::write) or a [`read`](Self::read) of each row. On the device, all rows
    /// lie in this [`allocation`](Place::allocation).
    ///
    /// # Safety
    ///
    /// As for `write` or `read` of each row.
    pub(crate) unsafe fn copy_rows(
        &mut self,
        direction: Direction,
        rows: Strided,
        allocation: usize,
    ) -> Result<()> {
        let (bytes, is_down) = (rows.first.bytes, direction == Direction::Down);
        let (host, host_pitch, pitch) = match is_down {
            true => (rows.first.to, rows.to_pitch, rows.from_pitch),
            false => (rows.first.from, rows.from_pitch, rows.to_pitch),
        };
        let is_one_copy = rows.count >= FEWEST_STRIDED_ROWS
            && (1..=always_packed(self.device)).contains(&bytes)
            && Strided::fits(bytes, pitch)
            && self
                .find_obstruction(direction, host, (rows.count - 1) * host_pitch + bytes)
                .is_none();
        if is_one_copy {
            let copy = if is_down { Self::read_rows } else { Self::write_rows };
            // SAFETY: each chunk is a subset of `rows`, which stay valid until the next wait.
            return rows
                .chunks(Batch::CAPACITY / bytes)
                .try_for_each(|rows| unsafe { copy(self, rows) });
        }
        let place = |address| Place { address, allocation };
        // SAFETY: each span is one of `rows`, which stay valid until the next wait.
        rows.spans().try_for_each(|Span { to, from, bytes }| unsafe {
            if is_down {
                self.read(to, place(from), bytes)
            } else {
                self.write(place(to), from, bytes, 0)
            }
        })
    }

    /// # Safety
    ///
    /// As for [`write`](Self::write) of each row.
    unsafe fn write_rows(&mut self, rows: Strided) -> Result<()> {
        let (staged, pitch) = (self.reserve_staging(Direction::Up, rows)?, rows.first.bytes);
        let gathering =
            Strided { first: Span { to: staged, ..rows.first }, to_pitch: pitch, ..rows };
        let first = Span { from: staged, ..rows.first };
        // SAFETY: `staged` has room for every row and is reserved until the next wait. The rows
        // stay valid on the host and the device until then.
        unsafe {
            gathering.spans().for_each(|row| row.copy_here());
            self.queue_rows(Direction::Up, Strided { first, from_pitch: pitch, ..rows })
        }
    }

    /// # Safety
    ///
    /// As for [`read`](Self::read) of each row.
    unsafe fn read_rows(&mut self, rows: Strided) -> Result<()> {
        let (staged, pitch) = (self.reserve_staging(Direction::Down, rows)?, rows.first.bytes);
        let first = Span { to: staged, ..rows.first };
        // SAFETY: `staged` has room for every row and is reserved until the next wait. The rows
        // stay valid on the host and the device until then.
        unsafe { self.queue_rows(Direction::Down, Strided { first, to_pitch: pitch, ..rows }) }?;
        let first = Span { from: staged, ..rows.first };
        let mut scattering = Strided { first, from_pitch: pitch, ..rows }.spans();
        scattering.try_for_each(|row| self.deliveries.push(row).map(drop))
    }

    /// Sends the staged copies, and then reserves contiguous staging memory for `rows`.
    fn reserve_staging(&mut self, direction: Direction, rows: Strided) -> Result<usize> {
        self.send()?;
        loop {
            let batch =
                if direction == Direction::Down { &mut self.downloads } else { &mut self.uploads };
            if let Some(staged) = batch.reserve_staging(rows.count * rows.first.bytes)? {
                return Ok(staged);
            }
            self.make_room()?;
        }
    }

    /// # Safety
    ///
    /// As for [`Backend::copy_rows`](crate::driver::Backend::copy_rows).
    unsafe fn queue_rows(&mut self, direction: Direction, rows: Strided) -> Result<()> {
        let (device, work) = (self.device, Work::copy(direction));
        self.state = StreamState::Busy;
        // SAFETY: `rows` meets the requirements of `Backend::copy_rows`, which are this function's.
        let copy = |stream| unsafe { device.backend().copy_rows(stream, direction, rows) };
        self.progress.submit(device, work, copy)
    }
}
