//! Cuts segments into small blocks. This is arithmetic only: it never touches a device.
//!
//! Blocks are cut one after another from a cursor, so those of one construct lie side by side and
//! can be copied as one.

use super::Block;
use crate::Result;
use crate::storage::{Heap, Id, Tree};

/// The driver's own granule: a smaller allocation saves no memory.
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

    /// Grows over `other`, if they touch.
    fn absorb(&mut self, other: Self) -> bool {
        let touches =
            self.segment == other.segment && (self.end == other.start || other.end == self.start);
        if touches {
            (self.start, self.end) = (self.start.min(other.start), self.end.max(other.end));
        }
        touches
    }
}

pub(super) struct Carver {
    cursor: Hole,
    by_start: Tree<usize, Hole>,
    by_size: Tree<(usize, usize), Id>,
}

impl Carver {
    pub(super) fn new(heap: Heap, holes: usize) -> Result<Self> {
        Ok(Self {
            cursor: Hole::default(),
            by_start: Tree::new(heap, holes)?,
            by_size: Tree::new(heap, holes)?,
        })
    }

    /// Cuts a block, or says that a new segment is needed.
    pub(super) fn carve(&mut self, bytes: usize, align: usize) -> Option<Block> {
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

    /// Takes a block back. If that empties a segment other than the cursor's, gives that up.
    pub(super) fn release(&mut self, block: Block) -> Option<usize> {
        let mut hole = Hole { start: block.start, end: block.end, segment: block.segment };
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

    /// Gives up the cursor's segment, if it is empty.
    pub(super) fn take_empty_segment(&mut self) -> Option<usize> {
        (self.cursor.len() == SEGMENT).then(|| core::mem::take(&mut self.cursor).segment)
    }

    fn move_cursor(&mut self, hole: Hole) {
        let left = core::mem::replace(&mut self.cursor, hole);
        if left.len() > 0 {
            self.list(left);
        }
    }

    /// There are never more holes than blocks and segments, so only an exhausted heap can refuse
    /// one. The range is then not used again, which is safe.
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
