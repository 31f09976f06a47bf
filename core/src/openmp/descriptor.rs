//! What a program or library registers: its images, its entries and its requirements.

#![allow(unsafe_code, reason = "it reads the compiler's tables")]

use core::ffi::{CStr, c_char};
use core::slice;

use crate::Result;
use crate::image::{Entries, Entry, EntryFlags, Image};

/// Two addresses in a loaded library, with constant bytes between them.
#[derive(Debug)]
#[repr(C)]
struct Bounds(usize, usize);

impl Bounds {
    fn bytes(&self) -> &[u8] {
        match self.1.checked_sub(self.0) {
            // SAFETY: only the compiler emits `Bounds`, for bytes in the same library.
            Some(length @ 1..) if self.0 != 0 => unsafe {
                slice::from_raw_parts(self.0 as _, length)
            },
            _ => &[],
        }
    }
}

/// `__tgt_device_image`.
#[derive(Debug)]
#[repr(C)]
pub struct DeviceImage {
    image: Bounds,
    entries: Bounds,
}

impl DeviceImage {
    /// The device code.
    pub fn parse(&self) -> Result<Image<'_>> {
        Ok(Image::parse(self.image.bytes())?)
    }

    /// The kernels and globals of the library that it is in.
    pub fn entries(&self) -> Result<Entries<'_>> {
        Ok(Entries::parse(self.entries.bytes())?)
    }
}

/// `__tgt_bin_desc`: one executable or shared library.
#[derive(Debug)]
#[repr(C)]
pub struct Descriptor {
    image_count: i32,
    images: usize,
    entries: Bounds,
}

impl Descriptor {
    /// Its images, one for each target that it was built for.
    pub fn images(&self) -> impl Iterator<Item = Result<Image<'_>>> + Clone {
        let images: &[DeviceImage] = match usize::try_from(self.image_count) {
            // SAFETY: the compiler emits `image_count` images, in the descriptor's own library.
            Ok(count @ 1..) => unsafe { slice::from_raw_parts(self.images as _, count) },
            _ => &[],
        };
        images.iter().flat_map(|it| Image::parse_all(it.image.bytes())).map(|image| Ok(image?))
    }

    /// Its kernels and globals.
    pub fn entries(&self) -> Result<Entries<'_>> {
        Ok(Entries::parse(self.entries.bytes())?)
    }

    /// The entry and the name of each of its variables.
    pub(super) fn variables(&self) -> Result<impl Iterator<Item = (Entry, &CStr)>> {
        let entries = self.entries()?.filter(|it| is_symbol(it) && it.size > 0 && !is_indirect(it));
        // SAFETY: the names are in this library.
        Ok(entries.map(|entry| (entry, unsafe { name_of(&entry) })))
    }
}

/// # Safety
///
/// `entry` must be of a library that stays loaded while the name is used.
pub(super) unsafe fn name_of(entry: &Entry) -> &'static CStr {
    // SAFETY: the compiler gives every kernel and global a name.
    unsafe { CStr::from_ptr(entry.name as *const c_char) }
}

/// Whether an entry names a kernel or a global, and is not only a record of requirements.
pub(super) fn is_symbol(entry: &Entry) -> bool {
    !entry.flags.contains(EntryFlags::REQUIRES) && entry.name != 0
}

/// Whether an entry is indirect: its device symbol holds a pointer to the device's version of what
/// is at its host address.
pub(super) fn is_indirect(entry: &Entry) -> bool {
    entry.flags.intersects(EntryFlags::INDIRECT | EntryFlags::INDIRECT_TABLE)
}
