//! The memory that the driver knows: where it is, whose it is, and how much is left.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::device::Ordinal;
use crate::error::{INVALID_VALUE, OUT_OF_MEMORY, Result, ensure};
use crate::settings::SETTINGS;

/// What fresh memory holds. As a pointer it faults, and as a number it is far from any result.
pub const POISON: u8 = 0xA5;
/// Only this much of a block is poisoned, so that a huge one costs nothing until it is used.
const POISONED_BYTES: usize = 4 << 20;
const GRANULE: usize = 2 << 20;
const SMALL_GRANULE: usize = 512;

/// Pages of our own. They are unmapped when dropped, so a kernel that still uses them faults.
pub struct Pages(Range<usize>);

impl Pages {
    pub fn new(bytes: usize) -> Result<Self> {
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: a new anonymous mapping replaces nothing.
        let start = unsafe { libc::mmap(std::ptr::null_mut(), bytes, access, flags, -1, 0) };
        ensure(start != libc::MAP_FAILED, OUT_OF_MEMORY)?;
        // SAFETY: the bytes were just mapped.
        unsafe { start.write_bytes(POISON, bytes.min(POISONED_BYTES)) };
        Ok(Self(start as usize..start as usize + bytes))
    }

    pub fn start(&self) -> usize {
        self.0.start
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours.
        unsafe { libc::munmap(self.0.start as _, self.0.len()) };
    }
}

/// How a region came to be.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Device,
    Global,
    Managed,
    Pinned,
    Registered,
}

impl Kind {
    /// Whether it is page-locked host memory.
    pub fn is_host(self) -> bool {
        matches!(self, Self::Pinned | Self::Registered)
    }
}

/// One allocation, registered range or module global.
#[derive(Clone, Copy)]
pub struct Region {
    pub start: usize,
    pub bytes: usize,
    pub kind: Kind,
    pub device: Ordinal,
}

/// A limited supply of memory.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Budget {
    Device(Ordinal),
    Pinned,
}

impl Region {
    /// The supply that it draws on, and how much it takes.
    fn cost(&self) -> Option<(Budget, usize)> {
        let granule = if self.bytes > GRANULE / 2 { GRANULE } else { SMALL_GRANULE };
        let rounded = self.bytes.checked_next_multiple_of(granule).unwrap_or(usize::MAX);
        match self.kind {
            Kind::Device => Some((Budget::Device(self.device), rounded)),
            Kind::Pinned | Kind::Registered => Some((Budget::Pinned, self.bytes)),
            Kind::Global | Kind::Managed => None,
        }
    }
}

/// The regions of all devices, which share the process's addresses.
pub struct AddressSpace {
    regions: BTreeMap<usize, (Region, Option<Pages>)>,
    spent: BTreeMap<Budget, usize>,
}

impl AddressSpace {
    pub const fn new() -> Self {
        Self { regions: BTreeMap::new(), spent: BTreeMap::new() }
    }

    pub fn regions(&self) -> impl Iterator<Item = &Region> {
        self.regions.values().map(|(region, _)| region)
    }

    /// The bytes that `budget` has left.
    pub fn available(&self, budget: Budget) -> usize {
        let total = match budget {
            Budget::Device(_) => SETTINGS.device_bytes,
            Budget::Pinned => SETTINGS.pinned_bytes,
        };
        total - self.spent.get(&budget).unwrap_or(&0)
    }

    /// Adds a region, and keeps its pages if they are ours.
    pub fn insert(&mut self, region: Region, pages: Option<Pages>) -> Result {
        if let Some((budget, bytes)) = region.cost() {
            ensure(bytes <= self.available(budget), OUT_OF_MEMORY)?;
            *self.spent.entry(budget).or_default() += bytes;
        }
        self.regions.insert(region.start, (region, pages));
        Ok(())
    }

    pub fn remove(&mut self, start: usize) {
        if let Some((budget, bytes)) = self.regions.remove(&start).and_then(|(old, _)| old.cost()) {
            *self.spent.entry(budget).or_default() -= bytes;
        }
    }

    /// Removes every region of `device`.
    pub fn clear(&mut self, device: Ordinal) {
        let owned = self.regions().filter(|region| region.device == device);
        for start in owned.map(|region| region.start).collect::<Vec<_>>() {
            self.remove(start);
        }
    }

    /// The last region that has a byte in `range`.
    pub fn overlapping(&self, range: Range<usize>) -> Option<Region> {
        let (_, &(region, _)) = self.regions.range(..range.end).next_back()?;
        (region.start + region.bytes > range.start).then_some(region)
    }

    /// The region that holds `address`.
    pub fn at(&self, address: usize) -> Option<Region> {
        self.overlapping(address..address.checked_add(1)?)
    }

    /// The region that holds all `bytes` from `address`, or none for pageable memory. A range that
    /// starts in a region and leaves it is an error.
    pub fn locate(&self, address: usize, bytes: usize) -> Result<Option<Region>> {
        let Some(region) = self.at(address) else { return Ok(None) };
        ensure(bytes <= region.start + region.bytes - address, INVALID_VALUE)?;
        Ok(Some(region))
    }
}
