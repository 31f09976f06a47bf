//! The graphs of a device's busiest kernels.
//!
//! A launch through a graph ends 2 µs sooner than a plain one. But a graph takes 30 µs to make and
//! destroy, and 112 KiB of device memory to keep, so a kernel has to earn one.

use core::iter;
use core::sync::atomic::AtomicUsize;

use super::Device;
use crate::backend::Stream;
use crate::backend::cuda::{Graph, Node};
use crate::kernel::Kernel;
use crate::storage::List;
use crate::sync::{Mutex, MutexGuard};
use crate::{Result, Services};

/// Kernels take these in the order of their first launches, and only then start to share them.
const SEATS: usize = 256;
/// The launch at which a kernel gets its graph.
const EARNED_AT: u8 = 8;

pub(super) struct Graphs {
    seats: List<Mutex<Seat>>,
    next_serial: AtomicUsize,
}

/// The place of one graph.
#[derive(Default)]
pub(crate) struct Seat {
    /// The [serial](Kernel::serial) of the kernel that has it.
    holder: usize,
    /// The holder's launches add to this, and those of other kernels wear it down.
    credit: u8,
    graph: Option<Graph>,
}

/// Keeps a graph from other lanes until its launch has ended, so that none queues behind it.
pub(crate) type GraphInFlight<'d> = MutexGuard<'d, Seat>;

impl Graphs {
    pub(super) fn new(services: &Services, is_gpu: bool) -> Result<Self> {
        let count = if is_gpu && services.settings.uses_graphs { SEATS } else { 0 };
        let mut seats = List::new(services.heap, count)?;
        iter::repeat_with(Mutex::default)
            .take(count)
            .try_for_each(|seat| seats.push(seat).map(drop))?;
        Ok(Self { seats, next_serial: AtomicUsize::new(0) })
    }
}

impl Seat {
    /// Counts a launch, and returns whether the seat is that kernel's.
    #[inline]
    fn admits(&mut self, device: &Device, serial: usize) -> bool {
        if self.holder != serial {
            if self.credit > 0 {
                self.credit -= 1;
                return false;
            }
            self.vacate(device);
            self.holder = serial;
        }
        self.credit = self.credit.saturating_add(1);
        true
    }

    fn vacate(&mut self, device: &Device) {
        self.credit = 0;
        if let (Some(graph), Some(gpu)) = (self.graph.take(), device.backend().gpu()) {
            // SAFETY: it was made on this device.
            device.tolerate(unsafe { gpu.destroy_graph(graph) });
        }
    }
}

impl Device {
    /// Queues a launch of `kernel` through its graph, if it has earned one and that is idle.
    ///
    /// Any refusal means `None`. If the launch itself is at fault, a plain one will say so.
    ///
    /// # Safety
    ///
    /// As for [`Backend::launch`](crate::backend::Backend::launch). The node must be the kernel's.
    #[inline]
    pub(crate) unsafe fn launch_by_graph(
        &self,
        stream: Stream,
        kernel: &Kernel,
        node: &Node<'_>,
    ) -> Option<GraphInFlight<'_>> {
        let (gpu, serial) = (self.backend().gpu()?, kernel.serial(&self.graphs.next_serial));
        let mut seat = self.graphs.seats.get(serial % SEATS)?.try_lock()?;
        if !seat.admits(self, serial) {
            return None;
        }
        if seat.graph.is_none() && seat.credit == EARNED_AT {
            // Full credit keeps rivals from making graphs in turn, and a refusal from being repeated.
            seat.credit = u8::MAX;
            // SAFETY: the caller vouches for the node.
            seat.graph = unsafe { gpu.create_graph(node) }.ok();
        }
        // SAFETY: as above. No serial is used twice, so the graph was made for this function.
        unsafe { gpu.launch_graph(stream, seat.graph.as_mut()?, node) }.ok().map(|()| seat)
    }

    /// Destroys the graphs that are not in flight.
    pub(crate) fn drop_idle_graphs(&self) {
        self.graphs.seats.iter().filter_map(Mutex::try_lock).for_each(|mut seat| seat.vacate(self));
    }
}
