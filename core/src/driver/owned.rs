//! RAII owners of driver objects: dropping one destroys the stream, event, graph, module or memory.

use core::mem::ManuallyDrop;
use core::ops::Deref;

use super::{Backend, Event, Graph, MemoryKind, Module, Object, Stream};
use crate::base::journal::{Journal, Outcome, Record};
use crate::base::{DeviceRange, HostRange};
use crate::image::Image;
use crate::{Result, Text};

/// Creates [`Owned`] objects on one device. A failure to destroy one is recorded in `journal`.
#[derive(Clone, Copy)]
pub(crate) struct Factory<'b> {
    pub(crate) backend: &'b dyn Backend,
    pub(crate) journal: &'b Journal,
    pub(crate) device: usize,
}

/// One allocation from [`Backend::allocate`].
#[derive(Clone, Copy)]
pub(crate) struct Memory {
    kind: MemoryKind,
    address: usize,
    bytes: usize,
}

impl Memory {
    /// The memory as the CPU sees it, which for device memory is empty.
    pub(crate) fn on_host(self) -> HostRange {
        let bytes = if self.kind == MemoryKind::Device { 0 } else { self.bytes };
        // SAFETY: the back end allocated it for the CPU, and its owner outlives the work.
        unsafe { HostRange::new(self.address, bytes) }
    }

    pub(crate) fn on_device(self) -> DeviceRange {
        // SAFETY: a device reaches every kind of memory, and its owner outlives the work.
        unsafe { DeviceRange::new(self.address, self.bytes) }
    }
}

macro_rules! objects {
    ($($type:ty: $convert:expr;)*) => {$(
        impl From<$type> for Object {
            fn from(handle: $type) -> Self {
                $convert(handle)
            }
        }
    )*};
}

objects! {
    Stream: Self::Stream;
    Event: Self::Event;
    Graph: Self::Graph;
    Module: Self::Module;
    Memory: (|memory: Memory| Self::Memory(memory.kind, memory.address));
}

/// Destroys its object on drop, without waiting: keep it until queued work that uses it has ended.
pub(crate) struct Owned<'b, T: Copy + Into<Object>> {
    pub(super) object: T,
    factory: Factory<'b>,
}

impl<'b> Factory<'b> {
    /// # Safety
    ///
    /// This back end must have made the object, and it must have no other owner.
    pub(crate) unsafe fn adopt<T: Copy + Into<Object>>(self, object: T) -> Owned<'b, T> {
        Owned { object, factory: self }
    }

    pub(crate) fn stream(self) -> Result<Owned<'b, Stream>> {
        Ok(Owned { object: self.backend.create_stream()?, factory: self })
    }

    pub(crate) fn event(self) -> Result<Owned<'b, Event>> {
        Ok(Owned { object: self.backend.create_event()?, factory: self })
    }

    pub(crate) fn memory(self, kind: MemoryKind, bytes: usize) -> Result<Owned<'b, Memory>> {
        let address = self.backend.allocate(kind, bytes)?;
        Ok(Owned { object: Memory { kind, address, bytes }, factory: self })
    }

    pub(super) fn graph(self) -> Result<Owned<'b, Graph>> {
        Ok(Owned { object: self.backend.create_graph()?, factory: self })
    }

    /// # Safety
    ///
    /// As for [`Backend::load`].
    pub(crate) unsafe fn module(self, image: &Image<'_>) -> Result<Owned<'b, Module>> {
        // SAFETY: the image's code may run, and its bytes outlive the module.
        Ok(Owned { object: unsafe { self.backend.load(image) }?, factory: self })
    }
}

impl<'b, T: Copy + Into<Object>> Owned<'b, T> {
    pub(crate) fn backend(&self) -> &'b dyn Backend {
        self.factory.backend
    }

    /// Destroys the object now, and returns the failure that a drop would only record.
    pub(crate) fn close(self) -> Result<()> {
        let owned = ManuallyDrop::new(self);
        // SAFETY: the factory's back end created the object, and this consumes its only owner.
        unsafe { owned.factory.backend.destroy(owned.object.into()) }
    }
}

impl<T: Copy + Into<Object>> Deref for Owned<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.object
    }
}

impl<T: Copy + Into<Object>> Drop for Owned<'_, T> {
    fn drop(&mut self) {
        let Self { object, factory } = *self;
        if let Err(error) = (Self { object, factory }).close() {
            let (outcome, device) = (Outcome::Recovered, Some(factory.device));
            factory.journal.record(Record { error, outcome, device, site: Text::NONE });
        }
    }
}
