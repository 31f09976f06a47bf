//! What a checker and a fault's report ask about a construct and about the mappings.

use super::{DataEnvironment, Region};
use crate::base::DeviceRange;
use crate::mapping::WORD;
use crate::queue::Queue;

/// Flang's descriptor of an array of rank 15 is smaller.
const LARGEST_DESCRIPTOR: usize = 512;

impl<'d> Region<'_, 'd> {
    /// The queue of a `target` whose launch has begun, and its `firstprivate` copies.
    pub(crate) fn queue_and_privates(
        &mut self,
    ) -> (&mut Queue<'d>, impl Iterator<Item = DeviceRange>) {
        let state = &mut *self.state;
        (&mut state.queue, state.slots.iter().filter_map(|slot| Some(slot.private?.range())))
    }
}

impl DataEnvironment<'_> {
    /// Whether unmapped data is used in place, as under unified shared memory.
    pub fn is_unified(&self) -> bool {
        self.shares_host_memory()
    }

    /// Whether the program may know the device address of the mapped byte at `host`.
    pub fn is_exposed(&self, host: usize) -> bool {
        let table = self.lock();
        table.containing(host..host + 1).is_some_and(|id| table.is_exposed(id))
    }

    /// Whether the device's copy of the pointer at `host` is attached, or lies in a Fortran
    /// descriptor that is.
    pub fn is_attached(&self, host: usize) -> bool {
        let table = self.lock();
        table.containing(host..host + WORD).is_some_and(|id| {
            let first = host.saturating_sub(LARGEST_DESCRIPTOR).max(table[id].mapping.host.begin);
            let mut attachments = table.attachments_in(id, first..host + 1);
            attachments.any(|(start, attachment)| host < start + attachment.bytes)
        })
    }
}
