//! The containers that tables are made of.
//!
//! Each takes its memory from a [`Heap`] when it is made, and says so if there is none. Whether it
//! may take more later is the heap's choice, so one table serves both the embedder, who forbids
//! that, and the drop-in, which has no limits.

mod heap;
mod list;
mod roster;
mod shelf;
mod slab;
mod tree;

pub use allocator_api2::alloc::{AllocError, Allocator};
pub use heap::{Box, Heap};
pub use list::List;
pub use roster::Roster;
pub use shelf::Shelf;
pub use slab::{Id, Slab};
pub use tree::Tree;

/// A hash table on a [`Heap`].
pub type HashMap<K, V> = hashbrown::HashMap<K, V, rustc_hash::FxBuildHasher, Heap>;

/// Enough doubling blocks for any index of 32 bits.
const BLOCKS: usize = 33;

/// The shape of storage that grows without moving: each further block doubles the capacity.
#[derive(Clone, Copy, Debug)]
struct Doubling {
    first: usize,
    shift: u32,
}

impl Doubling {
    fn new(heap: Heap, capacity: usize) -> Self {
        let rounded = capacity.next_power_of_two();
        Self { first: if heap.grows() { rounded } else { capacity }, shift: rounded.ilog2() }
    }

    fn block_size(self, block: usize) -> usize {
        self.first << block.saturating_sub(1)
    }

    /// The block that holds `index`, and the position in it.
    #[inline]
    fn locate(self, index: usize) -> (usize, usize) {
        match (index >> self.shift).checked_ilog2() {
            None => (0, index),
            Some(level) => (level as usize + 1, index - (1 << (level + self.shift))),
        }
    }
}
