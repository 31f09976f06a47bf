//! Which host ranges have a copy on a device, and what OpenMP counts about them.

#![forbid(unsafe_code)]

mod counts;
mod item;
mod table;

pub use counts::Counts;
pub(crate) use counts::Reference;
pub use item::{Construct, Item, MapType, Slot};
pub(crate) use item::{Rows, WORD};
pub(crate) use table::{Attachment, Lookup, Table};

use crate::pool::{Block, Place};
use crate::{Text, Variable};

/// Where a mapping's device memory came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backing {
    /// The pool, which gets it back with the last reference.
    Pooled(Block),
    /// An image's global.
    Global,
    /// The program, through `omp_target_associate_ptr`.
    Associated,
}

/// A host range and its copy on the device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mapping {
    /// The host range.
    pub host: Variable,
    /// The start of the object that the range is a part of.
    pub base: usize,
    /// Where the range is on the device.
    pub place: Place,
    /// Who owns the device memory.
    pub backing: Backing,
    /// Its references.
    pub counts: Counts,
    /// The construct that made it.
    pub site: Text,
}

impl Mapping {
    /// A mapping of memory that is not ours, which no construct can remove.
    pub(crate) fn permanent(host: Variable, address: usize, backing: Backing) -> Self {
        let place = Place { address, allocation: address };
        Self { host, base: host.begin, place, backing, counts: Counts::PERMANENT, site: Text::NONE }
    }

    /// The host address after its last byte.
    pub fn end(&self) -> usize {
        self.host.begin + self.host.bytes
    }

    /// The device's counterpart of `host`, which may lie outside the range, as an array's base can.
    pub fn translate(&self, host: usize) -> Place {
        self.place.plus(host.wrapping_sub(self.host.begin))
    }
}

/// A mapping, with what it takes to share it between threads.
pub(crate) struct Entry<F> {
    pub(crate) mapping: Mapping,
    /// Constructs in progress that use it. With no references it is *leaving*: it counts as
    /// absent, but keeps its memory until the last of these is over.
    pub(crate) users: u32,
    /// Those of them that are copying it back, which a new mapping of its range must wait for.
    pub(crate) returners: u32,
    /// Whether it was leaving, and has given up its range to a new mapping.
    is_evicted: bool,
    /// Whether the program was told its device address.
    is_exposed: bool,
    /// The last upload that a user must wait for.
    pub(crate) upload: Option<F>,
    /// Whether any construct but the one that made it has used it.
    pub(crate) is_shared: bool,
    /// The pass that last met it, and its index among that pass's holds.
    pub(crate) visit: (u64, usize),
    /// [`Table::epoch`] when it was made.
    epoch: u64,
    has_attachments: bool,
}

impl<F> Entry<F> {
    pub(crate) fn is_leaving(&self) -> bool {
        self.mapping.counts.is_zero()
    }
}
