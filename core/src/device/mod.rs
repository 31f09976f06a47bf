//! An open device: its back end, and the pools that all of its users share.

pub mod activity;
mod allocations;
mod batch;
mod bulk;
mod copier;
mod fence;
mod foreign_work;
mod graphs;
mod pinned;
mod rpc;
mod services;
mod stage;
mod stream;
mod watch;

use core::ops::Range;

pub use allocations::Allocations;
use allocator_api2::unsize_box;
pub(crate) use batch::Batch;
pub(crate) use bulk::Bulk;
use copier::Copier;
pub use fence::Fence;
pub(crate) use fence::Progress;
use foreign_work::Quarantine;
pub(crate) use graphs::GraphInFlight;
use graphs::Graphs;
use oxload_cuda_sys::CUresult;
pub(crate) use pinned::{PinnedBudget, Staging};
pub use rpc::{Ports, RpcServer};
pub use services::{Capacities, Process, Services, Settings, Workers};
pub(crate) use stage::stage;
pub(crate) use stream::{OwnedStream, wait_for};
pub use watch::ArmedDump;
use watch::Watch;

use crate::base::journal::{Outcome, Record};
use crate::base::storage::{AppendVec, Box};
use crate::driver::cuda::Gpu;
use crate::driver::host::Host;
use crate::driver::{Backend, MemoryKind, Properties};
use crate::pool::{Block, Pool};
use crate::{Error, Result, Text};
use activity::Activity;

/// A GPU or a host device. Work reaches it through a [`Queue`](crate::queue::Queue).
pub struct Device {
    number: usize,
    services: &'static Services,
    backend: Box<dyn Backend>,
    pool: Pool,
    quarantine: Quarantine,
    staging_budget: PinnedBudget,
    copier: Copier,
    bulk: Bulk,
    graphs: Graphs,
    queues: AppendVec<Progress>,
    watch: Option<Watch>,
}

impl Device {
    /// Opens `gpu`, or with `None` a host device. Records and activities call it device `number`.
    pub fn open(services: &'static Services, number: usize, gpu: Option<Gpu>) -> Result<Self> {
        let Settings { stack_bytes, heap_bytes, zeroes_host_device, .. } = services.settings;
        let backend: Box<dyn Backend> = match gpu {
            Some(gpu) => unsize_box!(services.heap.boxed(gpu.with_limits(stack_bytes, heap_bytes)?)?),
            None => unsize_box!(services.heap.boxed(Host::open(zeroes_host_device))?),
        };
        Self::new(services, number, backend)
    }

    pub(crate) fn new(
        services: &'static Services,
        number: usize,
        backend: Box<dyn Backend>,
    ) -> Result<Self> {
        let (heap, capacities) = (services.heap, services.capacities);
        let blocks = capacities.allocations + capacities.mappings;
        let device = Self {
            number,
            services,
            pool: Pool::new(
                heap,
                blocks,
                backend.properties().memory,
                services.settings.largest_pooled,
            )?,
            queues: AppendVec::new(heap, capacities.queues)?,
            watch: Watch::open(services, &*backend)?,
            graphs: Graphs::new(services, backend.gpu().is_some())?,
            backend,
            staging_budget: PinnedBudget::for_staging(),
            quarantine: Quarantine::default(),
            copier: Copier::new(),
            bulk: Bulk::new(),
        };
        device.notify(|| Activity::Opened);
        Ok(device)
    }

    /// Its number among the front end's devices.
    pub fn number(&self) -> usize {
        self.number
    }

