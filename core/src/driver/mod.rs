//! The interface to a device, implemented for CUDA and for the host. It contains no policy.
//!
//! Addresses are integers on both sides: the core does arithmetic on them, and reads host memory
//! in few places.

#![allow(unsafe_code, reason = "this is the boundary to CUDA, libc and the code of images")]

pub mod cuda;
pub(crate) mod host;
mod owned;

use core::ffi::{CStr, c_void};
use core::ops::Range;

pub(crate) use owned::{Factory, Memory, Owned};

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

/// A CUDA graph with one kernel node: the quickest way to launch that kernel again.
#[derive(Clone, Copy, Default)]
pub(crate) struct Graph {
    /// The `CUgraph`, kept only because it owns `node`.
    pub(crate) template: usize,
    pub(crate) node: usize,
    pub(crate) executable: usize,
}

/// The parameters of a graph's kernel node.
pub(crate) struct Node<'a> {
    pub(crate) function: Function,
    pub(crate) geometry: &'a Geometry,
    pub(crate) arguments: &'a [*const c_void],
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

/// Which way a copy goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// From the host to the device.
    Up,
    /// From the device to the host.
    Down,
    /// From device memory to device memory.
    Across,
}

/// One contiguous copy. `copy_many.ptx` reads this layout.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Span {
    /// The destination.
    pub to: usize,
    /// The source.
    pub from: usize,
    /// The size.
    pub bytes: usize,
}

impl Span {
    /// The copy between `host` and `device` in this direction.
    pub fn between(direction: Direction, host: usize, device: usize, bytes: usize) -> Self {
        match direction {
            Direction::Down => Self { to: host, from: device, bytes },
            Direction::Up | Direction::Across => Self { to: device, from: host, bytes },
        }
    }

    /// Up to `bytes` of it, from `offset` on.
    pub(crate) fn part(self, offset: usize, bytes: usize) -> Self {
        Self {
            to: self.to + offset,
            from: self.from + offset,
            bytes: bytes.min(self.bytes - offset),
        }
    }

    /// Copies with `memmove`, on this thread.
    ///
    /// # Safety
    ///
    /// Both ranges must be host memory that nothing else is using.
    #[inline]
    pub(crate) unsafe fn copy_here(self) {
        // SAFETY: both ranges are host memory that nothing else uses, and `copy` allows overlap.
        unsafe { core::ptr::copy(self.from as *const u8, self.to as *mut u8, self.bytes) }
    }
}

/// A 2D copy: rows of one size, with a pitch on each side.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Strided {
    /// The first row.
    pub first: Span,
    /// How many rows there are.
    pub count: usize,
    /// From the start of one row of the destination to that of the next.
    pub to_pitch: usize,
    /// The same for the source.
    pub from_pitch: usize,
}

impl Strided {
    /// Whether one copy can have rows of `bytes` at this `pitch`.
    pub fn fits(bytes: usize, pitch: usize) -> bool {
        (bytes..=i32::MAX as usize).contains(&pitch)
    }

    fn row(self, index: usize) -> Span {
        let Span { to, from, bytes } = self.first;
        Span { to: to + index * self.to_pitch, from: from + index * self.from_pitch, bytes }
    }

    /// Each row.
    pub fn spans(self) -> impl Iterator<Item = Span> {
        (0..self.count).map(move |index| self.row(index))
    }

    /// Splits it into copies of up to `most` rows.
    pub(crate) fn chunks(self, most: usize) -> impl Iterator<Item = Self> {
        (0..self.count).step_by(most).map(move |index| Self {
            first: self.row(index),
            count: most.min(self.count - index),
            ..self
        })
    }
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
/// valid until a wait on that stream has ended, except host memory that is not pinned: that is
/// read or written before the call returns.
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

    /// Frees memory, which may wait for all of the device's work.
    ///
    /// # Safety
    ///
    /// It must have come from [`allocate`](Self::allocate) with this `kind`, and be out of use.
    unsafe fn free(&self, kind: MemoryKind, address: usize) -> Result<()>;

    /// How many bytes of device memory are free.
    fn available_memory(&self) -> Result<usize>;

    /// Whether the device can copy all of this host range with no staging.
    fn is_pinned(&self, range: Range<usize>) -> bool;

