//! The work of `omp_target_memcpy` and its relatives.

use super::Accelerator;
use crate::base::{DeviceRange, HostRange};
use crate::device::activity::Activity;
use crate::driver::{Direction, Span};
use crate::queue::Queue;
use crate::{Result, Text};

/// Memory that a routine was given.
#[derive(Clone, Copy)]
pub enum Location<'a> {
    /// On the host.
    Host(HostRange),
    /// On this device.
    Device(&'a Accelerator, DeviceRange),
}

/// Where a block lies in an array. Each slice has one value per dimension, outermost first.
#[derive(Clone, Copy)]
pub struct Rectangle<'a> {
    /// The array's size, in elements.
    pub dimensions: &'a [usize],
    /// The block's first element.
    pub offsets: &'a [usize],
}

impl Rectangle<'_> {
    /// The size of the array. It is `usize::MAX` if that overflows, or `volume` does not fit in it.
    pub fn array_bytes(self, volume: &[usize], element: usize) -> usize {
        let bytes = self.dimensions.iter().fold(element, |bytes, &size| bytes.saturating_mul(size));
        let ends =
            self.offsets.iter().zip(volume).map(|(&offset, &count)| offset.saturating_add(count));
        if ends.zip(self.dimensions).all(|(end, &size)| end <= size) { bytes } else { usize::MAX }
    }
}

/// The rows of one 2D copy. Each pair is the destination's value, then the source's.
#[derive(Clone, Copy)]
struct Copy2d {
    offsets: [usize; 2],
    pitches: [usize; 2],
    count: usize,
    bytes: usize,
}

/// Copies each of `rows`, and waits.
fn copy_rows(
    to: Location<'_>,
    from: Location<'_>,
    mut rows: impl Iterator<Item = Copy2d>,
) -> Result<()> {
    macro_rules! side {
        ($range:expr, $rows:ident[$side:expr]) => {
            $range.part($rows.offsets[$side], usize::MAX).rows(
                $rows.count,
                $rows.bytes,
                $rows.pitches[$side],
            )
        };
    }
    let mut transfer = |queue: &mut Queue<'_>, direction, host: HostRange, device: DeviceRange| {
        let is_download = direction == Direction::Down;
        rows.try_for_each(|rows| {
            let (host, device) = (
                side!(host, rows[usize::from(!is_download)]),
                side!(device, rows[usize::from(is_download)]),
            );
            if queue.device().has_listener() {
                queue.report_rows(direction, Text::NONE, host, device);
            }
            queue.copy_rows(is_download, host, device)
        })
    };
    match (to, from) {
        (Location::Device(device, to), Location::Host(from)) => {
            device.environment().with_queue(|queue| transfer(queue, Direction::Up, from, to))
        }
        (Location::Host(to), Location::Device(device, from)) => {
            device.environment().with_queue(|queue| transfer(queue, Direction::Down, to, from))
        }
        (Location::Host(to), Location::Host(from)) => {
            let pairs =
                rows.flat_map(|rows| side!(to, rows[0]).iter().zip(side!(from, rows[1]).iter()));
            pairs.for_each(|(to, from)| to.copy_from(from));
            Ok(())
        }
        (Location::Device(target, to), Location::Device(source, from)) => {
            let mut pairs =
                rows.flat_map(|rows| side!(to, rows[0]).iter().zip(side!(from, rows[1]).iter()));
            target.environment().settle()?;
            source.environment().with_queue(|queue| {
                pairs.try_for_each(|(to, from)| {
                    let span = Span { to: to.address(), from: from.address(), bytes: to.bytes() };
                    queue
                        .device()
                        .notify(|| Activity::Exchange { target: target.device().number(), span });
                    queue.copy_across(target.device(), to, from)
                })
            })
        }
    }
}

/// Copies `bytes`, and waits.
pub fn copy(to: Location<'_>, from: Location<'_>, bytes: usize) -> Result<()> {
    copy_rows(
        to,
        from,
        core::iter::once(Copy2d { offsets: [0; 2], pitches: [0; 2], count: 1, bytes }),
    )
}

/// Copies a block of `volume` elements from the second array to the first, and waits. Each array
/// has the size that its side's [`Rectangle::array_bytes`] gives.
pub fn copy_rectangle(
    [to, from]: [Location<'_>; 2],
    sides: [Rectangle<'_>; 2],
    volume: &[usize],
    element: usize,
) -> Result<()> {
    // Collapse trailing dimensions that both sides copy in full. `outermost_joined` gives the
    // dimension, among the first `rank`, that they collapse into.
    let is_whole = |index: usize| sides.iter().all(|side| volume[index] == side.dimensions[index]);
    let outermost_joined = |rank: usize| (1..rank).rfind(|&index| !is_whole(index)).unwrap_or(0);
    let outer = outermost_joined(volume.len());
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
    let count = volume[outermost_joined(outer)..outer].iter().product::<usize>();
    let pitches = sides.map(|side| side.dimensions[outer..].iter().product::<usize>() * element);
    let firsts = (0..volume[..outer].iter().product()).step_by(count.max(1));
    let rows =
        |row| Copy2d { offsets: sides.map(|side| offset_of(side, row)), pitches, count, bytes };
    copy_rows(to, from, firsts.map(rows))
}

/// Sets every byte to `value`, and waits.
pub fn fill(to: Location<'_>, value: u8) -> Result<()> {
    match to {
        Location::Device(device, range) => {
            device.environment().with_queue(|queue| queue.fill(range, value))?;
        }
        Location::Host(range) => range.fill(value),
    }
    Ok(())
}