    /// What the front end gave.
    pub fn services(&self) -> &'static Services {
        self.services
    }

    #[inline]
    pub(crate) fn backend(&self) -> &dyn Backend {
        &*self.backend
    }

    /// What it is and can do.
    pub fn properties(&self) -> &Properties {
        self.backend.properties()
    }

    /// The GPU, unless it is a host device.
    #[inline]
    pub fn gpu(&self) -> Option<&Gpu> {
        self.backend.gpu()
    }

    /// How many bytes of its memory are free.
    pub fn available_memory(&self) -> Result<usize> {
        self.backend.available_memory()
    }

    /// Has CUDA's libraries use this device on this thread, as they do after a construct under LLVM.
    #[inline]
    pub fn make_current(&self) -> Result<()> {
        self.backend().gpu().map_or(Ok(()), Gpu::make_current)
    }

    /// A block of its pool. Idle memory is not freed to make room, since `cuMemFree` waits for kernels.
    pub(crate) fn allocate_aligned(&self, bytes: usize, align: usize) -> Result<Block> {
        self.pool.allocate(self.backend(), bytes, align)
    }

    /// As [`allocate_aligned`](Self::allocate_aligned), unless that takes a call to the driver.
    #[inline]
    pub(crate) fn reuse(&self, bytes: usize, align: usize) -> Option<Block> {
        self.pool.reuse(bytes, align)
    }

    /// A block of its pool, for which its idle memory is given back if need be.
    pub(crate) fn allocate(&self, bytes: usize) -> Result<Block> {
        self.retry_after_trim(|| self.allocate_aligned(bytes, Block::ALIGN))
    }

    /// # Safety
    ///
    /// The block must be of this device, and no queued work may use it.
    #[inline]
    pub(crate) unsafe fn release(&self, block: Block) -> Result<()> {
        // SAFETY: the block is of this pool, whose back end this is, and is out of use.
        unsafe { self.pool.release(self.backend(), block) }
    }

    /// Waits for all that its queues have published.
    pub fn wait(&self) -> Result<()> {
        self.queues.iter().try_for_each(|queue| queue.last_step().wait(self.backend()))
    }

    /// Gives back the idle device memory and graphs, and the pinned memory of large copies.
    pub fn trim(&self) -> Result<()> {
        self.bulk.close(self);
        self.drop_idle_graphs();
        self.release_quarantined(usize::MAX)?;
        self.pool.trim(self.backend())
    }

    /// Records a warning if kernels cannot use host memory in place, as the program requires. Those
    /// that touch only mapped, pinned or managed memory still work.
    pub fn expect_host_memory(&self) {
        if !self.backend().properties().reaches_host_memory {
            self.record(Error::NoUnifiedMemory, Outcome::Recovered, Text::NONE);
        }
    }

    /// Whether kernels can use all of this range of the host's address space in place.
    pub fn reaches(&self, range: Range<usize>) -> bool {
        let allocation = || self.backend().gpu()?.allocation_at(range.start);
        self.backend().properties().reaches_host_memory
            || allocation()
                .is_some_and(|(kind, whole)| kind != MemoryKind::Device && range.end <= whole.end)
    }

    /// Runs `work`, for which the driver may take device memory, and if there is too little runs
    /// it again with our idle memory given back.
    #[inline]
    pub fn retry_after_trim<T>(&self, work: impl Fn() -> Result<T>) -> Result<T> {
        match work() {
            Err(Error::OutOfMemory(_) | Error::Driver(_, CUresult::CUDA_ERROR_OUT_OF_MEMORY)) => {
                self.trim().and_then(|()| work())
            }
            result => result,
        }
    }

    /// Records a failure that the caller can do without, and gives `None` for it.
    pub fn tolerate<T>(&self, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.record(error, Outcome::Recovered, Text::NONE)).ok()
    }

    /// Records a failure on this device.
    pub fn record(&self, error: Error, outcome: Outcome, site: Text) {
        self.services.journal.record(Record { error, outcome, device: Some(self.number), site });
    }

    /// The serial of each queue's last launch, unless that is known to have succeeded.
    pub fn running_launches(&self) -> impl Iterator<Item = u64> {
        self.queues.iter().filter_map(Progress::running)
    }

    /// Whether another thread could use it before this one's call returns.
    pub(crate) fn has_other_callers(&self) -> bool {
        let Services { process, capacities, .. } = self.services;
        process.map_or(capacities.queues > 1, Process::has_other_threads)
    }

    /// Whether anybody hears activities.
    #[inline]
    pub fn has_listener(&self) -> bool {
        self.services.listener.is_completed()
    }

    /// Tells the listener, if there is one. No table may be locked.
    #[inline]
    pub fn notify<'a>(&self, activity: impl FnOnce() -> Activity<'a>) {
        if let Some(listener) = self.services.listener.get() {
            listener.notify(self, &activity());
        }
    }

    pub(crate) fn staging_budget(&self) -> &PinnedBudget {
        &self.staging_budget
    }

    pub(crate) fn copier(&self) -> &Copier {
        &self.copier
    }

    pub(crate) fn bulk(&self) -> &Bulk {
        &self.bulk
    }

    pub(crate) fn add_queue(&self) -> Result<&Progress> {
        self.queues.add(|| Progress::open(self))
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        // SAFETY: every queue borrowed this device, so all have been dropped, and have waited.
        unsafe {
            self.queues.iter().for_each(|queue| queue.close(self));
            if let Some(watch) = self.watch {
                self.tolerate(self.backend.free(MemoryKind::Device, watch.probe));
            }
            if let Some(module) = self.copier.module() {
                self.tolerate(self.backend.unload(module));
            }
        }
        self.tolerate(self.trim());
    }
}
