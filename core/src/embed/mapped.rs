//! Host ranges that have a copy on the device, in the table that OpenMP's constructs use.

#![allow(unsafe_code, reason = "it maps the caller's slices")]

use core::mem::ManuallyDrop;

use super::state::State;
use super::{Device, Pod, Slice, SliceMut};
use crate::base::DeviceRange;
use crate::mapping::{Construct, Item, MapType};
use crate::{Error, Result, Text};

/// Whether mapping or unmapping moves the data too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Contents {
    /// The data is copied.
    Copied,
    /// The other side is left as it is.
    Ignored,
}

impl Contents {
    fn flags(self, direction: MapType) -> MapType {
        if self == Self::Copied { direction | MapType::ALWAYS } else { MapType::empty() }
    }
}

impl Device<'_> {
    /// Gives `host` a copy on the device.
    pub fn map<'a, T: Pod>(
        &'a self,
        host: &'a mut [T],
        contents: Contents,
    ) -> Result<Mapped<'a, T>> {
        // SAFETY: the slice is readable, and its exclusive borrow rules out another live `Mapped`.
        // Unmapping waits for the device's queues.
        let copy = unsafe {
            let bytes = size_of_val(host);
            DeviceRange::new(self.map_raw(host.as_ptr() as usize, bytes, contents)?, bytes)
        };
        Ok(Mapped { copy: Slice::new(&self.state, copy), host })
    }

    /// Maps `bytes` at `host`, and returns their address on the device.
    ///
    /// A range inside a mapping shares it, and adds to its count of references. One that lies
    /// partly inside is an error.
    ///
    /// # Safety
    ///
    /// The range must be readable if it is copied, and must not be that of a live [`Mapped`].
    pub unsafe fn map_raw(&self, host: usize, bytes: usize, contents: Contents) -> Result<usize> {
        // SAFETY: the range is readable if it is copied.
        unsafe { self.state.construct(Construct::Enter, host, bytes, contents.flags(MapType::TO)) }
    }

    /// Drops one reference to the mapping that holds this range. The last frees its memory.
    ///
    /// # Safety
    ///
    /// The range must be writable if it is copied, and must not be that of a live [`Mapped`].
    pub unsafe fn unmap_raw(&self, host: usize, bytes: usize, contents: Contents) -> Result<()> {
        // SAFETY: the range is writable if `contents` copies it.
        unsafe { self.state.construct(Construct::Exit, host, bytes, contents.flags(MapType::FROM)) }
            .map(drop)
    }

    /// Copies a mapped range to the device.
    ///
    /// # Safety
    ///
    /// As for [`map_raw`](Self::map_raw).
    pub unsafe fn update_device_raw(&self, host: usize, bytes: usize) -> Result<()> {
        // SAFETY: the range is readable.
        unsafe { self.state.construct(Construct::Update, host, bytes, MapType::TO) }.map(drop)
    }

    /// Copies a mapped range back to the host.
    ///
    /// # Safety
    ///
    /// As for [`unmap_raw`](Self::unmap_raw).
    pub unsafe fn update_host_raw(&self, host: usize, bytes: usize) -> Result<()> {
        // SAFETY: the range is writable.
        unsafe { self.state.construct(Construct::Update, host, bytes, MapType::FROM) }.map(drop)
    }
}

impl State {
    /// Runs a construct of one item to its end, and returns the item's address on the device.
    ///
    /// # Safety
    ///
    /// The range must be valid for the copies that `kind` asks for.
    unsafe fn construct(
        &self,
        construct: Construct,
        begin: usize,
        bytes: usize,
        kind: MapType,
    ) -> Result<usize> {
        if bytes == 0 {
            return Ok(0);
        }
        let kind = kind
            | if construct == Construct::Enter { MapType::RETURN_PARAM } else { MapType::PRESENT };
        let run = || {
            let environment = self.mappings.as_ref().ok_or(Error::TableFull)?;
            // Wait unless this creates a mapping, which no queued work can be using yet.
            if construct != Construct::Enter || environment.lock().is_present(begin) {
                self.device().wait()?;
            }
            let environment = environment.lock();
            let mut region = environment.begin(construct, Text::NONE)?;
            // SAFETY: the range is valid for the copies in `kind`, which end within this call.
            unsafe { region.push(Item { base: begin, begin, bytes, kind, name: Text::NONE }) }?;
            region.run()?;
            Ok(region.slots().first().map_or(0, |slot| slot.value()))
        };
        self.record_err(run())
    }
}

/// A host slice and its copy on the device. Dropping it unmaps it, and copies nothing back.
///
/// Updating and unmapping first wait for the device's queues, and are complete when they return.
///
/// ```
/// # use oxload_core::embed::{Capacities, Contents, Device, Source};
/// # let mut arena = Box::new_uninit_slice(1 << 20);
/// # let device = Device::open(Source::Host, &Capacities::default(), &mut arena)?;
/// let mut values = [1_u8, 2, 3];
/// let mut mapped = device.map(&mut values, Contents::Copied)?;
/// device.queue()?.fill(mapped.slice_mut().get(0..2).unwrap(), 9)?;
/// assert_eq!(mapped.host(), [1, 2, 3]);
/// mapped.unmap(Contents::Copied)?;
/// assert_eq!(values, [9, 9, 3]);
/// # Ok::<(), oxload_core::Error>(())
/// ```
pub struct Mapped<'a, T: Pod> {
    host: &'a mut [T],
    pub(super) copy: Slice<'a, T>,
}

impl<T: Pod> Mapped<'_, T> {
    /// The host's values.
    pub fn host(&mut self) -> &mut [T] {
        self.host
    }

    /// The device's copy, for reading.
    pub fn slice(&self) -> Slice<'_, T> {
        self.copy
    }

    /// The device's copy, for writing.
    pub fn slice_mut(&mut self) -> SliceMut<'_, T> {
        SliceMut(self.copy)
    }

    /// Copies the host's values to the device.
    pub fn update_device(&mut self) -> Result<()> {
        self.run(Construct::Update, MapType::TO)
    }

    /// Copies the device's values to the host.
    pub fn update_host(&mut self) -> Result<()> {
        self.run(Construct::Update, MapType::FROM)
    }

    /// Frees the device's copy.
    pub fn unmap(self, contents: Contents) -> Result<()> {
        ManuallyDrop::new(self).run(Construct::Exit, contents.flags(MapType::FROM))
    }

    fn run(&mut self, construct: Construct, kind: MapType) -> Result<()> {
        let (host, bytes) = (self.host.as_mut_ptr() as usize, size_of_val(self.host));
        // SAFETY: the slice is borrowed exclusively, and any bytes are values of its type.
        unsafe { self.copy.state.construct(construct, host, bytes, kind) }.map(drop)
    }
}

impl<T: Pod> Drop for Mapped<'_, T> {
    fn drop(&mut self) {
        _ = self.run(Construct::Exit, MapType::empty());
    }
}
