//! An open device: its back end, and the pools that all of its users share.

#![allow(unsafe_code, reason = "a device lends its back end to its own fields")]

pub mod activity;
mod allocations;
mod batch;
mod bulk;
mod checker;
mod copier;
mod fault_detector;
mod fence;
mod flags;
mod foreign_work;
mod graphs;
mod pacing;
mod pinned;
mod prefault;
mod rpc;
mod services;
mod stage;
mod stream;

use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;

pub use allocations::Allocations;
pub(crate) use allocations::OwnedBlock;
pub(crate) use batch::Batch;
pub(crate) use bulk::Bulk;
pub use checker::{CheckedLaunch, Checker, Scratch};
use copier::Copier;
pub(crate) use copier::CopyKernels;
pub use fault_detector::ArmedDump;
use fault_detector::FaultDetector;
pub use fence::Fence;
pub(crate) use fence::Progress;
pub(crate) use flags::{Flag, Flags};
use foreign_work::Quarantine;
use graphs::Graphs;
use oxload_cuda_sys::CUresult;
pub(crate) use pacing::wait_until;
use pinned::PinnedBudget;
use pinned::Staging;
pub use rpc::{Ports, RpcServer};
pub(crate) use services::SERVES_OPENMP;
pub use services::{Capacities, Process, Services, Settings, Workers};
pub(crate) use stage::stage;
pub(crate) use stream::{OwnedStream, wait_for};

use crate::base::journal::{Outcome, Record};
use crate::base::storage::{Anchor, AppendVec};
use crate::driver::cuda::Gpu;
use crate::driver::host::Host;
use crate::driver::{Backend, Factory, MemoryKind, Properties, Transfer};
use crate::pool::{Block, Pool, Retired};
use crate::{Error, Result, Text};
use activity::{Activity, Listener};

#[expect(clippy::large_enum_variant, reason = "a device has one, on its heap")]
enum AnyBackend {
    Gpu(Gpu),
    Host(Host),
    #[cfg(test)]
    Test(&'static dyn Backend),
}

/// A GPU or a host device. Work reaches it through a [`Queue`](crate::queue::Queue).
pub struct Device {
    services: &'static Services,
    pool: Pool,
    quarantine: Quarantine,
    staging_budget: PinnedBudget,
    copier: Copier,
    bulk: Bulk,
    graphs: Graphs,
    queues: AppendVec<Progress>,
    fault_detector: Option<FaultDetector>,
    /// It borrows `backend`, despite the `'static`. Store what it creates only in the fields above,
    /// which are dropped first.
    factory: Factory<'static>,
    /// Declared last, so that it is dropped after the fields that borrow it.
    backend: Anchor<'static, AnyBackend>,
}

impl Device {
    /// Opens `gpu`, or a host device if it is `None`. `number` names it in records and activities.
    pub fn open(services: &'static Services, number: usize, gpu: Option<Gpu>) -> Result<Self> {
        let Settings { stack_bytes, heap_bytes, zeroes_host_device, .. } = services.settings;
        let backend = match gpu {
            Some(gpu) => AnyBackend::Gpu(gpu.with_limits(stack_bytes, heap_bytes)?),
            None => AnyBackend::Host(Host::open(zeroes_host_device)),
        };
        Self::new(services, number, backend)
    }

    #[cfg(test)]
    pub(crate) fn on(services: &'static Services, backend: &'static dyn Backend) -> Result<Self> {
        Self::new(services, 0, AnyBackend::Test(backend))
    }

