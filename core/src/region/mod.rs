//! One OpenMP construct from start to end: map, launch, copy back, wait.
//!
//! A construct plans all its copies in one *pass* over its map items, with the mapping table
//! locked, and moves data only after unlocking it. Each item takes its own reference, as under
//! LLVM, but item order does not decide what is copied: a construct uploads the mappings that it
//! created, and downloads those whose reference count it took to zero.

mod backlog;
mod claim;
mod enter;
mod environment;
mod exit;
mod inspection;
mod items;
mod plan;
mod preallocation;
mod state;
mod update;
mod uses;

pub use environment::DataEnvironment;
use state::ConstructState;

use crate::Result;
use crate::base::journal::Argument;
use crate::base::loaded::LoadedFile;
use crate::base::sync::Backoff;
use crate::device::activity::Activity;
use crate::device::{Batch, Fence};
use crate::kernel::Kernel;
use crate::mapping::{Construct, MapType, Slot};
use crate::queue::{Lease, Queue};

type Table<'d> = crate::mapping::Table<Fence<'d>, Batch<'d>>;

/// When the caller waits for a `target`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    /// Right after the launch.
    Blocking,
    /// Later: other constructs are expected to start before it ends.
    Nowait,
}

/// A construct in progress: [`push`](Self::push) its items, then [`run`](Self::run) it; or, for a
/// `target`, [`launch`](crate::openmp::Entrypoint::launch) and [`finish`](Self::finish) it.
///
/// Dropping an unfinished region releases the references that it took.
pub struct Region<'e, 'd> {
    environment: &'e DataEnvironment<'d>,
    state: Lease<'e, ConstructState<'d>>,
}

impl<'e, 'd> Region<'e, 'd> {
    #[inline]
    fn new(environment: &'e DataEnvironment<'d>, state: Lease<'e, ConstructState<'d>>) -> Self {
        let region = Self { environment, state };
        region.set_in_construct(true);
        region
    }

    #[inline]
    fn set_in_construct(&self, is_inside: bool) {
        let process = self.environment.device().services().process;
        process
            .filter(|_| self.environment.runs_ahead())
            .inspect(|it| it.set_in_construct(is_inside));
    }

    /// The items so far.
    pub fn slots(&self) -> &[Slot] {
        &self.state.slots
    }

    /// The address that `use_device_ptr` or `use_device_addr` yields for `slot`. LLVM 21 and older
    /// return null for unmapped data, and programs built with them may test for that.
    pub fn returned_address(&self, slot: &Slot) -> usize {
        let is_null = slot.device_base.is_none()
            && !self.environment.shares_host_memory()
            && LoadedFile::llvm_release_at(self.state.site).is_some_and(|release| release < 22);
        if is_null { 0 } else { slot.value() }
    }

    /// The data environment that the construct runs in.
    pub fn environment(&self) -> &'e DataEnvironment<'d> {
        self.environment
    }

    /// The construct's source location, as the compiler encodes it.
    pub fn site(&self) -> crate::Text {
        self.state.site
    }

    /// Says whether the construct has a `nowait` clause, which listeners are told.
    #[inline]
    pub fn set_nowait(&mut self, is_nowait: bool) {
        self.state.is_nowait = is_nowait;
    }

    /// Carries out a construct that has no kernel.
    pub fn run(&mut self) -> Result<()> {
        self.notify_start(None);
        self.state.may_run_ahead =
            self.state.is_leader && !self.environment.device().has_other_cuda_users();
        match self.state.construct {
            Construct::Enter | Construct::Target => self.state.enter_data(self.environment),
            Construct::Exit => self.state.exit_data(self.environment),
            Construct::Update => self.state.update(self.environment),
        }?;
        self.conclude();
        Ok(())
    }

    /// Maps the items of a `target` and queues their uploads. Gives the queue to launch `kernel` in,
    /// and its arguments.
    #[inline]
    pub(crate) fn begin_launch(
        &mut self,
        kernel: &Kernel,
        pace: Pace,
    ) -> Result<(&mut Queue<'d>, impl Iterator<Item = Argument>)> {
        self.notify_start(Some(kernel));
        let state = &mut *self.state;
        state.enter_target(self.environment, kernel, pace)?;
        let parameters =
            state.slots.iter().filter(|slot| slot.item.kind.contains(MapType::TARGET_PARAM));
        Ok((&mut state.queue, parameters.map(Slot::argument)))
    }

    /// Queues, behind the kernel, the copies back that are likely to be needed.
    #[inline]
    pub(crate) fn end_launch(&mut self) -> Result<()> {
        self.state.read_ahead()?;
        if self.state.may_run_ahead {
            return Ok(());
        }
        self.state.signal_end(self.environment)?;
        self.state.queue.publish().map(drop)
    }

    /// Calls [`finish`](Self::finish) if the device is done, and returns whether it did.
    ///
    /// Call it in a loop. It spins for the first few microseconds, in case the kernel is short.
    /// Once the kernel has run for long, each call sleeps briefly, so that the loop frees the core.
    pub fn try_finish(&mut self) -> Result<bool> {
        let backoff = *self.state.waiting.get_or_insert_with(Backoff::start);
        if !self.state.may_run_ahead && !self.state.queue.becomes_idle(backoff)? {
            backoff.pause();
            return Ok(false);
        }
        self.finish().map(|()| true)
    }

    /// Waits for a launched kernel, copies back and unmaps.
    pub fn finish(&mut self) -> Result<()> {
        self.state.exit_target(self.environment)?;
        self.conclude();
        Ok(())
    }

    fn notify_start(&self, kernel: Option<&Kernel>) {
        let ConstructState { construct, site, .. } = *self.state;
        self.environment.device().notify(|| Activity::Began {
            queue: self.state.queue.id(),
            construct,
            site,
            items: &self.state.slots,
            kernel,
            is_nowait: self.state.is_nowait,
        });
    }

    fn conclude(&mut self) {
        self.state.is_complete = true;
        let ConstructState { construct, site, .. } = *self.state;
        self.environment.device().notify(|| Activity::Ended {
            queue: self.state.queue.id(),
            construct,
            site,
        });
    }

    /// Sets the region aside for a task that may go on on any thread, and gives the index by which
    /// its environment can [`resume`](DataEnvironment::resume) it.
    pub fn park(mut self) -> usize {
        self.state.is_parked = true;
        self.state.set_kept(true);
        self.state.index()
    }
}

impl Drop for Region<'_, '_> {
    #[inline]
    fn drop(&mut self) {
        if !self.state.is_complete && !self.state.is_parked {
            self.state.abandon(self.environment);
        }
        if let Some(backlog) = self.environment.backlog()
            && self.state.is_leader
            && !self.state.is_parked
        {
            backlog.return_leader();
        }
        self.set_in_construct(false);
    }
}
