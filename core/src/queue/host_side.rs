//! Checks that a copy's host range is accessible before it is read or written.

use super::Queue;
use crate::base::HostRange;
use crate::base::journal::Outcome;
use crate::driver::{MemoryKind, Transfer};
use crate::{Error, Obstruction, Result, Text, Variable};

/// What can access the memory that the program passed as a copy's host range.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum HostSide {
    /// The CPU.
    Processor,
    /// Only the driver: it is really device memory, which the driver accepts on either side.
    DriverOnly,
}

/// What is known of the next copy: its name and source location, for a report of its failure, and
/// whether its map clause copies the range back too.
#[derive(Clone, Copy, Default)]
pub(crate) struct CopyLabel {
    pub(crate) name: Text,
    pub(crate) site: Text,
    pub(crate) comes_back: bool,
}

impl Queue<'_> {
    #[inline]
    pub(super) fn check(&mut self, transfer: Transfer) -> Result<HostSide> {
        let (host, name) = (transfer.host, self.label.name);
        self.find_obstruction(host, transfer.is_download).map_or(Ok(HostSide::Processor), |found| {
            self.explain(Variable { begin: host.address(), bytes: host.bytes(), name }, found)
        })
    }

    #[inline]
    pub(crate) fn find_obstruction(
        &mut self,
        host: HostRange,
        is_written: bool,
    ) -> Option<(usize, Obstruction)> {
        self.checked_ranges.as_mut().filter(|_| host.bytes() > 0)?.check(host, is_written).err()
    }

    /// `host`, if a listener can read it.
    pub(crate) fn readable(&mut self, host: HostRange, is_written: bool) -> Option<HostRange> {
        (self.checked_ranges.is_some() && self.find_obstruction(host, is_written).is_none())
            .then_some(host)
    }

    #[cold]
    fn explain(
        &mut self,
        item: Variable,
        (address, obstruction): (usize, Obstruction),
    ) -> Result<HostSide> {
        let (device, error) = (self.device, Error::Inaccessible { item, address, obstruction });
        if let Some((MemoryKind::Device, _)) = device.backend().allocation_at(item.begin) {
            return Ok(HostSide::DriverOnly);
        }
        let process =
            device.services().process.filter(|it| it.handles_memory_faults()).ok_or(error)?;
        // The program handles memory faults itself, as garbage collectors and checkpointers that
        // protect pages do. Warn once and stop checking.
        self.checked_ranges = None;
        device.record(error, Outcome::Recovered, self.label.site);
        process.show_records();
        Ok(HostSide::Processor)
    }
}
