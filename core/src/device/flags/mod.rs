//! Words of pinned memory through which a stream tells the host how far it has come. Polling one is
//! nearly free, whereas querying the driver takes over a microsecond.

mod flag;

pub(crate) use flag::Flag;

use crate::Text;
use crate::base::HostRange;
use crate::driver::{Factory, Memory, MemoryKind, Owned};

/// A cache line for each.
const SPACING: usize = 64;

/// One queue's flags.
pub(crate) struct Flags(Owned<'static, Memory>);

impl Flags {
    /// `None` if the host may not trust such a word, or no memory can be pinned.
    pub(super) fn open(factory: Factory<'static>) -> Option<Self> {
        let gpu = factory.backend.properties();
        (gpu.is_gpu() && !gpu.needs_synchronization).then_some(())?;
        let memory = factory.memory(MemoryKind::Pinned, 3 * SPACING).ok()?;
        memory.on_host().fill(0);
        Some(Self(memory))
    }

    fn word(&self, index: usize) -> HostRange {
        self.0.on_host().part(index * SPACING, size_of::<usize>())
    }

    /// Raised when all of the queue's work has ended.
    pub(crate) fn done(&self, value: u32) -> Flag {
        Flag { word: self.word(0), value }
    }

    /// Raised when the uploads before a kernel have landed.
    pub(crate) fn uploaded(&self) -> Flag {
        Flag { word: self.word(1), value: 1 }
    }

    /// Holds the name of the kernel that was the last to start, while several are in flight.
    pub(crate) fn mark(&self) -> HostRange {
        self.word(2)
    }

    pub(super) fn marked_kernel(&self) -> Text {
        Text::new(usize::from_ne_bytes(self.mark().read()) as _)
    }
}
