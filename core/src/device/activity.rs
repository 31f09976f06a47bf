//! Notifications of what the runtime does, for traces, profiles and tools.

use super::Device;
use crate::base::HostRange;
use crate::driver::{Direction, Geometry, Span, Stream};
use crate::image::{ExecMode, Image};
use crate::kernel::Kernel;
use crate::mapping::{Construct, Counts, MapType, Slot};
use crate::{Text, Variable};

/// Receives each activity on the thread that caused it. No table is locked during the call.
pub trait Listener: Sync {
    /// Called for each activity on `device`.
    fn notify(&self, device: &Device, activity: &Activity<'_>);

    /// Whether it times the work of the call on `queue`, whose copies and kernel must then go to
    /// the stream apart.
    fn times(&self, _device: &Device, _queue: QueueId) -> bool {
        false
    }

    /// Whether it wants [`Change::Found`], of which a construct has two for each item.
    fn follows_counts(&self) -> bool {
        true
    }
}

/// Something that happened on a device.
#[derive(Clone, Copy)]
pub enum Activity<'a> {
    /// The device is ready for use.
    Opened,
    /// An image was loaded.
    Loaded(Image<'a>),
    /// A construct starts. `site` is its source location, and `kernel` what a `target` runs.
    Began {
        queue: QueueId,
        construct: Construct,
        site: Text,
        items: &'a [Slot],
        kernel: Option<&'a Kernel>,
        is_nowait: bool,
    },
    /// This thread resumes a deferred (`nowait`) construct.
    Resumed { queue: QueueId },
    /// A construct is complete. A deferred one may end on another thread than it began on.
    Ended { queue: QueueId, construct: Construct, site: Text },
    /// A construct used the mapping table.
    Mapping(MappingActivity),
    /// An item keeps its host address: it is a pointer to nothing that is mapped, or a range
    /// under unified shared memory.
    Unmapped(Variable),
    /// A copy between `host` and the device's `address` was started. `content` is the host's side,
    /// if that is one range of the program's data which the CPU can read until the call ends.
    Transfer {
        queue: QueueId,
        direction: Direction,
        host: Variable,
        address: usize,
        content: Option<HostRange>,
    },
    /// A kernel is about to be launched. `teams` is what the program asked for, or 0, and
    /// `trip_count` the iterations of its loop, or 0.
    Launch { kernel: &'a Kernel, mode: ExecMode, geometry: Geometry, teams: u32, trip_count: u64 },
    /// Work is about to be put in a stream. Several transfers may travel as one piece of work.
    Queueing { queue: QueueId, stream: Stream, work: Work },
    /// That work is in the stream, or was done without the stream.
    Queued { queue: QueueId, stream: Stream },
    /// A routine started a copy from this device to device `target`, which may be this one.
    Exchange { target: usize, span: Span },
    /// A routine allocated memory.
    Allocated { address: usize, bytes: usize },
    /// A routine is about to free memory.
    Freed { address: usize },
    /// `omp_target_associate_ptr` tied a host range to the program's own device memory.
    Associated { host: Variable, address: usize },
    /// `omp_target_disassociate_ptr` undid that.
    Disassociated { host: Variable, address: usize },
    /// A routine such as `omp_target_memcpy` starts.
    Called { queue: QueueId },
    /// A routine such as `omp_target_memcpy` is complete.
    Returned { queue: QueueId },
}

/// Tells queues apart, on all devices. A queue serves one construct or routine at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct QueueId(pub(crate) usize);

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
    /// Each kind, in the order of their numbers.
    pub const ALL: [Self; 3] = [Self::Upload, Self::Kernel, Self::Download];

    /// A copy in one direction or the other.
    pub fn copy(is_download: bool) -> Self {
        if is_download { Self::Download } else { Self::Upload }
    }
}

/// One use of a mapping.
#[derive(Clone, Copy, Debug)]
pub struct MappingActivity {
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
    /// The item's map-type flags. Empty for a removal.
    pub kind: MapType,
}

/// What an item did to a mapping's reference count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Counting {
    /// It incremented the count.
    Added,
    /// It decremented the count, or with `delete` reset it.
    Dropped,
    /// Neither.
    Unchanged,
}

/// What a construct did with a mapping.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// The mapping was created, with device memory.
    Created,
    /// The mapping existed already.
    Found,
    /// The mapping was removed, and its device memory freed.
    Removed,
}