    fn new(services: &'static Services, number: usize, backend: AnyBackend) -> Result<Self> {
        let (heap, capacities) = (services.heap, services.capacities);
        let anchor = Anchor::new(heap, backend)?;
        // SAFETY: the anchor outlives its borrowers: it is an earlier local, and the last field.
        let backend: &dyn Backend = match unsafe { anchor.lend() } {
            AnyBackend::Gpu(gpu) => gpu,
            AnyBackend::Host(host) => host,
            #[cfg(test)]
            AnyBackend::Test(backend) => *backend,
        };
        let factory = Factory { backend, journal: &services.journal, device: number };
        let (blocks, properties) =
            (capacities.allocations + capacities.mappings, backend.properties());
        let device = Self {
            services,
            pool: Pool::new(heap, blocks, properties.memory, services.settings.largest_pooled)?
                .guarded(heap, SERVES_OPENMP && services.checker.is_completed())?,
            queues: AppendVec::new(heap, capacities.queues)?,
            fault_detector: if SERVES_OPENMP {
                FaultDetector::open(services, factory)?
            } else {
                None
            },
            graphs: Graphs::new(services, properties.is_gpu())?,
            staging_budget: PinnedBudget::for_staging(),
            quarantine: Quarantine::default(),
            copier: Copier::new(),
            bulk: Bulk::new(),
            factory,
            backend: anchor,
        };
        device.notify(|| Activity::Opened);
        Ok(device)
    }

    /// Its number among the front end's devices.
    pub fn number(&self) -> usize {
        self.factory.device
    }

    /// The services that it was opened with.
    pub fn services(&self) -> &'static Services {
        self.services
    }

    #[inline]
    pub(crate) fn backend(&self) -> &dyn Backend {
        self.factory.backend
    }

