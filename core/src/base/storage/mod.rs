//! The containers that tables are made of.
//!
//! Each allocates from a [`Heap`] when it is created, and returns an error if that fails. The heap
//! decides whether it may grow later, so the same tables serve an embedder, who forbids allocation
//! after start-up, and the libomptarget drop-in, which has no limits.

mod append_vec;
mod arena;
mod free_list;
mod heap;
mod list;
mod slab;
mod tree;

pub use allocator_api2::alloc::{AllocError, Allocator};
pub use append_vec::AppendVec;
pub use arena::Arena;
pub(crate) use arena::Pages;
pub use free_list::FreeList;
pub(crate) use heap::Anchor;
pub use heap::{Box, Heap};
pub use list::List;
pub use slab::{Id, Slab};
pub use tree::Tree;

/// A hash table on a [`Heap`].
pub type HashMap<K, V> = hashbrown::HashMap<K, V, rustc_hash::FxBuildHasher, Heap>;
