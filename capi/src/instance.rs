//! An open device with its handles, and the list by which a handle finds it.

use core::alloc::Layout;
use core::mem::MaybeUninit;
use core::ptr;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64};

use oxload_core::base::storage::{Arena, Box, Heap};
use oxload_core::base::sync::Mutex;
use oxload_core::embed::{Device, Event, Misuse, Module, Queue, Source};

use crate::check::given;
use crate::device::{HookBlock, OXLOAD_MAX_DEVICES, oxload_capacities};
use crate::kernels::Kernels;
use crate::status::*;
use crate::table::{HandleTable, TAG_SHIFT};
use crate::workers::oxload_workers;

/// An instance lies in the caller's arena, which may be gone when a stale handle comes. So handles
/// are first checked against this list, which is the library's only global state.
static OPEN: [DeviceSlot; OXLOAD_MAX_DEVICES] = [const {
    DeviceSlot {
        is_taken: AtomicBool::new(false),
        openings: AtomicU64::new(0),
        tag: AtomicU64::new(0),
        instance: AtomicPtr::new(ptr::null_mut()),
    }
}; OXLOAD_MAX_DEVICES];

struct DeviceSlot {
    is_taken: AtomicBool,
    openings: AtomicU64,
    /// The top bits of the device's handles, which end in the slot's index; 0 while it is closed.
    tag: AtomicU64,
    instance: AtomicPtr<Instance>,
}

/// The slot that a handle leads to, and the handle's tag.
#[inline]
fn slot_of(id: u64) -> Result<(&'static DeviceSlot, u64)> {
    let tag = Some(id >> TAG_SHIFT).filter(|&tag| tag != 0).ok_or(OXLOAD_INVALID_HANDLE)?;
    Ok((&OPEN[tag as usize % OXLOAD_MAX_DEVICES], tag))
}

/// Lists what `open` gives, which is called only if there is room, and returns its handle.
pub fn register(
    open: impl FnOnce() -> oxload_core::Result<Box<Instance>>,
) -> oxload_core::Result<u64> {
    const SLOTS: u64 = OXLOAD_MAX_DEVICES as u64;
    const GENERATIONS: u64 = (u64::MAX >> TAG_SHIFT) / SLOTS;
    let free = (0..).zip(&OPEN).find(|(_, slot)| !slot.is_taken.swap(true, Acquire));
    let (index, slot) = free.ok_or(oxload_core::Error::TableFull)?;
    let instance = open().inspect_err(|_| slot.is_taken.store(false, Release))?;
    let tag = (slot.openings.fetch_add(1, Relaxed) % GENERATIONS + 1) * SLOTS + index;
    slot.instance.store(Box::into_raw(instance), Relaxed);
    slot.tag.store(tag, Release);
    Ok(tag << TAG_SHIFT)
}

/// The device that any of its handles belongs to. It must not be kept beyond the export's call.
#[inline(never)]
pub fn find(id: u64) -> Result<&'static Instance> {
    let (slot, tag) = slot_of(id)?;
    if slot.tag.load(Acquire) != tag {
        return Err(OXLOAD_INVALID_HANDLE);
    }
    // SAFETY: the device is open, and the header forbids closing it during a call.
    Ok(unsafe { &*slot.instance.load(Relaxed) })
}

/// Runs the body of an export that has one output, on the device that the handle `id` belongs to.
#[inline]
pub fn produce<T>(
    id: u64,
    output: Option<&mut MaybeUninit<T>>,
    make: impl FnOnce(&'static Instance) -> Result<T>,
) -> oxload_status {
    call(|| {
        let instance = find(id)?;
        given(output)?.write(make(instance)?);
        Ok(())
    })
}

/// Takes a device off the list, and out of its arena.
pub fn unregister(id: u64) -> Result<Instance> {
    let (slot, tag) = slot_of(id)?;
    // The device's other handles share its tag, so accept only the device handle itself.
    let tag = Some(tag).filter(|_| id == tag << TAG_SHIFT).ok_or(OXLOAD_INVALID_HANDLE)?;
    slot.tag.compare_exchange(tag, 0, AcqRel, Relaxed).map_err(|_| OXLOAD_INVALID_HANDLE)?;
    // SAFETY: only one thread gets here, and no handle leads to the instance any more.
    let instance = unsafe { slot.instance.load(Relaxed).read() };
    slot.is_taken.store(false, Release);
    Ok(instance)
}

/// The objects, which borrow the device.
pub struct Tables {
    pub queues: HandleTable<Mutex<Queue<'static>>>,
    pub events: HandleTable<Event<'static>>,
    pub kernels: Kernels,
    pub modules: HandleTable<Module<'static>>,
}

impl Tables {
    fn new(heap: Heap, capacities: &oxload_capacities) -> oxload_core::Result<Self> {
        Ok(Self {
            queues: HandleTable::new(heap, capacities.queues)?,
            events: HandleTable::new(heap, capacities.events)?,
            kernels: Kernels::new(heap, capacities.kernels)?,
            modules: HandleTable::new(heap, capacities.modules)?,
        })
    }
}

pub struct Instance {
    pub tables: Tables,
    pub device: Device<'static>,
    /// The arena, if a hook gave it.
    pub block: Option<HookBlock>,
}

impl Instance {
    /// The size of the arena's front, which holds the instance and its tables, and of all of it.
    pub fn arena_bytes(capacities: &oxload_capacities) -> oxload_core::Result<(usize, usize)> {
        let core = capacities.for_core().arena_bytes()?;
        // SAFETY: the closure drops all that it makes.
        let tables = unsafe { Arena::measure(|heap| Tables::new(heap, capacities).map(drop)) }?;
        let front = tables
            + Arena::room_for(Layout::new::<Self>())
            + Arena::room_for(Layout::new::<oxload_workers>());
        Ok((front, front + core))
    }

    /// `arena` must be left alone until the instance is closed.
    pub unsafe fn open(
        source: Source,
        capacities: &oxload_capacities,
        arena: &'static mut [MaybeUninit<u8>],
        workers: Option<oxload_workers>,
    ) -> oxload_core::Result<Box<Self>> {
        let (front, needed) = Self::arena_bytes(capacities)?;
        let parts = arena.get_mut(..needed).and_then(|arena| arena.split_at_mut_checked(front));
        let (front, rest) = parts.ok_or(Misuse::ShortArena { needed })?;
        // SAFETY: nothing else uses the arena until the instance is closed.
        let heap = unsafe { Arena::heap(front) }?;
        let workers = workers.map(|it| heap.boxed(it)).transpose()?.map(|it| &*Box::leak(it) as _);
        let device = Device::open_with_workers(source, &capacities.for_core(), rest, workers)?;
        heap.boxed(Self { tables: Tables::new(heap, capacities)?, device, block: None })
    }

    /// Frees everything of the device whose handle is `id`, and returns the first failure on the way.
    pub fn close(self, id: u64) -> oxload_core::Result<()> {
        let Self { tables, device, block } = self;
        let waited = tables.queues.extract(id).map(|queue| queue.into_inner().wait());
        let destroyed = tables.events.extract(id).map(Event::destroy);
        let released = tables.modules.owned_by(id).map(|module| tables.kernels.release_all(module));
        let unloaded = tables.modules.extract(id).map(Module::unload);
        let first = waited
            .chain(destroyed)
            .chain(released)
            .chain(unloaded)
            .fold(Ok(()), oxload_core::Result::and);
        drop(tables);
        let closed = device.close();
        drop(block);
        first.and(closed)
    }
}