    /// Creates a non-blocking stream, which does not wait for the default stream.
    fn create_stream(&self) -> Result<Stream>;

    /// Destroys a stream.
    ///
    /// # Safety
    ///
    /// It must not be used again.
    unsafe fn destroy_stream(&self, stream: Stream) -> Result<()>;

    /// Makes an event.
    fn create_event(&self) -> Result<Event>;

    /// Destroys an event.
    ///
    /// # Safety
    ///
    /// It must not be used again.
    unsafe fn destroy_event(&self, event: Event) -> Result<()>;

    /// Records `event` after the work that is now in `stream`.
    fn record_event(&self, stream: Stream, event: Event) -> Result<()>;

    /// Makes later work in `stream` wait for the latest recording of `event`.
    fn wait_event(&self, stream: Stream, event: Event) -> Result<()>;

    /// Whether all the work in `stream` has ended.
    fn is_idle(&self, stream: Stream) -> Result<bool>;

    /// Whether the work before `event` has ended.
    fn is_event_done(&self, event: Event) -> Result<bool>;

    /// Sleeps until the work before `event` has ended.
    fn synchronize_event(&self, event: Event) -> Result<()>;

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
    ///
    /// # Safety
    ///
    /// The range must lie in one allocation.
    unsafe fn fill(&self, stream: Stream, range: Range<usize>, value: u8) -> Result<()>;

    /// Loads an image. Each load has globals of its own.
    ///
    /// # Safety
    ///
    /// Loading may run the image's code. Its bytes must outlive the module, and PTX must end in a
    /// NUL.
    unsafe fn load(&self, image: &Image<'_>) -> Result<Module>;

    /// Unloads an image.
    ///
    /// # Safety
    ///
    /// Its kernels and globals must not be in use, or be used again.
    unsafe fn unload(&self, module: Module) -> Result<()>;

    /// Finds a kernel.
    fn function(&self, module: Module, name: &CStr) -> Result<Option<Function>>;

    /// Finds a global.
    fn global(&self, module: Module, name: &CStr) -> Result<Option<Range<usize>>>;

    /// The most threads per block that a kernel can run with.
    fn max_threads(&self, function: Function) -> Result<u32>;

    /// Occupancy: how many blocks of `threads` threads one multiprocessor holds.
    fn resident_blocks(&self, function: Function, threads: u32) -> Result<u32>;

    /// Lets a kernel be launched with this much dynamic shared memory.
    fn allow_shared_memory(&self, function: Function, bytes: u32) -> Result<()>;

    /// Queues a kernel. The arguments are read before this returns.
    ///
    /// # Safety
    ///
    /// There must be a pointer to a value for each of the kernel's parameters, and the kernel must
    /// be sound with them. On the host device each value is a pointer-sized integer.
    unsafe fn launch(
        &self,
        stream: Stream,
        function: Function,
        geometry: &Geometry,
        arguments: &[*const c_void],
    ) -> Result<()>;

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
    ///
    /// # Safety
    ///
    /// The word must stay allocated until then.
    unsafe fn signal(&self, _stream: Stream, _address: usize, _value: u32) -> Result<()> {
        Err(Error::NoGpu)
    }

    /// Makes a graph of one launch.
    ///
    /// # Safety
    ///
    /// The node's function must be this device's, with an argument for each of its parameters.
    unsafe fn create_graph(&self, _node: &Node<'_>) -> Result<Graph> {
        Err(Error::NoGpu)
    }

    /// Sets the parameters of `graph` to `node`, and launches it. The driver serialises the
    /// launches of one graph, even across streams.
    ///
    /// # Safety
    ///
    /// As for [`launch`](Self::launch). The graph must have been made for the same function, and
    /// no other thread may be launching it.
    unsafe fn launch_graph(&self, _stream: Stream, _graph: Graph, _node: &Node<'_>) -> Result<()> {
        Err(Error::NoGpu)
    }

    /// Destroys a graph. A launch that is in flight still completes.
    ///
    /// # Safety
    ///
    /// It must not be used again.
    unsafe fn destroy_graph(&self, _graph: Graph) -> Result<()> {
        Ok(())
    }
}
