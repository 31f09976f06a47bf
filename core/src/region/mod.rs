//! One OpenMP construct from start to end: map, launch, copy back, wait.
//!
//! A construct plans all its copies in one *pass* over its map items, with the mapping table
//! locked, and moves data only after unlocking it. Each item takes its own reference, as under
//! LLVM, but item order does not decide what is copied: a construct uploads the mappings that it
//! created, and downloads those whose reference count it took to zero.

#![allow(unsafe_code, reason = "it takes the compiler's items, and parks a region as a pointer")]

mod claim;
mod enter;
mod environment;
mod exit;
mod folded;
mod plan;
mod preallocation;
mod strided;
mod update;
mod uses;
mod work;

use core::ffi::c_void;
use core::mem::ManuallyDrop;
use core::ptr::NonNull;

pub use environment::DataEnvironment;
use work::ConstructState;

use crate::Result;
use crate::base::journal::Argument;
use crate::base::loaded::LoadedFile;
use crate::base::storage::Box;
use crate::base::sync::Backoff;
use crate::device::activity::Activity;
use crate::device::{Batch, Fence};
use crate::kernel::Kernel;
use crate::mapping::{Construct, Item, MapType, Rows, Slot};
use crate::queue::Queue;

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
    /// Returned to the environment's free list on drop.
    work: ManuallyDrop<Box<ConstructState<'d>>>,
}

impl<'e, 'd> Region<'e, 'd> {
    /// Adds an item, and returns its index in [`slots`](Self::slots).
    ///
    /// # Safety
    ///
    /// The host memory that it describes must stay valid until the construct is over.
    #[inline]
    pub unsafe fn push(&mut self, item: Item) -> Result<usize> {
        // SAFETY: the host memory that `item` describes, including the pointer at its base and any
        // dimension records, stays valid until the construct ends.
        unsafe {
            if item.kind.contains(MapType::NON_CONTIGUOUS) {
                return self.work.push_strided(item);
            }
            if item.kind.implies_pointer() {
                self.work.unfold_pointer(&item)?;
            }
            self.work.push(item, Rows::ONE, false)
        }
    }

    /// Adds an item that a user-defined mapper expands through
    /// [`push_component`](Self::push_component). It maps nothing itself, but still needs a device
    /// address.
    ///
    /// # Safety
    ///
    /// As for [`push`](Self::push).
    pub unsafe fn push_replaced(&mut self, item: Item) -> Result<usize> {
        // The mapper has already copied `present` and `delete` to the components they apply to.
        let kind = (item.kind | MapType::MAPPER) - (MapType::PRESENT | MapType::DELETE);
        // SAFETY: this only shortens `item`, whose memory stays valid until the construct ends.
        let index = unsafe { self.work.push(Item { bytes: 0, kind, ..item }, Rows::ONE, false) }?;
        self.work.slots[index].declared_bytes = item.bytes;
        Ok(index)
    }

    /// Adds an item produced by a user-defined mapper. The first one of each mapper call
    /// (`is_first`) covers the whole struct or array.
    ///
    /// # Safety
    ///
    /// As for [`push`](Self::push).
    pub unsafe fn push_component(&mut self, mut item: Item, is_first: bool) -> Result<usize> {
        item.kind -= MapType::TARGET_PARAM | MapType::RETURN_PARAM;
        // SAFETY: `item`'s range and the pointer at its base stay valid until the construct ends.
        unsafe {
            if item.kind.implies_pointer() {
                self.work.unfold_pointer(&item)?;
            }
            item.kind.set(MapType::MAPPER, is_first);
            self.work.push(item, Rows::ONE, true)
        }
    }

    /// The items so far.
    pub fn slots(&self) -> &[Slot] {
        &self.work.slots
    }

    /// The address that `use_device_ptr` or `use_device_addr` yields for `slot`. LLVM 21 and older
    /// return null for unmapped data, and programs built with them may test for that.
    pub fn returned_address(&self, slot: &Slot) -> usize {
        let is_null = slot.device_base.is_none()
            && !self.environment.shares_host_memory()
            && LoadedFile::llvm_release_at(self.work.site).is_some_and(|release| release < 22);
        if is_null { 0 } else { slot.value() }
    }

