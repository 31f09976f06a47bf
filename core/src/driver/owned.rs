//! RAII owners of driver objects: dropping one destroys the stream, event, graph, module or memory.

use core::mem::ManuallyDrop;
use core::ops::Deref;

use super::{Backend, Event, Graph, Launch, MemoryKind, Module, Stream};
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

/// A kind of driver object that [`Owned`] can destroy.
pub(crate) trait Object: Copy {
    /// # Safety
    ///
    /// `backend` must have created it, and it must not be used again.
    unsafe fn destroy(self, backend: &dyn Backend) -> Result<()>;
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
    ($($type:ty: |$backend:ident, $it:ident| $destroy:expr;)*) => {$(
        impl Object for $type {
            unsafe fn destroy(self, $backend: &dyn Backend) -> Result<()> {
                let $it = self;
                // SAFETY: this back end created the object, and it is not used again.
                unsafe { $destroy }
            }
        }
    )*};
}

objects! {
    Stream: |backend, stream| backend.destroy_stream(stream);
    Event: |backend, event| backend.destroy_event(event);
    Graph: |backend, graph| backend.destroy_graph(graph);
    Module: |backend, module| backend.unload(module);
    Memory: |backend, memory| backend.free(memory.kind, memory.address);
}

/// Destroys its object on drop, without waiting: keep it until queued work that uses it has ended.
pub(crate) struct Owned<'b, T: Object> {
    object: T,
    factory: Factory<'b>,
}

impl<'b> Factory<'b> {
    /// # Safety
    ///
    /// This back end must have made the object, and it must have no other owner.
    pub(crate) unsafe fn adopt<T: Object>(self, object: T) -> Owned<'b, T> {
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

    pub(crate) fn graph(self, launch: &Launch<'_>) -> Result<Owned<'b, Graph>> {
        Ok(Owned { object: self.backend.create_graph(launch)?, factory: self })
    }

    /// # Safety
    ///
    /// As for [`Backend::load`].
    pub(crate) unsafe fn module(self, image: &Image<'_>) -> Result<Owned<'b, Module>> {
        // SAFETY: the image's code may run, and its bytes outlive the module.
        Ok(Owned { object: unsafe { self.backend.load(image) }?, factory: self })
    }
}

impl Owned<'_, Graph> {
    #[inline]
    pub(crate) fn launch(&mut self, stream: Stream, launch: &Launch<'_>) -> Result<()> {
        // SAFETY: its owner is borrowed exclusively, so no other thread is launching it.
        unsafe { self.factory.backend.launch_graph(stream, self.object, launch) }
    }
}

impl<'b, T: Object> Owned<'b, T> {
    pub(crate) fn backend(&self) -> &'b dyn Backend {
        self.factory.backend
    }

    /// Destroys the object now, and returns the failure that a drop would only record.
    pub(crate) fn close(self) -> Result<()> {
        let owned = ManuallyDrop::new(self);
        // SAFETY: the factory's back end created the object, and this consumes its only owner.
        unsafe { owned.object.destroy(owned.factory.backend) }
    }
}

impl<T: Object> Deref for Owned<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.object
    }
}

impl<T: Object> Drop for Owned<'_, T> {
    fn drop(&mut self) {
        let Self { object, factory } = *self;
        if let Err(error) = (Self { object, factory }).close() {
            let (outcome, device) = (Outcome::Recovered, Some(factory.device));
            factory.journal.record(Record { error, outcome, device, site: Text::NONE });
        }
    }
}
