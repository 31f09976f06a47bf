//! The interface to a device, implemented for CUDA and for the host. It contains no policy.

#![allow(unsafe_code, reason = "this is the boundary to CUDA, libc and the code of images")]

pub(crate) mod chain;
mod copy;
pub mod cuda;
pub(crate) mod host;
mod owned;

use core::ffi::{CStr, c_void};
use core::ops::Range;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

pub(crate) use chain::{Chain, ChainGraph};
pub(crate) use copy::Transfer;
pub use copy::{Direction, Span, Strided};
pub(crate) use owned::{Factory, Memory, Owned};

use crate::base::{DeviceRange, HostRange, OnDevice, OnHost, Pitched};
use crate::image::Image;
use crate::{Error, Result};

macro_rules! handles {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub struct $name(usize);

        impl $name {
            /// Wraps the back end's own handle.
            ///
            /// # Safety
            ///
            /// It must be live, and be used only with the device that it belongs to.
            pub unsafe fn from_raw(handle: *mut c_void) -> Self {
                Self(handle as usize)
            }

            /// The back end's own handle.
            pub fn as_raw<T>(self) -> *mut T {
                self.0 as *mut T
            }
        }
    )*};
}

handles! {
    /// A `CUstream`: work in it runs in order.
    Stream;
    /// A `CUevent`: a point in a stream that can be waited for.
    Event;
    /// A loaded image: a `CUmodule`, or a `dlopen` handle on the host device.
    Module;
    /// A kernel in a loaded image.
    Function;
}

/// A stream that one thread may replace while others read it.
pub(crate) struct AtomicStream(AtomicUsize);

impl AtomicStream {
    pub(crate) fn new(stream: Stream) -> Self {
        Self(AtomicUsize::new(stream.0))
    }

    pub(crate) fn get(&self) -> Stream {
        Stream(self.0.load(Relaxed))
    }

    pub(crate) fn set(&self, stream: Stream) {
        self.0.store(stream.0, Relaxed);
    }
}

/// A device's attributes and limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Properties {
    /// Ten times a GPU's compute capability; `None` for the host device.
    pub sm: Option<u16>,
    /// Its memory, in bytes.
    pub memory: usize,
    /// Whether kernels can use any host memory in place.
    pub reaches_host_memory: bool,
    /// Whether the host may touch managed memory only after a driver call has seen the work end (no
    /// `CONCURRENT_MANAGED_ACCESS`, as under WSL2).
    pub needs_synchronization: bool,
    /// How many multiprocessors it has.
    pub multiprocessors: u32,
    /// The most resident threads per multiprocessor.
    pub threads_per_multiprocessor: u32,
    /// The most blocks in the first dimension of a grid.
    pub max_blocks: u32,
    /// The most threads in a block.
    pub max_threads: u32,
    /// The most shared memory that a block can be allowed, in bytes.
    pub max_shared_bytes: u32,
    /// Threads per warp.
    pub warp_size: u32,
}

impl Properties {
    pub(crate) fn is_gpu(&self) -> bool {
        self.sm.is_some()
    }
}

/// A CUDA graph of kernels that run one after another: the quickest way to launch them again.
#[derive(Clone, Copy, Default)]
pub(crate) struct Graph {
    /// The `CUgraph`, kept only because it owns the nodes.
    pub(crate) template: usize,
    pub(crate) executable: usize,
}

/// A kernel with its geometry and arguments, which is sound to run.
pub(crate) struct Launch<'a> {
    pub(crate) function: Function,
    geometry: &'a Geometry,
    pub(crate) arguments: &'a [*const c_void],
}

impl<'a> Launch<'a> {
    /// # Safety
    ///
    /// There must be a pointer to a value for each of the kernel's parameters, and the kernel must
    /// be sound with them. On the host device each value is a pointer-sized integer.
    pub(crate) unsafe fn new(
        function: Function,
        geometry: &'a Geometry,
        arguments: &'a [*const c_void],
    ) -> Self {
        Self { function, geometry, arguments }
    }
}

/// Anything that a back end makes, and so must destroy.
#[derive(Clone, Copy)]
pub(crate) enum Object {
    Stream(Stream),
    Event(Event),
    Graph(Graph),
    Module(Module),
    Memory(MemoryKind, usize),
}

