//! One device as an OpenMP program sees it: with the program's images loaded.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Acquire;

use super::loading::Loaded;
use super::{Entrypoint, PinnedRanges, Program};
use crate::Result;
use crate::base::storage::{Box, HashMap, List};
use crate::base::sync::{Mutex, RwLock, SleepLock};
use crate::device::{Allocations, Device, OwnedBlock, OwnedStream, Services};
use crate::driver::MemoryKind;
use crate::driver::cuda::Gpu;
use crate::driver::host::ImageFile;
use crate::queue::{Queue, QueuePool};
use crate::region::DataEnvironment;

/// An open device with its data environment, allocations and images. It is never closed.
pub struct Accelerator {
    pub(super) environment: DataEnvironment<'static>,
    allocations: Allocations<'static>,
    locks: PinnedRanges<'static>,
    /// The streams of destroyed interop objects, kept for reuse.
    pub(super) interop_streams: QueuePool<OwnedStream<'static>>,
    /// Keyed by the host address that identifies the region.
    pub(super) kernels: RwLock<HashMap<usize, Entrypoint<'static, 'static>>>,
    /// Except when closing a library, nothing under this lock may take the dynamic loader's lock.
    pub(super) loaded: SleepLock<List<Loaded>>,
    /// Programs that outlive their closed library because another library shares one of their
    /// globals, each with that global's host address. It is changed only under `loaded`.
    pub(super) kept_for_globals: Mutex<List<(&'static Program<'static>, usize)>>,
    /// The host image that is being loaded, and its library's serial. Threads that race to load it
    /// `dlopen` this one file, and so get the same module.
    pub(super) host_file: SleepLock<Option<(u64, ImageFile)>>,
    /// Every library up to this [`Library::serial`] is loaded.
    pub(super) up_to_date: AtomicU64,
}

impl Accelerator {
    pub(super) fn open(
        services: &'static Services,
        number: usize,
        gpu: Option<Gpu>,
    ) -> Result<Self> {
        let heap = services.heap;
        let device = Box::leak(heap.boxed(Device::open(services, number, gpu)?)?);
        Ok(Self {
            environment: DataEnvironment::new(device)?,
            allocations: Allocations::new(heap, device, services.capacities.allocations)?,
            locks: PinnedRanges::new(device)?,
            interop_streams: QueuePool::new(heap, 0)?,
            kernels: RwLock::new(HashMap::with_hasher_in(Default::default(), heap)),
            loaded: SleepLock::new(List::new(heap, 1)?),
            kept_for_globals: Mutex::new(List::new(heap, 0)?),
            host_file: SleepLock::new(None),
            up_to_date: AtomicU64::new(0),
        })
    }

    /// Does now what would otherwise slow the program's first constructs.
    pub(super) fn warm_up(&self) -> Result<()> {
        self.device().warm_up();
        // The pool keeps this block's segment for the first mappings.
        drop(OwnedBlock::new(self.device(), 1)?);
        self.environment.with_queue(Queue::prepare)
    }

    /// The device.
    pub fn device(&self) -> &'static Device {
        self.environment.device()
    }

    /// Its mappings.
    pub fn environment(&self) -> &DataEnvironment<'static> {
        &self.environment
    }

    /// What `omp_target_alloc` and its like gave out.
    pub fn allocations(&self) -> &Allocations<'static> {
        &self.allocations
    }

    /// Allocates for the program. The memory may be what work that has run ahead still uses.
    pub fn allocate(&self, kind: MemoryKind, bytes: usize) -> Result<usize> {
        let address = self.allocations.allocate(kind, bytes)?;
        if self.environment.runs_ahead() {
            self.environment.settle().map(|()| address)
        } else {
            Ok(address)
        }
    }

    /// The host memory that the program has pinned for it.
    pub fn locks(&self) -> &PinnedRanges<'static> {
        &self.locks
    }

    /// The kernel of the region with this host address. It is valid while its library is loaded.
    #[inline]
    pub fn kernel(&self, region: usize) -> Result<Entrypoint<'static, 'static>> {
        let found = self.kernels.read().get(&region).copied();
        found.ok_or_else(|| self.explain_missing(region))
    }

    #[inline]
    pub(super) fn is_up_to_date(&self, serial: u64) -> bool {
        self.up_to_date.load(Acquire) >= serial
    }
}