    /// The data environment that the construct runs in.
    pub fn environment(&self) -> &'e DataEnvironment<'d> {
        self.environment
    }

    /// The construct's source location, as the compiler encodes it.
    pub fn site(&self) -> crate::Text {
        self.work.site
    }

    /// Carries out a construct that has no kernel.
    pub fn run(&mut self) -> Result<()> {
        self.notify_start(None);
        match self.work.construct {
            Construct::Enter | Construct::Target => self.work.enter_data(self.environment),
            Construct::Exit => self.work.exit_data(self.environment),
            Construct::Update => self.work.update(self.environment),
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
        let work = &mut **self.work;
        work.enter_target(self.environment, pace)?;
        let parameters =
            work.slots.iter().filter(|slot| slot.item.kind.contains(MapType::TARGET_PARAM));
        Ok((&mut work.queue, parameters.map(Slot::argument)))
    }

    /// Queues, behind the kernel, the copies back that are likely to be needed.
    #[inline]
    pub(crate) fn end_launch(&mut self) -> Result<()> {
        self.work.read_ahead()?;
        self.work.signal_end(self.environment)
    }

    /// Calls [`finish`](Self::finish) if the device is done, and returns whether it did.
    ///
    /// Call it in a loop. It spins for the first few microseconds, in case the kernel is short.
    /// Once the kernel has run for long, each call sleeps briefly, so that the loop frees the core.
    pub fn try_finish(&mut self) -> Result<bool> {
        let backoff = *self.work.waiting.get_or_insert_with(Backoff::start);
        if !self.work.queue.becomes_idle(backoff)? {
            backoff.pause();
            return Ok(false);
        }
        self.finish().map(|()| true)
    }

    /// Waits for a launched kernel, copies back and unmaps.
    pub fn finish(&mut self) -> Result<()> {
        self.work.exit_target(self.environment)?;
        self.conclude();
        Ok(())
    }

    fn notify_start(&self, kernel: Option<&Kernel>) {
        let ConstructState { construct, site, .. } = **self.work;
        self.environment.device().notify(|| Activity::Began {
            queue: self.work.queue.id(),
            construct,
            site,
            items: &self.work.slots,
            kernel,
        });
    }

    fn conclude(&mut self) {
        self.work.is_complete = true;
        let ConstructState { construct, site, .. } = **self.work;
        self.environment.device().notify(|| Activity::Ended {
            queue: self.work.queue.id(),
            construct,
            site,
        });
    }

    /// Turns the region into a raw pointer, for a task that may resume on any thread.
    pub fn park(self) -> NonNull<c_void> {
        let mut region = ManuallyDrop::new(self);
        // SAFETY: `region` is never dropped or used again.
        let mut work = unsafe { ManuallyDrop::take(&mut region.work) };
        work.parked_in = NonNull::from(region.environment).as_ptr() as usize;
        NonNull::from(Box::leak(work)).cast()
    }

    /// Undoes [`park`](Self::park).
    ///
    /// # Safety
    ///
    /// `parked` must have come from `park`, and be used once, within that region's lifetimes.
    pub unsafe fn resume(parked: NonNull<c_void>) -> Self {
        let work = parked.cast::<ConstructState<'d>>();
        // SAFETY: `parked` is the box that `park` leaked, and is resumed only once. `parked_in` is
        // the address of its environment, which is still alive and whose heap holds the box.
        unsafe {
            let environment = &*(work.as_ref().parked_in as *const DataEnvironment<'d>);
            let work = Box::from_raw_in(work.as_ptr(), environment.device().services().heap);
            environment.device().notify(|| Activity::Resumed { queue: work.queue.id() });
            Self { environment, work: ManuallyDrop::new(work) }
        }
    }
}

impl Drop for Region<'_, '_> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: `self.work` is not used again.
        let mut work = unsafe { ManuallyDrop::take(&mut self.work) };
        if !work.is_complete {
            work.abandon(self.environment);
        }
        self.environment.recycle(work);
    }
}
