//! A cache of CUDA graphs for a device's most frequently launched kernels.
//!
//! A launch through a graph ends 2 µs sooner than a plain one. But a graph takes 30 µs to make and
//! destroy, and 112 KiB of device memory to keep, so a kernel gets one only after several launches.

use core::iter;
use core::sync::atomic::AtomicUsize;

use super::{Device, Services};
use crate::Result;
use crate::base::storage::List;
use crate::base::sync::{Mutex, MutexGuard};
use crate::driver::{Graph, Launch, Owned, Stream};
use crate::kernel::Kernel;

/// Kernels get slots in the order of their first launches, so none collide until all are taken.
const SLOTS: usize = 256;
/// The launch at which a kernel gets its graph.
const LAUNCHES_BEFORE_GRAPH: u8 = 8;

pub(super) struct Graphs {
    slots: List<Mutex<GraphSlot>>,
    next_serial: AtomicUsize,
}

/// One entry of the cache.
#[derive(Default)]
pub(crate) struct GraphSlot {
    /// The [serial](Kernel::serial) of the kernel that has it.
    holder: usize,
    /// Incremented by the holder's launches, and decremented by those of colliding kernels. At
    /// zero, the next colliding kernel takes the slot.
    hits: u8,
    graph: Option<Owned<'static, Graph>>,
}

/// Locks a graph until its launch has ended, as another queue's launch of it would have to wait.
pub(crate) type GraphInFlight<'d> = MutexGuard<'d, GraphSlot>;

impl Graphs {
    pub(super) fn new(services: &Services, is_gpu: bool) -> Result<Self> {
        let count = if is_gpu && services.settings.uses_graphs { SLOTS } else { 0 };
        let mut slots = List::new(services.heap, count)?;
        iter::repeat_with(Mutex::default)
            .take(count)
            .try_for_each(|slot| slots.push(slot).map(drop))?;
        Ok(Self { slots, next_serial: AtomicUsize::new(0) })
    }
}

impl GraphSlot {
    /// Counts a launch, and returns whether the slot is that kernel's.
    #[inline]
    fn admits(&mut self, serial: usize) -> bool {
        if self.holder != serial {
            if self.hits > 0 {
                self.hits -= 1;
                return false;
            }
            self.evict();
            self.holder = serial;
        }
        self.hits = self.hits.saturating_add(1);
        true
    }

    fn evict(&mut self) {
        (self.hits, self.graph) = (0, None);
    }
}

impl Device {
    /// Queues a launch of `kernel` through its graph, if it has or now gets one, and that is idle.
    ///
    /// Any failure gives `None`. The caller's plain launch then reports it, if the launch is bad.
    #[inline]
    pub(crate) fn launch_by_graph(
        &self,
        stream: Stream,
        kernel: &Kernel,
        launch: &Launch<'_>,
    ) -> Option<GraphInFlight<'_>> {
        let serial =
            (!self.graphs.slots.is_empty()).then(|| kernel.serial(&self.graphs.next_serial))?;
        let mut slot = self.graphs.slots.get(serial % SLOTS)?.try_lock()?;
        if !slot.admits(serial) {
            return None;
        }
        if slot.graph.is_none() && slot.hits == LAUNCHES_BEFORE_GRAPH {
            // Saturate the counter, so that colliding kernels do not thrash this slot, and a
            // failure to create the graph is not retried.
            slot.hits = u8::MAX;
            slot.graph = self.factory.graph(launch).ok();
        }
        slot.graph.as_mut()?.launch(stream, launch).ok().map(|()| slot)
    }

    /// Destroys the graphs that are not in flight.
    pub(crate) fn drop_idle_graphs(&self) {
        self.graphs.slots.iter().filter_map(Mutex::try_lock).for_each(|mut slot| slot.evict());
    }
}
