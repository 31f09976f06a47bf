//! The one stream of plain events that traces, profiles and tools listen to.

use crate::Text;
use crate::Variable;
use crate::backend::{Direction, Geometry, Span, Stream};
use crate::device::Device;
use crate::image::{ExecMode, Image};
use crate::kernel::Kernel;
use crate::mapping::Counts;
use crate::region::{Construct, MapType, Slot};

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
        /// The lane that serves it.
        lane: LaneId,
        /// Its kind.
        construct: Construct,
        /// The compiler's description of it.
        site: Text,
        /// What it maps.
        items: &'a [Slot],
        /// What a `target` runs.
        kernel: Option<&'a Kernel>,
    },
    /// This thread carries on with a deferred construct.
    Resumed {
        /// The lane that serves it.
        lane: LaneId,
    },
    /// A construct is complete. A deferred one may end on another thread than it began on.
    Ended {
        /// The lane that serves it.
        lane: LaneId,
        /// Its kind.
        construct: Construct,
        /// The compiler's description of it.
        site: Text,
    },
    /// A construct used the mapping table.
    Mapping(MappingEvent),
    /// An item keeps its host address: it is a pointer to nothing that is mapped, or a range
    /// under unified shared memory.
    Unmapped(Variable),
    /// A copy between host and device was started.
    Transfer {
        /// The lane that serves it.
        lane: LaneId,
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
        /// The teams that the program asked for, or 0.
        teams: u32,
    },
    /// Work is about to be put in a stream. Several transfers may travel as one piece of work.
    Queueing {
        /// The lane that the stream is of.
        lane: LaneId,
        /// The stream.
        stream: Stream,
        /// What kind of work it is.
        work: Work,
    },
    /// That work is in the stream, or has been done beside it.
    Queued {
        /// The lane that the stream is of.
        lane: LaneId,
        /// The stream.
        stream: Stream,
    },
    /// A routine started a copy from this device's memory to a device's.
    Exchange {
        /// The number of the device that it goes to, which may be this one.
        target: usize,
        /// The copy.
        span: Span,
    },
    /// A routine allocated memory.
    Allocated {
        /// Where it starts.
        address: usize,
        /// Its size.
        bytes: usize,
    },
    /// A routine is about to free memory.
    Freed {
        /// Where it starts.
        address: usize,
    },
    /// The program tied a host range to device memory of its own.
    Associated {
        /// The host range.
        host: Variable,
        /// The device memory.
        address: usize,
    },
    /// The program undid that.
    Disassociated {
        /// The host range.
        host: Variable,
        /// The device memory.
        address: usize,
    },
    /// A routine such as `omp_target_memcpy` is complete.
    Returned {
        /// The lane that served it.
        lane: LaneId,
    },
}

/// Tells lanes apart, on all devices. A lane serves one construct or routine at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LaneId(pub(crate) usize);

/// What a device spends its time on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Work {
    /// Copying from the host.
    Upload,
    /// Running a kernel.
    Kernel,
    /// Copying to the host.
    Download,
}

impl Work {
    pub(crate) fn copy(direction: Direction) -> Self {
        if direction == Direction::Down { Self::Download } else { Self::Upload }
    }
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
    /// What the item did to those.
    pub counting: Counting,
    /// The start of the object that the mapping is a part of.
    pub base: usize,
    /// The item's flags, of which a removal has none.
    pub kind: MapType,
}

/// What an item did to a mapping's references.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Counting {
    /// It took one.
    Added,
    /// It gave one back, or with `delete` all.
    Dropped,
    /// Neither.
    Unchanged,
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
