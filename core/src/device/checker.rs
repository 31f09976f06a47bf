//! What `oxload check` needs beyond activities: red zones, and kernels that it can run again.

use core::ops::Range;

use super::{Device, OwnedBlock};
use crate::Result;
use crate::base::DeviceRange;
use crate::base::journal::Argument;
use crate::driver::MemoryKind;
use crate::kernel::Kernel;

/// Takes charge of every region's launch. While there is one, device memory has red zones.
pub trait Checker: Sync {
    /// Must [run](CheckedLaunch::run) the kernel, and leave memory as one run leaves it.
    fn launch(&self, device: &Device, launch: &mut CheckedLaunch<'_>) -> Result<()>;

    /// An image was loaded, with these variables.
    fn loaded(&self, device: &Device, variables: &[DeviceRange]);

    /// The image with these variables is about to be unloaded.
    fn unloading(&self, device: &Device, variables: &[DeviceRange]);
}

/// A region's kernel whose uploads are complete.
pub struct CheckedLaunch<'a> {
    /// The kernel.
    pub kernel: &'a Kernel,
    /// Its arguments.
    pub arguments: &'a [Argument],
    /// The copies of its `firstprivate` arrays.
    pub privates: &'a [DeviceRange],
    /// Whether its image calls host code whose effects cannot be undone or seen.
    pub calls_host: bool,
    /// Whether the host's libomp forks its teams, in the default number.
    pub forks_default_teams: bool,
    /// Runs it, and waits.
    pub run: &'a mut dyn FnMut() -> Result<()>,
}

/// Device memory for a checker's own use. It must be kept until the work that uses it has ended.
pub struct Scratch<'d>(OwnedBlock<'d>);

impl Scratch<'_> {
    /// Its bytes.
    pub fn range(&self) -> DeviceRange {
        self.0.range()
    }
}

impl Device {
    /// The pool's block that holds `address`, with its red zones.
    pub fn with_red_zones(&self, address: usize) -> Option<DeviceRange> {
        self.pool.with_red_zones(address)
    }

    /// Allocates scratch memory.
    pub fn scratch(&self, bytes: usize) -> Result<Scratch<'_>> {
        OwnedBlock::new(self, bytes).map(Scratch)
    }

    /// The kind and the extent of the driver's allocation that holds `address`, if there is one.
    pub fn allocation_at(&self, address: usize) -> Option<(MemoryKind, Range<usize>)> {
        self.backend().allocation_at(address)
    }

    /// Waits for all of the device's work, other libraries' too.
    pub fn synchronize(&self) -> Result<()> {
        self.backend().synchronize()
    }
}