    /// Makes objects that borrow this device.
    pub(crate) fn factory(&self) -> Factory<'_> {
        self.factory
    }

    /// Its attributes and limits.
    pub fn properties(&self) -> &Properties {
        self.backend().properties()
    }

    /// The GPU, for work that is particular to CUDA: contexts, peers, pinning and compiling.
    #[inline]
    pub fn gpu(&self) -> Option<&Gpu> {
        if let AnyBackend::Gpu(gpu) = self.backend.get() { Some(gpu) } else { None }
    }

    /// How many bytes of its memory are free.
    pub fn available_memory(&self) -> Result<usize> {
        self.backend().available_memory()
    }

    /// Makes its context current, so that CUDA's libraries use it after a construct, as under LLVM.
    #[inline]
    pub fn make_current(&self) -> Result<()> {
        self.gpu().map_or(Ok(()), Gpu::make_current)
    }

    /// Allocates from the pool, without freeing idle memory: `cuMemFree` waits for kernels.
    pub(crate) fn allocate_aligned(&self, bytes: usize, align: usize) -> Result<Block> {
        self.pool.allocate(self.backend(), bytes, align)
    }

    /// As [`allocate_aligned`](Self::allocate_aligned), unless that takes a call to the driver.
    #[inline]
    pub(crate) fn reuse(&self, bytes: usize, align: usize) -> Option<Block> {
        self.pool.reuse(bytes, align)
    }

    /// Allocates from the pool. If memory runs out, frees idle memory and tries again.
    pub(crate) fn allocate(&self, bytes: usize) -> Result<Block> {
        self.retry_after_trim(|| self.allocate_aligned(bytes, Block::ALIGN))
    }

    #[inline]
    pub(crate) fn release(&self, block: Retired) -> Result<()> {
        self.pool.release(self.backend(), block)
    }

    /// Waits for all the work that its queues have submitted and published (see [`Fence`]).
    pub fn wait(&self) -> Result<()> {
        self.queues.iter().try_for_each(|queue| queue.last_step().wait())
    }

    /// Gives back the idle device memory and graphs, and the pinned memory of large copies if that
    /// may be allocated again.
    pub fn trim(&self) -> Result<()> {
        if self.services.heap.grows() {
            self.bulk.close(self);
        }
        if SERVES_OPENMP {
            self.drop_idle_graphs();
            self.release_quarantined(usize::MAX)?;
        }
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
        let allocation = || self.backend().allocation_at(range.start);
        self.backend().properties().reaches_host_memory
            || allocation()
                .is_some_and(|(kind, whole)| kind != MemoryKind::Device && range.end <= whole.end)
    }

    /// Runs `work`. If that runs out of device memory, frees our idle memory and runs it once more.
    #[inline]
    pub fn retry_after_trim<T>(&self, work: impl Fn() -> Result<T>) -> Result<T> {
        match work() {
            Err(Error::OutOfMemory(_) | Error::Driver(_, CUresult::CUDA_ERROR_OUT_OF_MEMORY)) => {
                self.trim().and_then(|()| work())
            }
            result => result,
        }
    }

    /// Records a failure as recovered, and turns it into `None`.
    pub fn ok_or_record<T>(&self, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.record(error, Outcome::Recovered, Text::NONE)).ok()
    }

    /// Records a failure on this device.
    pub fn record(&self, error: Error, outcome: Outcome, site: Text) {
        self.services.journal.record(Record { error, outcome, device: Some(self.number()), site });
    }

    /// For a fault's report: the serial of the launch that each queue may have been running.
    pub fn running_launches(&self) -> impl Iterator<Item = u64> {
        self.queues.iter().filter_map(|queue| queue.faulted(self))
    }

    /// Whether another thread could use it before this one's call returns.
    pub(crate) fn has_other_callers(&self) -> bool {
        let Services { process, capacities, .. } = self.services;
        process.map_or(capacities.queues > 1, Process::has_other_threads)
    }

    /// Whether any code but ours can call the CUDA driver, or nothing is known of the process.
    pub(crate) fn has_other_cuda_users(&self) -> bool {
        self.services.process.is_none_or(Process::has_other_cuda_users)
    }

    /// Notes that kernels may from now on use memory that the host or another GPU can see.
    pub(crate) fn share_memory(&self) {
        self.services.has_shared_memory.store(true, Relaxed);
    }

    /// Whether a kernel's work can be seen by anything but a later construct or routine.
    pub(crate) fn has_shared_memory(&self) -> bool {
        self.services.has_shared_memory.load(Relaxed) || self.properties().reaches_host_memory
    }

    /// Does now what the first large copy and the first small ones would have to do.
    pub(crate) fn warm_up(&self) {
        self.bulk.open(self);
        self.copier.load(self);
    }

    /// Makes the ring that workers copy through, or fails. Otherwise each large copy would try again.
    pub(crate) fn require_ring(&self) -> Result<()> {
        let nothing = Transfer { is_download: false, host: <_>::default(), device: <_>::default() };
        let has_ring = self.bulk.copy(self, &OwnedStream::open(self.factory)?, nothing, false)?;
        has_ring.then_some(()).ok_or(Error::OutOfMemory(bulk::RING_BYTES))
    }

    #[inline]
    fn listener(&self) -> Option<&'static dyn Listener> {
        if SERVES_OPENMP { self.services.listener.get().copied() } else { None }
    }

    /// Whether an activity listener is set.
    #[inline]
    pub fn has_listener(&self) -> bool {
        self.listener().is_some()
    }

    /// Whether a listener wants to hear of this kind of change to a mapping.
    #[inline]
    pub(crate) fn reports(&self, change: activity::Change) -> bool {
        let listener = self.services.listener.get();
        listener.is_some_and(|it| change != activity::Change::Found || it.follows_counts())
    }

    /// Whether a listener times the work of the call on `queue`.
    #[inline]
    pub fn is_timing(&self, queue: activity::QueueId) -> bool {
        self.listener().is_some_and(|listener| listener.times(self, queue))
    }

    /// Reports an activity to the listener, if there is one. The caller must hold no table's lock.
    #[inline]
    pub fn notify<'a>(&self, activity: impl FnOnce() -> Activity<'a>) {
        if let Some(listener) = self.listener() {
            listener.notify(self, &activity());
        }
    }

    pub(crate) fn copier(&self) -> &Copier {
        &self.copier
    }

    pub(crate) fn bulk(&self) -> &Bulk {
        &self.bulk
    }

    pub(crate) fn add_queue(&self) -> Result<&Progress> {
        Ok(self.queues.add(|| Progress::open(self.factory))?.1)
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        self.bulk.close(self);
        self.ok_or_record(self.trim());
    }
}
