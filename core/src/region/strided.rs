//! Turns the compiler's description of a strided section into rows.

#![allow(unsafe_code, reason = "it reads the compiler's records of a section")]

use core::slice;

use super::work::ConstructState;
use crate::base::journal::Outcome;
use crate::base::loaded::LoadedFile;
use crate::image::Abi;
use crate::mapping::{Item, MapType, Rows};
use crate::{Error, Result};

/// More than any array has: Fortran allows 15.
const MOST_DIMENSIONS: usize = 16;

/// Clang's record for one dimension. Records come outermost first. An extra last one describes the
/// element, either as `count` 1 and `stride` its size, or as `count` its size and `stride` 1.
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
    /// Reads the dimension records. `item.bytes` is their number only if the innermost length is a
    /// constant. Otherwise clang passes that length in bytes, so the last record has to be
    /// recognised by its contents.
    ///
    /// # Safety
    ///
    /// `item.begin` must point to the records, which outlive the result.
    unsafe fn read(item: &Item, abi: Option<&Abi>) -> Option<Self> {
        (1..=MOST_DIMENSIONS).find_map(|rank| {
            // SAFETY: `item.begin` points to the records, and the search stops at the last one
            // provided that `is_last` recognises it.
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

/// Whether each stride equals the next inner dimension's count times its stride, so that all rows
/// have one pitch.
fn is_evenly_spaced(dimensions: &[Dimension]) -> bool {
    dimensions
        .is_sorted_by(|outer, inner| inner.count.checked_mul(inner.stride) == Some(outer.stride))
}

impl ConstructState<'_> {
    /// Adds a strided section as items with evenly spaced rows, and returns the first one's index.
    ///
    /// # Safety
    ///
    /// `item` must be the compiler's description of a section of a valid array.
    pub(super) unsafe fn push_strided(&mut self, item: Item) -> Result<usize> {
        let first = self.slots.len();
        // For a struct member, clang 16 and 19 pass neither a size nor dimension records.
        if item.bytes == 0 && item.kind.parent().is_none() {
            return Ok(first);
        }
        // SAFETY: `item` is the compiler's description of a section of a valid array.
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
        // SAFETY: every row lies inside the valid array that `item` describes.
        unsafe { self.push_rows(row, dimensions) }.map(|()| first)
    }

    /// The address of a section's first element, its dimensions and its elements' size.
    ///
    /// # Safety
    ///
    /// As for [`push_strided`](Self::push_strided).
    unsafe fn locate<'a>(&self, item: &Item) -> Option<(usize, &'a [Dimension], usize)> {
        // The linked libomptarget only hints at the compiler's release, so also try without it.
        let abi = LoadedFile::llvm_release_at(self.site).and_then(Abi::of_release);
        // SAFETY: if `item.bytes > 0`, `item.begin` points to dimension records. The base of an
        // indirect item is the address of a valid pointer.
        let (section, base) = unsafe {
            (
                (item.bytes > 0)
                    .then(|| Section::read(item, abi).or_else(|| Section::read(item, None)))??,
                item.host_base(),
            )
        };
        let (begin, element) = (base.wrapping_add(section.offset()), section.element_bytes);
        // A member's base is that of the struct, not of the array. Only the parent item, which
        // spans from the first member's first element to the last member's, can locate the array.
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
        // SAFETY: each call gets a subset of the repetitions of `row`, which are all valid.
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
