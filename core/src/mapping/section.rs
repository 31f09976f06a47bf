//! Turns the compiler's description of a strided section into rows.

use super::{Item, MapType, Rows};
use crate::Result;
use crate::image::Abi;

/// More than any array has: Fortran allows 15.
const MOST_DIMENSIONS: usize = 16;

/// Clang's record for one dimension. Records come outermost first. An extra last one describes the
/// element, either as `count` 1 and `stride` its size, or as `count` its size and `stride` 1.
#[derive(Clone, Copy)]
struct Dimension {
    /// In elements of this dimension, or in bytes.
    offset: usize,
    count: usize,
    /// In bytes: the section's step times the dimension's pitch.
    stride: usize,
}

/// A section, as the compiler describes it.
pub(crate) struct Section {
    dimensions: heapless::Vec<Dimension, MOST_DIMENSIONS>,
    element_bytes: usize,
    offsets_are_bytes: bool,
}

impl Section {
    /// Reads the dimension records. `item.bytes` is their number only if the innermost length is a
    /// constant. Otherwise clang passes that length in bytes, so the last record has to be
    /// recognised by its contents.
    ///
    /// `record` gives the words of the record with an index. It is not asked beyond the last one,
    /// provided that this recognises it.
    pub(crate) fn read(
        item: &Item,
        abi: Option<&Abi>,
        record: impl Fn(usize) -> [usize; 3],
    ) -> Option<Self> {
        let record = |index| {
            let [offset, count, stride] = record(index);
            Dimension { offset, count, stride }
        };
        (1..=MOST_DIMENSIONS).find_map(|rank| {
            let (inner, last) = (record(rank - 1), record(rank));
            let offsets_are_bytes = abi.map_or(last.count > 1, |abi| abi.section_offsets_are_bytes);
            let (element_bytes, unit) = if offsets_are_bytes {
                (last.count, last.stride)
            } else {
                (last.stride, last.count)
            };
            let sizes = [rank + 1, inner.count.wrapping_mul(element_bytes)];
            let is_last = (last.offset, unit) == (0, 1) && sizes.contains(&item.bytes);
            is_last.then(|| Self {
                dimensions: (0..rank).map(record).collect(),
                element_bytes,
                offsets_are_bytes,
            })
        })
    }

    /// How far the first element is from the start of the array.
    ///
    /// Only the innermost dimension's pitch is known. An outer one's is taken to be its stride,
    /// which is right unless it has both an offset and a step.
    fn offset(&self) -> usize {
        let inwards = self.dimensions.iter().rev();
        let pitches =
            core::iter::once(self.element_bytes).chain(inwards.clone().skip(1).map(|it| it.stride));
        let units = pitches.map(|pitch| if self.offsets_are_bytes { 1 } else { pitch });
        let offsets =
            inwards.zip(units).map(|(dimension, unit)| dimension.offset.wrapping_mul(unit));
        offsets.fold(0, usize::wrapping_add)
    }

    /// The address of the first element, given the item's `base`.
    ///
    /// A member's base is that of the struct, not of the array. Only its `parent` item, which spans
    /// from the first member's first element to the last member's, can locate the array.
    pub(crate) fn locate(&self, base: usize, parent: Option<Item>) -> Option<usize> {
        let begin = base.wrapping_add(self.offset());
        match parent {
            Some(parent) if parent.bytes == self.element_bytes => Some(parent.begin),
            Some(parent) if parent.begin != begin => None,
            _ => Some(begin),
        }
    }

    /// Gives `add` the section that starts at `begin`, as items with evenly spaced rows.
    pub(crate) fn split(
        &self,
        item: Item,
        begin: usize,
        add: &mut dyn FnMut(Item, Rows) -> Result<()>,
    ) -> Result<()> {
        let (mut dimensions, mut bytes) = (&*self.dimensions, self.element_bytes);
        if dimensions.iter().any(|dimension| dimension.count == 0) {
            return Ok(());
        }
        while let [outer @ .., inner] = dimensions
            && (inner.stride == bytes || inner.count == 1)
        {
            (bytes, dimensions) = (bytes.saturating_mul(inner.count), outer);
        }
        let row = Item { begin, bytes, kind: item.kind - MapType::NON_CONTIGUOUS, ..item };
        repeat(row, dimensions, add)
    }
}

/// Whether each stride equals the next inner dimension's count times its stride, so that all rows
/// have one pitch.
fn is_evenly_spaced(dimensions: &[Dimension]) -> bool {
    dimensions
        .is_sorted_by(|outer, inner| inner.count.checked_mul(inner.stride) == Some(outer.stride))
}

fn repeat(
    row: Item,
    dimensions: &[Dimension],
    add: &mut dyn FnMut(Item, Rows) -> Result<()>,
) -> Result<()> {
    match *dimensions {
        [] => add(row, Rows::ONE),
        [.., Dimension { stride, .. }] if is_evenly_spaced(dimensions) => {
            let count = dimensions.iter().fold(1, |rows, it| it.count.saturating_mul(rows));
            add(row, Rows { count, stride })
        }
        [Dimension { count, stride, .. }, ref inner @ ..] => (0..count).try_for_each(|index| {
            let begin = row.begin.wrapping_add(index.wrapping_mul(stride));
            repeat(Item { begin, ..row }, inner, add)
        }),
    }
}
