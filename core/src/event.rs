//! The one stream of plain events that traces, profiles and tools listen to.

use crate::Text;
use crate::Variable;
use crate::backend::{Direction, Geometry};
use crate::device::Device;
use crate::image::{ExecMode, Image};
use crate::kernel::Kernel;
use crate::mapping::Counts;
use crate::region::{Construct, Slot};

/// Hears events on the thread that caused them. No table is locked meanwhile.
pub trait Listener: Sync {
    /// Called for each event on `device`.
    fn hear(&self, device: &Device, event: &Event<'_>);
}

/// Something that happened on a device.
#[derive(Clone, Copy)]
pub enum Event<'a> {
    /// The device is ready for use.
    Opened,
    /// An image was loaded.
    Loaded(Image<'a>),
    /// A construct starts.
    Began {
        /// Its kind.
        construct: Construct,
        /// The compiler's description of it.
        site: Text,
        /// What it maps.
        items: &'a [Slot],
    },
    /// A construct is complete. A deferred one may end on another thread than it began on.
    Ended {
        /// Its kind.
        construct: Construct,
        /// The compiler's description of it.
        site: Text,
    },
    /// A construct used the mapping table.
    Mapping(MappingEvent),
    /// A copy between host and device was started.
    Transfer {
        /// Which way it goes.
        direction: Direction,
        /// Its host side.
        host: Variable,
        /// Its device side.
        address: usize,
    },
    /// A kernel is about to be launched.
    Launch {
        /// The kernel.
        kernel: &'a Kernel,
        /// How it uses its threads.
        mode: ExecMode,
        /// Its blocks and threads.
        geometry: Geometry,
    },
}

/// One use of a mapping.
#[derive(Clone, Copy, Debug)]
pub struct MappingEvent {
    /// What happened to it.
    pub change: Change,
    /// The host range that was asked for.
    pub host: Variable,
    /// Where that range is on the device.
    pub address: usize,
    /// The reference counts afterwards.
    pub counts: Counts,
}

/// What a construct did with a mapping.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// It made it, with device memory.
    Created,
    /// It found it.
    Found,
    /// It removed it, and freed its device memory.
    Removed,
}
