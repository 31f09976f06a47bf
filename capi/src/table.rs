//! Tables of objects, with generation-counted handles so that a stale handle is detected.
//!
//! From the top, a handle's bits are its device's tag, its slot's generation and its slot's index.

use core::cell::UnsafeCell;
use core::mem::MaybeUninit;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use oxload_core::base::storage::{FreeList, Heap, List};
use oxload_core::embed::{Capacities, Misuse};

use crate::status::*;

const INDEX_BITS: u32 = Capacities::MAX.ilog2();
const INDEX: u64 = (1 << INDEX_BITS) - 1;
pub const TAG_SHIFT: u32 = INDEX_BITS + 20;
const GENERATION: u64 = (1 << TAG_SHIFT) - 1 - INDEX;

/// What an empty slot holds in place of `id`. It keeps the generation, but names another slot, so
/// that no handle which leads here can equal it.
const fn vacated(id: u64) -> u64 {
    id ^ 1
}

struct Slot<T> {
    id: AtomicU64,
    /// The handle of the device or module that the value came from.
    owner: AtomicU64,
    value: UnsafeCell<MaybeUninit<T>>,
}

/// Finding an object takes no lock: two atomic operations would be a third of what a launch may
/// cost. So the header forbids destroying an object during another call on it.
///
/// Values that are not taken out are never dropped.
pub struct HandleTable<T> {
    slots: List<Slot<T>>,
    free: FreeList<u32>,
}

impl<T> HandleTable<T> {
    #[inline(never)]
    pub fn new(heap: Heap, capacity: usize) -> oxload_core::Result<Self> {
        if capacity > Capacities::MAX {
            return Err(Misuse::Capacity.into());
        }
        let (mut slots, free) = (List::new(heap, capacity)?, FreeList::new(heap, capacity)?);
        for index in 0..capacity as u32 {
            let (id, owner) = (vacated(index.into()).into(), 0.into());
            slots.push(Slot { id, owner, value: MaybeUninit::uninit().into() })?;
            free.put(index);
        }
        Ok(Self { slots, free })
    }

    /// Stores what `make` gives, which is called only if there is room.
    pub fn insert(&self, owner: u64, make: impl FnOnce() -> oxload_core::Result<T>) -> Result<u64> {
        let index = self.free.take().ok_or(OXLOAD_TABLE_FULL)?;
        let value = make().inspect_err(|_| self.free.put(index))?;
        let slot = self.slot(index.into())?;
        let generation = slot.id.load(Relaxed).wrapping_add(1 << INDEX_BITS) & GENERATION;
        let id = owner >> TAG_SHIFT << TAG_SHIFT | generation | u64::from(index);
        // SAFETY: the slot was free, so it is this thread's until its id is stored.
        unsafe { slot.value.get().write(MaybeUninit::new(value)) };
        slot.owner.store(owner, Relaxed);
        slot.id.store(id, Release);
        Ok(id)
    }

    #[inline(always)]
    pub fn get(&self, id: u64) -> Result<&T> {
        let slot = self.slot(id)?;
        if slot.id.load(Acquire) != id {
            return Err(OXLOAD_INVALID_HANDLE);
        }
        // SAFETY: a slot has this id only while it holds a value, and the header forbids destroying
        // that during this call.
        Ok(unsafe { (*slot.value.get()).assume_init_ref() })
    }

    pub fn remove(&self, id: u64) -> Result<T> {
        let slot = self.slot(id)?;
        let claimed = slot.id.compare_exchange(id, vacated(id), Acquire, Relaxed);
        claimed.map_err(|_| OXLOAD_INVALID_HANDLE)?;
        // SAFETY: it held a value, and only one thread gets here.
        let value = unsafe { slot.value.get().read().assume_init() };
        self.free.put((id & INDEX) as u32);
        Ok(value)
    }

    /// The handle that the value `id` came from.
    pub fn owner(&self, id: u64) -> Result<u64> {
        self.get(id).and(self.slot(id)).map(|slot| slot.owner.load(Relaxed))
    }

    /// Takes out the values that came from `owner`, as the iterator is run.
    pub fn extract(&self, owner: u64) -> impl Iterator<Item = T> + '_ {
        self.owned_by(owner).filter_map(|id| self.remove(id).ok())
    }

    /// The handles of the values that came from `owner`.
    pub fn owned_by(&self, owner: u64) -> impl Iterator<Item = u64> + '_ {
        (0..).zip(self.slots.iter()).filter_map(move |(index, slot)| {
            let id = slot.id.load(Acquire);
            let is_owned = id & INDEX == index && slot.owner.load(Relaxed) == owner;
            is_owned.then_some(id)
        })
    }

    #[inline(always)]
    fn slot(&self, id: u64) -> Result<&Slot<T>> {
        self.slots.get((id & INDEX) as usize).ok_or(OXLOAD_INVALID_HANDLE)
    }
}
