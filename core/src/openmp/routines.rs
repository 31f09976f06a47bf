//! The work of `omp_target_memcpy` and its relatives.

use core::ops::Range;
use core::ptr;

use super::Accelerator;
use crate::backend::{Direction, Span};
use crate::event::Event;
use crate::lane::Lane;
use crate::memory::Place;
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
    /// The `bytes` from here on, if they can be memory.
    pub fn range(self, bytes: usize) -> Result<Range<usize>> {
        let end = self
            .address
            .checked_add(bytes)
            .filter(|&end| self.address != 0 && isize::try_from(end).is_ok());
        let bad = Error::BadRange(Variable { begin: self.address, bytes, name: Text::NONE });
        Ok(self.address..end.ok_or(bad)?)
    }

    /// The program vouches that what one call touches is one allocation.
    fn place(self, offset: usize) -> Place {
        Place { address: self.address + offset, allocation: self.address }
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

/// Copies rows between two locations, each given by its offsets from them.
struct Route<'a, 'l> {
    to: Location<'a>,
    from: Location<'a>,
    lane: Option<&'l mut Lane<'static>>,
}

impl<'a> Route<'a, '_> {
    /// Runs `work` on a route, and waits for its copies.
    fn with(
        to: Location<'a>,
        from: Location<'a>,
        work: impl FnOnce(Route<'a, '_>) -> Result<()>,
    ) -> Result<()> {
        match from.device.or(to.device) {
            Some(device) => {
                device.environment().with_lane(|lane| work(Route { to, from, lane: Some(lane) }))
            }
            None => work(Route { to, from, lane: None }),
        }
    }

    /// # Safety
    ///
    /// Both rows must be valid until the route's work is over.
    unsafe fn copy(&mut self, offsets: Span) -> Result<()> {
        let (to, from, bytes) =
            (self.to.place(offsets.to), self.from.place(offsets.from), offsets.bytes);
        let span = Span { to: to.address, from: from.address, bytes };
        let announce = |lane: &Lane<'_>, direction, begin, address| {
            let host = Variable { begin, bytes, name: Text::NONE };
            lane.device().announce(|| Event::Transfer {
                lane: lane.id(),
                direction,
                host,
                address,
            });
        };
        // SAFETY: the caller vouches for both rows.
        unsafe {
            match (&mut self.lane, self.to.device, self.from.device) {
                (None, ..) => span.copy_here(),
                (Some(lane), _, None) => {
                    announce(lane, Direction::Up, span.from, span.to);
                    lane.write(to, span.from, bytes, 0)?;
                }
                (Some(lane), None, _) => {
                    announce(lane, Direction::Down, span.to, span.from);
                    lane.read(span.to, from, bytes)?;
                }
                (Some(lane), Some(target), _) => {
                    let target = target.device();
                    lane.device().announce(|| Event::Exchange { target: target.number(), span });
                    lane.copy_across(target, span)?;
                }
            }
        }
        Ok(())
    }
}

/// Copies `bytes`, and waits.
///
/// # Safety
///
/// Both ranges must be valid where they are said to be.
pub unsafe fn copy(to: Location<'_>, from: Location<'_>, bytes: usize) -> Result<()> {
    to.range(bytes).and(from.range(bytes))?;
    // SAFETY: the caller vouches for both ranges.
    Route::with(to, from, |mut route| unsafe { route.copy(Span { to: 0, from: 0, bytes }) })
}

/// Copies a block of `volume` elements from one array to another, and waits.
///
/// # Safety
///
/// Both arrays must be valid where they are said to be.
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
    // Inner dimensions that both sides take whole make one longer row.
    let is_whole = |&index: &usize| {
        volume[index] == to.dimensions[index] && volume[index] == from.dimensions[index]
    };
    let outer = (1..volume.len())
        .rev()
        .take_while(is_whole)
        .last()
        .unwrap_or(volume.len())
        .saturating_sub(1);
    let bytes = volume[outer..].iter().product::<usize>() * element;

    let offset_of = |side: Rectangle<'_>, mut row: usize| {
        let (mut offset, mut pitch) = (0, element);
        for index in (0..volume.len()).rev() {
            let count = if index < outer { volume[index] } else { 1 };
            offset += (side.offsets[index] + row % count) * pitch;
            (row, pitch) = (row / count, pitch * side.dimensions[index]);
        }
        offset
    };
    Route::with(to.array, from.array, |mut route| {
        (0..volume[..outer].iter().product()).try_for_each(|row| {
            // SAFETY: the row lies in both arrays, for which the caller vouches.
            unsafe {
                route.copy(Span { to: offset_of(to, row), from: offset_of(from, row), bytes })
            }
        })
    })
}

/// Sets `bytes` to `value`, and waits.
///
/// # Safety
///
/// The range must be valid where it is said to be.
pub unsafe fn fill(to: Location<'_>, bytes: usize, value: u8) -> Result<()> {
    let range = to.range(bytes)?;
    // SAFETY: the caller vouches for the range.
    unsafe {
        match to.device {
            Some(device) => device.environment().with_lane(|lane| lane.fill(range, value))?,
            None => ptr::write_bytes(range.start as *mut u8, value, bytes),
        }
    }
    Ok(())
}