/// Where allocated memory lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryKind {
    /// On the device.
    Device,
    /// On the host, where the device reaches it at the same address.
    Pinned,
    /// Managed memory, which migrates between the host and the device.
    Managed,
}

/// The shape of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Geometry {
    /// Blocks in the grid.
    pub blocks: [u32; 3],
    /// Threads in a block.
    pub threads: [u32; 3],
    /// Dynamic shared memory per block, in bytes.
    pub shared_bytes: u32,
}

impl Geometry {
    /// A grid of one dimension, with no dynamic shared memory.
    pub const fn linear(blocks: u32, threads: u32) -> Self {
        Self { blocks: [blocks, 1, 1], threads: [threads, 1, 1], shared_bytes: 0 }
    }
}

/// A device. Any thread may call any method at any time.
///
/// Work that is given a [`Stream`] may run after the call returns. Memory that it uses must stay
/// valid until a wait on that stream has ended. That includes pageable memory, which a GPU that
/// shares the host's page tables can copy in place.
///
/// The trait is private because its handles are raw. [`Owned`] ties each to its device's lifetime.
///
/// # Safety
///
/// [`allocate`](Self::allocate) and [`global`](Self::global) must give memory of that size that
/// nothing else uses, and the CPU must be able to write [pinned](MemoryKind::Pinned) memory.
pub(crate) unsafe trait Backend: Send + Sync {
    /// What the device is and can do.
    fn properties(&self) -> &Properties;

    /// Allocates memory that is aligned to 256 bytes.
    fn allocate(&self, kind: MemoryKind, bytes: usize) -> Result<usize>;

    /// Destroys an object. Freeing memory may wait for all of the device's work, and a launch of a
    /// graph that is in flight still completes.
    ///
    /// # Safety
    ///
    /// This back end must have made it, and it must be out of use and not be used again.
    unsafe fn destroy(&self, object: Object) -> Result<()>;

    /// How many bytes of device memory are free.
    fn available_memory(&self) -> Result<usize>;

    /// Whether the device can copy all of this host range with no staging.
    fn is_pinned(&self, range: HostRange) -> bool;

    /// Creates a non-blocking stream, which does not wait for the default stream.
    fn create_stream(&self) -> Result<Stream>;

    /// Makes an event.
    fn create_event(&self) -> Result<Event>;

    /// Records `event` after the work that is now in `stream`.
    fn record_event(&self, stream: Stream, event: Event) -> Result<()>;

    /// Makes later work in `stream` wait for the latest recording of `event`.
    fn wait_event(&self, stream: Stream, event: Event) -> Result<()>;

    /// Whether all the work in `stream` has ended.
    fn is_idle(&self, stream: Stream) -> Result<bool>;

    /// Whether the work before `event` has ended.
    fn is_event_done(&self, event: Event) -> Result<bool>;

    /// Flushes the `printf` output of an idle stream's kernels, which `cuStreamQuery` does not.
    fn flush_output(&self, stream: Stream) -> Result<()>;

    /// Queues a copy.
    ///
    /// # Safety
    ///
    /// Each side must lie in one allocation, on the side that `direction` says.
    unsafe fn copy(&self, stream: Stream, direction: Direction, span: Span) -> Result<()>;

    /// Queues a 2D copy, whose rows must [fit](Strided::fits) their pitches.
    ///
    /// # Safety
    ///
    /// As for [`copy`](Self::copy), with all of a side's rows in one allocation.
    unsafe fn copy_rows(&self, stream: Stream, direction: Direction, rows: Strided) -> Result<()> {
        // SAFETY: each side of each row lies in one allocation, on the side that `direction` says.
        rows.spans().try_for_each(|row| unsafe { self.copy(stream, direction, row) })
    }

    /// Queues the filling of device memory with `value`.
    fn fill(&self, stream: Stream, range: DeviceRange, value: u8) -> Result<()>;

