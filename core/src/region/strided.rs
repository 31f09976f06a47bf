//! Turns the compiler's description of a strided section into rows.

use core::slice;

use super::work::Work;
use crate::base::journal::Outcome;
use crate::base::loaded::LoadedFile;
use crate::image::Abi;
use crate::mapping::{Item, MapType, Rows};
use crate::{Error, Result};

/// More than any array has: Fortran allows 15.
const MOST_DIMENSIONS: usize = 16;

/// One dimension, outermost first. The last is the element: one of its size, or that many bytes.
#[derive(Clone, Copy)]
#[repr(C)]
struct Dimension {
    /// In elements of this dimension, or in bytes.
    offset: usize,
    count: usize,
    /// In bytes: the section's step times the dimension's pitch.
    stride: usize,
}

/// A section, as the compiler describes it.
struct Section<'a> {
    dimensions: &'a [Dimension],
    element_bytes: usize,
    offsets_are_bytes: bool,
}

impl Section<'_> {
    /// An item's size is the number of records only if the innermost length is a constant.
    /// Otherwise clang leaves it as that length in bytes, so the last record has to be recognised.
    ///
    /// # Safety
    ///
    /// `item.begin` must point to the records, which outlive the result.
    unsafe fn read(item: &Item, abi: Option<&Abi>) -> Option<Self> {
        (1..=MOST_DIMENSIONS).find_map(|rank| {
            // SAFETY: the search ends at the last record.
            let records =
                unsafe { slice::from_raw_parts(item.begin as *const Dimension, rank + 1) };
            let (inner, last) = (records[rank - 1], records[rank]);
            let offsets_are_bytes = abi.map_or(last.count > 1, |abi| abi.section_offsets_are_bytes);
            let (element_bytes, unit) = if offsets_are_bytes {
                (last.count, last.stride)
            } else {
                (last.stride, last.count)
            };
            let sizes = [rank + 1, inner.count.wrapping_mul(element_bytes)];
            let is_last = (last.offset, unit) == (0, 1) && sizes.contains(&item.bytes);
            is_last.then(|| Self { dimensions: &records[..rank], element_bytes, offsets_are_bytes })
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
}

/// Whether each dimension goes on where the one inside it ends, so that all are one list of rows.
fn is_evenly_spaced(dimensions: &[Dimension]) -> bool {
    dimensions
        .is_sorted_by(|outer, inner| inner.count.checked_mul(inner.stride) == Some(outer.stride))
}

impl Work<'_> {
    /// Returns the index that the first row has.
    ///
    /// # Safety
    ///
    /// `item` must be the compiler's description of a section of a valid array.
    pub(super) unsafe fn push_strided(&mut self, item: Item) -> Result<usize> {
        let first = self.slots.len();
        // Clang 16 and 19 give a struct's member neither a size nor its records.
        if item.bytes == 0 && item.kind.parent().is_none() {
            return Ok(first);
        }
        // SAFETY: the caller vouches for the item.
        let Some((begin, mut dimensions, mut bytes)) = (unsafe { self.locate(&item) }) else {
            let error = Error::UnreadableSection(item.variable());
            self.queue.device().record(error, Outcome::Recovered, self.site);
            return Ok(first);
        };
        if dimensions.iter().any(|dimension| dimension.count == 0) {
            return Ok(first);
        }
        while let [outer @ .., inner] = dimensions
            && (inner.stride == bytes || inner.count == 1)
        {
            (bytes, dimensions) = (bytes.saturating_mul(inner.count), outer);
        }
        let row = Item { begin, bytes, kind: item.kind - MapType::NON_CONTIGUOUS, ..item };
        // SAFETY: the rows lie in the caller's array.
        unsafe { self.push_rows(row, dimensions) }.map(|()| first)
    }

    /// The address of a section's first element, its dimensions and its elements' size.
    ///
    /// # Safety
    ///
    /// As for [`push_strided`](Self::push_strided).
    unsafe fn locate<'a>(&self, item: &Item) -> Option<(usize, &'a [Dimension], usize)> {
        // The library that a program was linked with is only a hint of its compiler.
        let abi = LoadedFile::llvm_release_at(self.site).and_then(Abi::of_release);
        // SAFETY: an item that has a size has its records, and its base is valid.
        let (section, base) = unsafe {
            (
                (item.bytes > 0)
                    .then(|| Section::read(item, abi).or_else(|| Section::read(item, None)))??,
                item.host_base(),
            )
        };
        let (begin, element) = (base.wrapping_add(section.offset()), section.element_bytes);
        // A member's base is the struct's. Only the parent, which runs from the first element of
        // the first member to that of the last, can tell where the array is.
        let parent = item.kind.parent().and_then(|parent| self.slots.get(parent));
        let begin = match parent.map(|parent| parent.item) {
            Some(parent) if parent.bytes == element => parent.begin,
            Some(parent) if parent.begin != begin => return None,
            _ => begin,
        };
        Some((begin, section.dimensions, element))
    }

    /// # Safety
    ///
    /// Every repetition of `row` must be valid.
    unsafe fn push_rows(&mut self, row: Item, dimensions: &[Dimension]) -> Result<()> {
        // SAFETY: each call gets a part of what the caller vouched for.
        unsafe {
            match *dimensions {
                [] => self.push(row, Rows::ONE, false).map(drop),
                [.., Dimension { stride, .. }] if is_evenly_spaced(dimensions) => {
                    let count = dimensions.iter().fold(1, |rows, it| it.count.saturating_mul(rows));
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
