//! What a front end (the OpenMP library or the embedding API) supplies to the core.

use core::sync::atomic::AtomicBool;

use super::activity::Listener;
use super::{ArmedDump, Checker, RpcServer};
use crate::base::journal::Journal;
use crate::base::storage::Heap;
use crate::base::sync::Once;
use crate::driver::cuda::Gpu;
use crate::kernel::Limits;

/// Whether the feature `openmp` is on. Test it before a setting that no embedder can choose, so that
/// the code behind that is left out of the C library.
pub(crate) const SERVES_OPENMP: bool = cfg!(feature = "openmp");

/// The heap, worker threads, settings and listener that all of a front end's devices share.
pub struct Services {
    /// Where tables get their memory.
    pub heap: Heap,
    /// The sizes that tables start with, and keep if the heap is fixed.
    pub capacities: Capacities,
    /// The user's choices.
    pub settings: Settings,
    /// Threads that help with large copies. With none, the driver copies on the calling thread.
    pub workers: Option<&'static dyn Workers>,
    /// The RPC server for LLVM's GPU libc. With none, an image that uses it is refused.
    pub rpc_server: Option<&'static dyn RpcServer>,
    /// Queries about the host process. With none, the caller must pass valid memory, and must
    /// itself wait for other libraries' work.
    pub process: Option<&'static dyn Process>,
    /// Where failures are recorded.
    pub journal: Journal,
    /// The listener that is notified of each activity. It can be set at any time, once.
    pub listener: Once<&'static dyn Listener>,
    /// Set by a front end that runs `oxload check`, before it opens a device.
    pub checker: Once<&'static dyn Checker>,
    /// Set by a front end that enables CUDA core dumps, before it opens a GPU.
    pub armed_dump: Once<ArmedDump>,
    /// Set once the program has pinned or managed memory, or one GPU can reach another's.
    pub has_shared_memory: AtomicBool,
}

impl Services {
    /// Default capacities and settings, no workers and no listener.
    pub fn new(heap: Heap) -> Self {
        Self {
            heap,
            capacities: Capacities::default(),
            settings: Settings::default(),
            workers: None,
            process: None,
            rpc_server: None,
            journal: Journal::new(),
            listener: Once::new(),
            checker: Once::new(),
            armed_dump: Once::new(),
            has_shared_memory: AtomicBool::new(false),
        }
    }
}

/// The sizes of one device's tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Capacities {
    /// Streams in use at once.
    pub queues: usize,
    /// Constructs in progress at once.
    pub constructs: usize,
    /// Live allocations that were asked for by size.
    pub allocations: usize,
    /// Live mappings, and attached pointers.
    pub mappings: usize,
    /// Items in one construct, and arguments of one kernel.
    pub items: usize,
}

impl Default for Capacities {
    fn default() -> Self {
        Self { queues: 16, constructs: 16, allocations: 64, mappings: 256, items: 32 }
    }
}

/// What a user can choose. Zero always means the default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Settings {
    /// Bounds on the shape of launches.
    pub launch: Limits,
    /// Each GPU thread's stack, in bytes.
    pub stack_bytes: usize,
    /// The heap of the device's `malloc`, in bytes.
    pub heap_bytes: usize,
    /// The debugging switches of OpenMP's device runtime.
    pub device_debug: u32,
    /// Larger blocks of device memory bypass the pool: the driver allocates and frees each.
    pub largest_pooled: Option<usize>,
    /// Whether a pointer is attached even when both it and its pointee were mapped already.
    pub attaches_always: bool,
    /// Whether host memory is checked before it is copied.
    pub checks_host_ranges: bool,
    /// Whether the host device zeroes new memory, so that safe Rust can read it. Without this, a
    /// memory checker can report reads of uninitialised memory.
    pub zeroes_host_device: bool,
    /// Whether frequently launched kernels use CUDA graphs, for each of which the driver allocates.
    pub uses_graphs: bool,
    /// Whether a construct that hands nothing back to the host may return once it is queued.
    pub runs_ahead: bool,
}

/// Threads that share the work of large copies. Several threads may call it at once.
pub trait Workers: Sync {
    /// How many threads can run at once, the caller's included.
    fn count(&self) -> usize;

    /// Calls `job` on this thread, and offers it to `count - 1` others. Returns when every call
    /// that began has ended; a thread that is slow to wake may be left out. `job` divides the
    /// work by itself, so the copy is complete however few threads join.
    fn run(&self, count: usize, job: &(dyn Fn() + Sync));
}

/// Queries about the process that has loaded the runtime.
pub trait Process: Sync {
    /// Whether any other code in the process can call the CUDA driver.
    fn has_other_cuda_users(&self) -> bool;

    /// Whether a thread other than the caller's could start a construct.
    fn has_other_threads(&self) -> bool;

    /// Says whether this thread is inside a construct, if constructs may run ahead. A timer that
    /// interrupts one must not wait for the device.
    fn set_in_construct(&self, is_inside: bool);

    /// Whether the program has its own handler for memory faults, which may recover from them.
    fn handles_memory_faults(&self) -> bool;

    /// Called before the first kernel of an image that may call `printf` runs on `gpu`.
    fn prepare_printf(&self, gpu: &Gpu);

    /// Prints the journal's records now, as the process may be about to crash.
    fn show_records(&self);
}
