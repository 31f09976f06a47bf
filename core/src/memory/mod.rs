//! Device pools, pinned staging, and the routes that bytes take to and from a device.

mod allocations;
mod batch;
mod bulk;
mod carver;
mod copier;
mod host_range;
mod pinned;
mod pool;
mod stage;

pub use allocations::Allocations;
pub(crate) use batch::Batch;
pub(crate) use bulk::Bulk;
pub(crate) use copier::Copier;
pub(crate) use host_range::CheckedRanges;
pub(crate) use pinned::{PinnedBudget, Staging};
pub use pool::{Block, Pool};
pub(crate) use stage::stage;

/// An address on a device, with what is known of the memory around it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    /// The address.
    pub address: usize,
    /// An address that stands for the driver's allocation, or 0 if that is unknown. One copy can
    /// serve several places only if they share it.
    pub allocation: usize,
}

impl Place {
    /// An address of which nothing more is known.
    pub const fn foreign(address: usize) -> Self {
        Self { address, allocation: 0 }
    }

    /// The place `offset` bytes on, in the same allocation.
    #[must_use]
    pub const fn plus(self, offset: usize) -> Self {
        Self { address: self.address.wrapping_add(offset), ..self }
    }
}