    /// Loads an image. Each load has globals of its own.
    ///
    /// # Safety
    ///
    /// Loading may run the image's code. Its bytes must outlive the module, and PTX must end in a
    /// NUL.
    unsafe fn load(&self, image: &Image<'_>) -> Result<Module>;

    /// Finds a kernel.
    fn function(&self, module: Module, name: &CStr) -> Result<Option<Function>>;

    /// Finds a global.
    fn global(&self, module: Module, name: &CStr) -> Result<Option<DeviceRange>>;

    /// The most threads per block that a kernel can run with.
    fn max_threads(&self, function: Function) -> Result<u32>;

    /// Occupancy: how many blocks of `threads` threads one multiprocessor holds.
    fn resident_blocks(&self, function: Function, threads: u32) -> Result<u32>;

    /// Lets a kernel have all the dynamic shared memory that the device can give it, and says how
    /// much that is.
    fn allow_shared_memory(&self, function: Function) -> Result<u32>;

    /// Queues a kernel. The arguments are read before this returns.
    fn launch(&self, stream: Stream, launch: &Launch<'_>) -> Result<()>;

    /// The kind and the extent of the driver's allocation that holds `address`, if there is one.
    fn allocation_at(&self, _address: usize) -> Option<(MemoryKind, Range<usize>)> {
        None
    }

    /// Waits for all of the device's work, other libraries' too.
    fn synchronize(&self) -> Result<()> {
        Ok(())
    }

    /// Queues a write of `value` to pinned memory. It lands after the writes of the stream's
    /// earlier work are visible.
    fn signal(&self, _stream: Stream, _word: HostRange, _value: u32) -> Result<()> {
        Err(Error::NoGpu)
    }

    /// Makes a graph with no node, which cannot be launched until it is instantiated.
    fn create_graph(&self) -> Result<Graph> {
        Err(Error::NoGpu)
    }

    /// Adds a node that runs `after` another, and gives its handle.
    ///
    /// # Safety
    ///
    /// Here and below, a node must be one of this graph, and no other thread may be using that.
    unsafe fn add_node(&self, _: Graph, _after: Option<usize>, _: &Launch<'_>) -> Result<usize> {
        Err(Error::NoGpu)
    }

    /// Makes the graph's executable, and gives its handle.
    unsafe fn instantiate(&self, _: Graph) -> Result<usize> {
        Err(Error::NoGpu)
    }

    /// Sets a node's geometry and arguments, for later launches of the graph.
    unsafe fn update_node(&self, _: Graph, _node: usize, _: &Launch<'_>) -> Result<()> {
        Err(Error::NoGpu)
    }

    /// Launches a graph. The driver serialises the launches of one graph, even across streams.
    unsafe fn launch_graph(&self, _: Stream, _: Graph) -> Result<()> {
        Err(Error::NoGpu)
    }
}

/// The safe forms of the copies.
impl dyn Backend + '_ {
    #[inline]
    pub(crate) fn transfer(&self, stream: Stream, transfer: Transfer) -> Result<()> {
        // SAFETY: each range is valid memory of its side.
        unsafe { self.copy(stream, transfer.direction(), transfer.span()) }
    }

    pub(crate) fn copy_across(
        &self,
        stream: Stream,
        to: DeviceRange,
        from: DeviceRange,
    ) -> Result<()> {
        let span =
            Span { to: to.address(), from: from.address(), bytes: to.bytes().min(from.bytes()) };
        // SAFETY: each range is valid device memory.
        unsafe { self.copy(stream, Direction::Across, span) }
    }

    /// A 2D copy, whose rows must [fit](Strided::fits) their pitches.
    pub(crate) fn transfer_rows(
        &self,
        stream: Stream,
        is_download: bool,
        host: Pitched<OnHost>,
        device: Pitched<OnDevice>,
    ) -> Result<()> {
        let Some((near, far)) = host.iter().zip(device.iter()).next() else { return Ok(()) };
        let first = Transfer { is_download, host: near, device: far };
        let (to, from) = if is_download {
            (host.shape(), device.shape())
        } else {
            (device.shape(), host.shape())
        };
        let rows = Strided {
            first: first.span(),
            count: to.0.min(from.0),
            to_pitch: to.2,
            from_pitch: from.2,
        };
        // SAFETY: each side has at least that many valid rows.
        unsafe { self.copy_rows(stream, first.direction(), rows) }
    }
}
