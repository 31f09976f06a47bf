//! The table of kernels, which holds their prepared launches too.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use oxload_core::base::storage::Heap;
use oxload_core::base::sync::Mutex;
use oxload_core::embed::{Kernel, Prepared};

use crate::status::*;
use crate::table::HandleTable;

#[expect(clippy::large_enum_variant, reason = "entries lie in a table that is made at start-up")]
enum Entry {
    /// With the count of the prepared launches that borrow it.
    Kernel(Kernel<'static>, AtomicUsize),
    /// With its kernel's count.
    Prepared(Mutex<Prepared<'static>>, &'static AtomicUsize),
}

/// Each entry's owner is its module.
pub struct Kernels(HandleTable<Entry>);

impl Kernels {
    pub fn new(heap: Heap, capacity: usize) -> oxload_core::Result<Self> {
        HandleTable::new(heap, capacity).map(Self)
    }

    pub fn insert(
        &self,
        module: u64,
        find: impl FnOnce() -> oxload_core::Result<Kernel<'static>>,
    ) -> Result<u64> {
        self.0.insert(module, || Ok(Entry::Kernel(find()?, 0.into())))
    }

    #[inline(always)]
    fn counted(&self, id: u64) -> Result<(&Kernel<'static>, &AtomicUsize)> {
        let Entry::Kernel(kernel, count) = self.0.get(id)? else {
            return Err(OXLOAD_INVALID_HANDLE);
        };
        Ok((kernel, count))
    }

    #[inline(always)]
    pub fn get(&self, id: u64) -> Result<&Kernel<'static>> {
        Ok(self.counted(id)?.0)
    }

    pub fn release(&self, id: u64) -> Result {
        match self.counted(id)?.1.load(Acquire) {
            0 => self.0.remove(id).map(drop),
            _ => Err(OXLOAD_INVALID_ARGUMENT),
        }
    }

    pub fn insert_prepared(
        &'static self,
        kernel: u64,
        prepare: impl FnOnce(&'static Kernel<'static>) -> oxload_core::Result<Prepared<'static>>,
    ) -> Result<u64> {
        let (module, (kernel, count)) = (self.0.owner(kernel)?, self.counted(kernel)?);
        let make = || Ok(Entry::Prepared(Mutex::new(prepare(kernel)?), count));
        self.0.insert(module, make).inspect(|_| _ = count.fetch_add(1, Relaxed))
    }

    #[inline(always)]
    pub fn prepared(&self, id: u64) -> Result<&Mutex<Prepared<'static>>> {
        let Entry::Prepared(prepared, _) = self.0.get(id)? else {
            return Err(OXLOAD_INVALID_HANDLE);
        };
        Ok(prepared)
    }

    /// The inner result is that of destroying its graph. It is released either way.
    pub fn release_prepared(&self, id: u64) -> Result<oxload_core::Result<()>> {
        self.prepared(id)?;
        let Entry::Prepared(prepared, count) = self.0.remove(id)? else {
            return Err(OXLOAD_INVALID_HANDLE);
        };
        let destroyed = prepared.into_inner().destroy();
        count.fetch_sub(1, Release);
        Ok(destroyed)
    }

    /// Releases a module's prepared launches and then their kernels, and returns the first failure.
    pub fn release_all(&self, module: u64) -> oxload_core::Result<()> {
        let destroyed = self.0.owned_by(module).filter_map(|id| self.release_prepared(id).ok());
        let first = destroyed.fold(Ok(()), oxload_core::Result::and);
        self.0.owned_by(module).for_each(|id| _ = self.release(id));
        first
    }
}
