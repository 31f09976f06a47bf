//! Sub-allocates small blocks from 2 MiB segments. It only computes addresses, and calls no driver.
//!
//! Blocks are bump-allocated from a cursor, so those of one construct are adjacent and one copy can
//! move them all.

#![forbid(unsafe_code)]

use core::mem;

use super::Block;
use crate::Result;
use crate::base::storage::{Heap, Id, Tree};

/// The granularity of `cuMemAlloc`: a smaller allocation saves no memory.
pub(super) const SEGMENT: usize = 2 << 20;

/// A free range in the segment that starts at `segment`.
#[derive(Clone, Copy, Debug, Default)]
struct Hole {
    start: usize,
    end: usize,
    segment: usize,
}

impl Hole {
    fn len(self) -> usize {
        self.end - self.start
    }

    fn fits(self, bytes: usize, align: usize) -> bool {
        self.start.next_multiple_of(align) + bytes <= self.end
    }

    /// Extends this hole over `other` if they are adjacent in one segment, and returns whether so.
    fn absorb(&mut self, other: Self) -> bool {
        let touches =
            self.segment == other.segment && (self.end == other.start || other.end == self.start);
        if touches {
            (self.start, self.end) = (self.start.min(other.start), self.end.max(other.end));
        }
        touches
    }
}

pub(super) struct SubAllocator {
    cursor: Hole,
    /// The latest freed range, not yet in the trees: blocks tend to be freed in allocation order.
    released: Hole,
    by_start: Tree<usize, Hole>,
    by_size: Tree<(usize, usize), Id>,
}

impl SubAllocator {
    pub(super) fn new(heap: Heap, holes: usize) -> Result<Self> {
        Ok(Self {
            cursor: Hole::default(),
            released: Hole::default(),
            by_start: Tree::new(heap, holes)?,
            by_size: Tree::new(heap, holes)?,
        })
    }

    /// Allocates a block, or returns `None` if a new segment is needed.
    pub(super) fn allocate(&mut self, bytes: usize, align: usize) -> Option<Block> {
        // Prefer memory that was just freed: it is still in the device's caches.
        if self.released.end == self.cursor.start || !self.cursor.fits(bytes, align) {
            let released = mem::take(&mut self.released);
            if let Some(segment) = self.merge(released) {
                self.add_segment(segment);
            }
        }
        if !self.cursor.fits(bytes, align) {
            let id = self.by_size[self.by_size.around((usize::MAX, 0)).0?];
            let largest = Some(self.by_start[id]).filter(|hole| hole.fits(bytes, align))?;
            self.unlist(id);
            self.move_cursor(largest);
        }
        let Hole { start, segment, .. } = self.cursor;
        let address = start.next_multiple_of(align);
        self.cursor.start = address + bytes;
        Some(Block { start, address, end: address + bytes, segment })
    }

    pub(super) fn add_segment(&mut self, segment: usize) {
        self.move_cursor(Hole { start: segment, end: segment + SEGMENT, segment });
    }

    /// Frees a block. May return a segment that has become empty, which the caller then owns.
    pub(super) fn release(&mut self, block: Block) -> Option<usize> {
        let hole = Hole { start: block.start, end: block.end, segment: block.segment };
        if !self.released.absorb(hole) {
            let earlier = mem::replace(&mut self.released, hole);
            return self.merge(earlier);
        }
        None
    }

    /// Coalesces a hole with its neighbours, and returns its segment if that is now empty.
    fn merge(&mut self, mut hole: Hole) -> Option<usize> {
        if hole.len() == 0 {
            return None;
        }
        let (before, after) = self.by_start.around(hole.start);
        for id in [before, after].into_iter().flatten() {
            if hole.absorb(self.by_start[id]) {
                self.unlist(id);
            }
        }
        if self.cursor.absorb(hole) {
            return None;
        }
        if hole.len() == SEGMENT {
            return Some(hole.segment);
        }
        self.list(hole);
        None
    }

    /// Removes and returns every empty segment.
    pub(super) fn take_empty_segments(&mut self) -> [Option<usize>; 2] {
        let released = mem::take(&mut self.released);
        let emptied = self.merge(released);
        [emptied, (self.cursor.len() == SEGMENT).then(|| mem::take(&mut self.cursor).segment)]
    }

    fn move_cursor(&mut self, hole: Hole) {
        let left = mem::replace(&mut self.cursor, hole);
        if left.len() > 0 {
            self.list(left);
        }
    }

    /// Adds a hole to both trees. There are never more holes than blocks and segments, so this
    /// fails only if the heap is exhausted. The range is then leaked, which is safe.
    fn list(&mut self, hole: Hole) {
        if let Ok(id) = self.by_start.insert(hole.start, hole) {
            _ = self.by_size.insert((hole.len(), hole.start), id);
        }
    }

    fn unlist(&mut self, id: Id) {
        let hole = self.by_start.remove(id);
        if let Some(id) = self.by_size.find((hole.len(), hole.start)) {
            self.by_size.remove(id);
        }
    }
}

#[cfg(test)]
mod tests {
    extern crate std;

    use std::vec::Vec;

    use allocator_api2::alloc::Global;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { cases: 64, rng_seed: RngSeed::Fixed(1), ..Config::default() })]

        /// The segments adjoin, as the driver's may.
        #[test]
        fn blocks_never_overlap_and_every_segment_comes_back(
            steps in prop::collection::vec((1..=SEGMENT / 2, 0..20_usize, any::<bool>()), 0..400),
        ) {
            let mut sub_allocator = SubAllocator::new(Heap::growing(&Global), 1).unwrap();
            let (mut live, mut given, mut returned) = (Vec::<Block>::new(), 0, 0);
            for (size, shift, frees) in steps {
                if frees && !live.is_empty() {
                    returned += sub_allocator.release(live.swap_remove(size % live.len())).iter().count();
                    continue;
                }
                let (bytes, align) = ((size >> shift).max(1), 1 << (shift % 9));
                let block = sub_allocator.allocate(bytes, align).unwrap_or_else(|| {
                    given += 1;
                    sub_allocator.add_segment(given * SEGMENT);
                    sub_allocator.allocate(bytes, align).unwrap()
                });
                assert_eq!((block.address % align, block.end - block.address), (0, bytes));
                assert!(block.segment <= block.start && block.end <= block.segment + SEGMENT);
                assert!(live.iter().all(|other| other.end <= block.start || block.end <= other.start));
                live.push(block);
            }
            returned += live.into_iter().filter_map(|block| sub_allocator.release(block)).count();
            assert_eq!(returned + sub_allocator.take_empty_segments().iter().flatten().count(), given);
        }
    }
}
