//! Which host ranges have a copy on a device, and their OpenMP reference counts.

#![forbid(unsafe_code)]

mod counts;
mod item;
mod section;
mod table;

pub use counts::Counts;
pub(crate) use counts::Reference;
pub use item::{Construct, Item, MapType, Slot};
pub(crate) use item::{Rows, WORD};
pub(crate) use section::Section;
pub(crate) use table::{Attachment, Lookup, Table};

use crate::base::{DeviceRange, HostRange};
use crate::pool::Block;
use crate::{Text, Variable};

/// Where a mapping's device memory came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backing {
    /// The device memory pool. The block returns to it when the mapping is removed.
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
    /// Its copy on the device.
    pub copy: DeviceRange,
    /// Who owns the device memory.
    pub backing: Backing,
    /// Its references.
    pub counts: Counts,
    /// The source location of the construct that created it.
    pub site: Text,
}

impl Mapping {
    /// A mapping of memory that is not ours, which no construct can remove.
    pub(crate) fn permanent(host: Variable, copy: DeviceRange, backing: Backing) -> Self {
        Self { host, base: host.begin, copy, backing, counts: Counts::PERMANENT, site: Text::NONE }
    }

    /// The host address after its last byte.
    pub fn end(&self) -> usize {
        self.host.begin + self.host.bytes
    }

    /// The device's counterpart of `host`, which may lie outside the range, as an array's base can.
    pub fn translate(&self, host: usize) -> usize {
        self.copy.address().wrapping_add(host.wrapping_sub(self.host.begin))
    }

    /// The device's copy of `host`, which lies in the range.
    pub(crate) fn copy_of(&self, host: HostRange) -> DeviceRange {
        self.copy.part(host.address().wrapping_sub(self.host.begin), host.bytes())
    }
}

/// A mapping, with the state that concurrent constructs need to share it.
pub(crate) struct Entry<F> {
    pub(crate) mapping: Mapping,
    /// How many constructs in progress use it. A mapping whose reference counts are zero is
    /// *leaving*: it is no longer present, but keeps its memory until it has no users.
    pub(crate) users: u32,
    /// How many users are downloading it. A new mapping of its range must wait for them.
    pub(crate) downloaders: u32,
    /// Whether it is leaving and was unlinked from the table, so that its range can be mapped
    /// again.
    is_evicted: bool,
    /// Whether it is *exposed*: the program was given its device address, as by `use_device_ptr`.
    is_exposed: bool,
    /// The fence of its last upload, which a user must wait for.
    pub(crate) upload: Option<F>,
    /// Whether any construct but the one that made it has used it.
    pub(crate) is_shared: bool,
    /// The last pass that used it (see [`Table::begin_pass`]).
    pub(crate) last_pass: u64,
    /// The index of its `MappingUse` in that pass.
    pub(crate) use_index: usize,
    /// [`Table::epoch`] when it was made.
    epoch: u64,
    has_attachments: bool,
}

impl<F> Entry<F> {
    pub(crate) fn is_leaving(&self) -> bool {
        self.mapping.counts.is_zero()
    }
}
