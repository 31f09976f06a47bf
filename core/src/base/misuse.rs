//! An embedder's mistakes.

use super::Error;

/// A request that is wrong whatever state the device is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Misuse {
    /// A capacity is above the bounds in [`Capacities`](crate::embed::Capacities).
    Capacity,
    /// The arena is too short for the capacities.
    ShortArena {
        /// The size that they need.
        needed: usize,
    },
    /// A handle belongs to another device.
    ForeignHandle,
    /// The two sides of a copy differ in size.
    Lengths {
        /// The destination's bytes.
        to: usize,
        /// The source's bytes.
        from: usize,
    },
    /// A dimension of a grid or of a block is 0.
    EmptyLaunch,
    /// PTX text does not end in a NUL.
    UnterminatedPtx,
    /// The host device was given code for a GPU.
    NotHostImage,
    /// PTX and fatbins go to the driver unparsed, so their symbols cannot be listed.
    NotListable,
}

impl From<Misuse> for Error {
    fn from(misuse: Misuse) -> Self {
        Self::Misuse(misuse)
    }
}
