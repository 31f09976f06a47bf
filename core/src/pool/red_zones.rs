//! Unused bytes on both sides of each block, in which a checker sees accesses out of bounds.

use super::Block;
use crate::Result;
use crate::base::storage::{Heap, Tree};
use crate::base::sync::Mutex;

/// While fewer blocks than this are live, even the smallest gets [`AMPLE`] zones.
const FEW_BLOCKS: usize = 1024;
const AMPLE: usize = 16 << 10;
const WIDEST: usize = 1 << 20;

/// The live blocks with their zones, by address, and their count.
pub(super) struct RedZones(Mutex<(Tree<usize, Block>, usize)>);

impl RedZones {
    pub(super) fn new(heap: Heap) -> Result<Self> {
        Ok(Self(Mutex::new((Tree::new(heap, FEW_BLOCKS)?, 0))))
    }

    /// The width of each zone of a block of `bytes`.
    pub(super) fn width(&self, bytes: usize) -> usize {
        let least = if self.0.lock().1 < FEW_BLOCKS { AMPLE } else { Block::ALIGN };
        (bytes / 8).clamp(least, WIDEST).next_multiple_of(Block::ALIGN)
    }

    /// The part of `outer` between its zones. It has no padding and follows no other block, so no
    /// merged upload writes to a zone.
    pub(super) fn carve(&self, outer: Block, width: usize) -> Block {
        let (blocks, count) = &mut *self.0.lock();
        if blocks.insert(outer.address, outer).is_err() {
            return outer;
        }
        *count += 1;
        let address = outer.address + width;
        Block { start: address, address, end: outer.end - width, segment: outer.segment }
    }

    pub(super) fn around(&self, address: usize) -> Option<Block> {
        let (blocks, _) = &*self.0.lock();
        Some(blocks[blocks.around(address).0?]).filter(|outer| address < outer.end)
    }

    /// Undoes [`carve`](Self::carve).
    pub(super) fn rejoin(&self, inner: Block) -> Block {
        let (blocks, count) = &mut *self.0.lock();
        let found = blocks.around(inner.address).0.filter(|&id| inner.end <= blocks[id].end);
        found.inspect(|_| *count -= 1).map_or(inner, |id| blocks.remove(id))
    }
}
