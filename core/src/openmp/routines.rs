//! The work of `omp_target_memcpy` and its relatives.

#![allow(unsafe_code, reason = "it copies the program's raw ranges")]

use core::ops::Range;
use core::ptr;

use super::Accelerator;
use crate::device::activity::Activity;
use crate::driver::{Direction, Span, Strided};
use crate::queue::Queue;
use crate::{Error, Result, Text, Variable};

/// An address on a device, or on the host.
#[derive(Clone, Copy)]
pub struct Location<'a> {
    /// `None` for the host.
    pub device: Option<&'a Accelerator>,
    /// The address.
    pub address: usize,
}

impl Location<'_> {
    /// The range of `bytes` from this address. Fails if it is null, or ends above `isize::MAX`.
    pub fn range(self, bytes: usize) -> Result<Range<usize>> {
        let end = self
            .address
            .checked_add(bytes)
            .filter(|&end| self.address != 0 && isize::try_from(end).is_ok());
        let bad = Error::BadRange(Variable { begin: self.address, bytes, name: Text::NONE });
        Ok(self.address..end.ok_or(bad)?)
    }
}

/// Where a block lies in an array. Each slice has one value per dimension, outermost first.
#[derive(Clone, Copy)]
pub struct Rectangle<'a> {
    /// The start of the array.
    pub array: Location<'a>,
    /// The array's size, in elements.
    pub dimensions: &'a [usize],
    /// The block's first element.
    pub offsets: &'a [usize],
}

/// Copies rows between two locations.
struct Route<'a, 'l> {
    to: Location<'a>,
    from: Location<'a>,
    queue: Option<&'l mut Queue<'static>>,
}

impl<'a> Route<'a, '_> {
    /// Runs `work` on a route, and waits for its copies.
    fn with(
        to: Location<'a>,
        from: Location<'a>,
        work: impl FnOnce(Route<'a, '_>) -> Result<()>,
    ) -> Result<()> {
        match from.device.or(to.device) {
            Some(device) => device
                .environment()
                .with_queue(|queue| work(Route { to, from, queue: Some(queue) })),
            None => work(Route { to, from, queue: None }),
        }
    }

    /// # Safety
    ///
    /// Both sides of each row must be valid until the route's work is over.
    unsafe fn copy(&mut self, rows: Strided) -> Result<()> {
        let Some(queue) = &mut self.queue else {
            // SAFETY: both sides of each row are valid, and on the host as there is no queue.
            rows.spans().for_each(|row| unsafe { row.copy_here() });
            return Ok(());
        };
        let (direction, remote) = match (self.to.device, self.from.device) {
            (_, None) => (Direction::Up, self.to),
            (None, _) => (Direction::Down, self.from),
            (Some(target), _) => {
                let target = target.device();
                return rows.spans().try_for_each(|span| {
                    queue.device().notify(|| Activity::Exchange { target: target.number(), span });
                    // SAFETY: both sides of each row stay valid until the route's wait.
                    unsafe { queue.copy_across(target, span) }
                });
            }
        };
        let (device, queue_id) = (queue.device(), queue.id());
        if device.has_listener() {
            for Span { to, from, bytes } in rows.spans() {
                let (begin, address) =
                    if direction == Direction::Up { (from, to) } else { (to, from) };
                let host = Variable { begin, bytes, name: Text::NONE };
                device.notify(|| Activity::Transfer { queue: queue_id, direction, host, address });
            }
        }
        // SAFETY: both sides stay valid until the route's wait, and the device side of one call is
        // one array, so it lies in one allocation.
        unsafe { queue.copy_rows(direction, rows, remote.address) }
    }
}

/// Copies `bytes`, and waits.
///
/// # Safety
///
/// Each range must be valid memory of its location's device, or of the host.
pub unsafe fn copy(to: Location<'_>, from: Location<'_>, bytes: usize) -> Result<()> {
    to.range(bytes).and(from.range(bytes))?;
    let first = Span { to: to.address, from: from.address, bytes };
    let row = Strided { first, count: 1, to_pitch: 0, from_pitch: 0 };
    // SAFETY: both ranges are valid, and `Route::with` waits for the copy.
    Route::with(to, from, |mut route| unsafe { route.copy(row) })
}

/// Copies a block of `volume` elements from one array to another, and waits.
///
/// # Safety
///
/// Each array must be valid memory of its location's device, or of the host.
pub unsafe fn copy_rectangle(
    to: Rectangle<'_>,
    from: Rectangle<'_>,
    volume: &[usize],
    element: usize,
) -> Result<()> {
    for side in [to, from] {
        let bytes = side.dimensions.iter().fold(element, |bytes, &size| bytes.saturating_mul(size));
        let ends =
            side.offsets.iter().zip(volume).map(|(&offset, &count)| offset.saturating_add(count));
        let fits = ends.zip(side.dimensions).all(|(end, &size)| end <= size);
        side.array.range(if fits { bytes } else { usize::MAX })?;
    }
    // Collapse trailing dimensions that both sides copy in full. `outermost_joined` gives the
    // dimension, among the first `rank`, that they collapse into.
    let is_whole = |index: usize| {
        volume[index] == to.dimensions[index] && volume[index] == from.dimensions[index]
    };
    let outermost_joined = |rank: usize| (1..rank).rfind(|&index| !is_whole(index)).unwrap_or(0);
    let outer = outermost_joined(volume.len());
    let bytes = volume[outer..].iter().product::<usize>() * element;

    let address_of = |side: Rectangle<'_>, mut row: usize| {
        let (mut address, mut pitch) = (side.array.address, element);
        for index in (0..volume.len()).rev() {
            let count = if index < outer { volume[index] } else { 1 };
            address += (side.offsets[index] + row % count) * pitch;
            (row, pitch) = (row / count, pitch * side.dimensions[index]);
        }
        address
    };
    let rows = volume[..outer].iter().product();
    let count = volume[outermost_joined(outer)..outer].iter().product::<usize>();
    let [to_pitch, from_pitch] =
        [to, from].map(|side| side.dimensions[outer..].iter().product::<usize>() * element);
    Route::with(to.array, from.array, |mut route| {
        (0..rows).step_by(count.max(1)).try_for_each(|row| {
            let first = Span { to: address_of(to, row), from: address_of(from, row), bytes };
            // SAFETY: both arrays are valid, and the check above keeps the rows inside them.
            unsafe { route.copy(Strided { first, count, to_pitch, from_pitch }) }
        })
    })
}

/// Sets `bytes` to `value`, and waits.
///
/// # Safety
///
/// The range must be valid memory of its location's device, or of the host.
pub unsafe fn fill(to: Location<'_>, bytes: usize, value: u8) -> Result<()> {
    let range = to.range(bytes)?;
    // SAFETY: the range is valid on `to.device`, or on the host if that is `None`.
    unsafe {
        match to.device {
            Some(device) => device.environment().with_queue(|queue| queue.fill(range, value))?,
            None => ptr::write_bytes(range.start as *mut u8, value, bytes),
        }
    }
    Ok(())
}
