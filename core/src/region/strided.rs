//! Turns the compiler's description of a strided section into rows.

use core::slice;

use super::work::Work;
use super::{Item, MapType, Rows};
use crate::Result;

/// One dimension, outermost first. The last is the element: one of its size.
#[derive(Clone, Copy)]
#[repr(C)]
struct Dimension {
    /// In elements of this dimension.
    offset: usize,
    count: usize,
    /// In bytes: the section's step times the dimension's pitch.
    stride: usize,
}

impl Work<'_> {
    /// Returns the index that the first row has.
    ///
    /// # Safety
    ///
    /// `item.begin` must point to `item.bytes` dimensions of a valid array at `item.base`.
    pub(super) unsafe fn push_strided(&mut self, item: Item) -> Result<usize> {
        let first = self.slots.len();
        // SAFETY: the caller vouches for the dimensions.
        let all = unsafe { slice::from_raw_parts(item.begin as *const Dimension, item.bytes) };
        let Some((element, mut dimensions)) = all.split_last() else { return Ok(first) };
        if all.iter().any(|dimension| dimension.count == 0) {
            return Ok(first);
        }

        // Only the innermost dimension's pitch is known. An outer one's is taken to be its stride,
        // which is right unless it has both an offset and a step.
        let pitches = core::iter::once(element.stride)
            .chain(dimensions.iter().rev().skip(1).map(|outer| outer.stride));
        let offsets = dimensions
            .iter()
            .rev()
            .zip(pitches)
            .map(|(dimension, pitch)| dimension.offset.wrapping_mul(pitch));
        let begin = offsets.fold(item.base, usize::wrapping_add);

        let mut bytes = element.count.saturating_mul(element.stride);
        while let [outer @ .., inner] = dimensions
            && (inner.stride == bytes || inner.count == 1)
        {
            (bytes, dimensions) = (bytes.saturating_mul(inner.count), outer);
        }
        let row = Item { begin, bytes, kind: item.kind - MapType::NON_CONTIGUOUS, ..item };
        // SAFETY: the rows lie in the caller's array.
        unsafe { self.push_rows(row, dimensions) }.map(|()| first)
    }

    /// # Safety
    ///
    /// Every repetition of `row` must be valid.
    unsafe fn push_rows(&mut self, row: Item, dimensions: &[Dimension]) -> Result<()> {
        // SAFETY: each call gets a part of what the caller vouched for.
        unsafe {
            match *dimensions {
                [] => self.push(row, Rows::ONE, false).map(drop),
                [Dimension { count, stride, .. }] => {
                    self.push(row, Rows { count, stride }, false).map(drop)
                }
                [Dimension { count, stride, .. }, ref inner @ ..] => {
                    (0..count).try_for_each(|index| {
                        self.push_rows(
                            Item {
                                begin: row.begin.wrapping_add(index.wrapping_mul(stride)),
                                ..row
                            },
                            inner,
                        )
                    })
                }
            }
        }
    }
}
