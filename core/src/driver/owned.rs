//! The driver's objects, each destroyed when its owner drops it.

use core::mem::ManuallyDrop;
use core::ops::Deref;

use super::{Backend, Event, Graph, MemoryKind, Module, Node, Stream};
use crate::base::journal::{Journal, Outcome, Record};
use crate::{Result, Text};

/// Makes one device's objects. It says where a failure to destroy one is recorded.
#[derive(Clone, Copy)]
pub(crate) struct Factory<'b> {
    pub(crate) backend: &'b dyn Backend,
    pub(crate) journal: &'b Journal,
    pub(crate) device: usize,
}

/// A kind of object that a back end makes.
pub(crate) trait Object: Copy {
    /// # Safety
    ///
    /// `backend` must have made it, and it must not be used again.
    unsafe fn destroy(self, backend: &dyn Backend) -> Result<()>;
}

/// One allocation of the driver's.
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
                // SAFETY: this back end made it, and this is its last use.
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

/// Owns an object. Whatever queues work on it must keep it until that work has ended.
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
        // SAFETY: the node's function is this device's, and has its arguments.
        Ok(Owned { object: unsafe { self.backend.create_graph(node) }?, factory: self })
    }
}

impl<'b, T: Object> Owned<'b, T> {
    pub(crate) fn backend(&self) -> &'b dyn Backend {
        self.factory.backend
    }

    /// As dropping it, and returns any failure.
    pub(crate) fn close(self) -> Result<()> {
        let owned = ManuallyDrop::new(self);
        // SAFETY: the factory's back end made it, and its one owner is gone.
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
