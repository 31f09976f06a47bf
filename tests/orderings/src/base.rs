//! Memory, locks and containers.

#[path = "../../../core/src/base/storage/free_list.rs"]
mod free_list;

use std::cell::{Cell, OnceCell};

pub use free_list::FreeList;
pub use loom::sync::MutexGuard;
use loom::sync::atomic::AtomicU32;

use crate::Result;
pub(crate) use crate::{base as storage, base as sync};

/// One word of pinned memory.
#[derive(Clone, Copy)]
pub struct HostRange(pub &'static AtomicU32);

impl HostRange {
    pub fn atomically<T>(self, access: impl FnOnce(&AtomicU32) -> T) -> Option<T> {
        Some(access(self.0))
    }
}

#[derive(Default)]
pub struct Mutex<T>(loom::sync::Mutex<T>);

impl<T> Mutex<T> {
    pub fn new(value: T) -> Self {
        Self(loom::sync::Mutex::new(value))
    }

    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap()
    }

    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        self.0.try_lock().ok()
    }
}

pub struct Backoff;

impl Backoff {
    pub fn start() -> Self {
        Self
    }

    pub fn pause(&self) {
        loom::thread::yield_now();
    }
}

#[derive(Clone, Copy)]
pub struct Heap;

pub struct List<T>(Vec<T>);

impl<T> List<T> {
    pub fn new(_: Heap, _: usize) -> Result<Self> {
        Ok(Self(Vec::new()))
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn push(&mut self, value: T) -> Result<()> {
        self.0.push(value);
        Ok(())
    }

    pub fn pop(&mut self) -> Option<T> {
        self.0.pop()
    }
}

/// Loom's threads take turns on one real thread, so cells will do.
pub struct AppendVec<T>(Vec<OnceCell<T>>, Cell<usize>);

impl<T> AppendVec<T> {
    pub fn new(_: Heap, capacity: usize) -> Result<Self> {
        Ok(Self((0..capacity).map(|_| OnceCell::new()).collect(), Cell::new(0)))
    }

    pub fn add(&self, make: impl FnOnce() -> Result<T>) -> Result<(usize, &T)> {
        let (index, value) = (self.1.replace(self.1.get() + 1), make()?);
        Ok((index, self.0[index].get_or_init(|| value)))
    }

    pub fn get(&self, index: usize) -> Option<&T> {
        self.0[index].get()
    }
}
