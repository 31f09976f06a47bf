//! RAII owners of driver objects: dropping one destroys the stream, event, graph, module or memory.

use core::mem::ManuallyDrop;
use core::ops::Deref;

use super::{Backend, Event, Graph, MemoryKind, Module, Node, Stream};
use crate::base::journal::{Journal, Outcome, Record};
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
    pub(crate) kind: MemoryKind,
    pub(crate) address: usize,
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
        Ok(Owned { object: Memory { kind, address }, factory: self })
    }

    /// # Safety
    ///
    /// As for [`Backend::create_graph`].
    pub(crate) unsafe fn graph(self, node: &Node<'_>) -> Result<Owned<'b, Graph>> {
        // SAFETY: the node's function is this device's, with an argument for each parameter.
        Ok(Owned { object: unsafe { self.backend.create_graph(node) }?, factory: self })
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
