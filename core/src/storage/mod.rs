//! The containers that tables are made of.
//!
//! Each takes its memory from a [`Heap`] when it is made, and says so if there is none. Whether it
//! may take more later is the heap's choice, so one table serves both the embedder, who forbids
//! that, and the drop-in, which has no limits.

mod arena;
mod heap;
mod list;
mod roster;
mod shelf;
mod slab;
mod tree;

pub use allocator_api2::alloc::{AllocError, Allocator};
pub use arena::Arena;
pub use heap::{Box, Heap};
pub use list::List;
pub use roster::Roster;
pub use shelf::Shelf;
pub use slab::{Id, Slab};
pub use tree::Tree;

/// A hash table on a [`Heap`].
pub type HashMap<K, V> = hashbrown::HashMap<K, V, rustc_hash::FxBuildHasher, Heap>;
