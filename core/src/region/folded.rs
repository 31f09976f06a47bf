//! Recovers the pointer that clang 19 folds into its section.
//!
//! `map(p, p[0:n])` arrives as one [`PTR_AND_OBJ`](MapType::PTR_AND_OBJ) item, and so does
//! `map(p[0:n])` for a global `p`, which must not be mapped. Where the pointer lies tells them apart.

use core::ffi::{c_int, c_void};
use core::slice;

use super::item::WORD;
use super::work::Work;
use super::{Construct, Item, MapType, Rows};
use crate::Result;

impl Work<'_> {
    /// Adds an item for the pointer at the base of `item`, if the program's clauses named it.
    /// A `target` needs none, as its kernel gets the pointer by value.
    ///
    /// # Safety
    ///
    /// As for [`Region::push`](super::Region::push).
    pub(super) unsafe fn unfold_pointer(&mut self, item: &Item) -> Result<()> {
        let Item { base, kind, name, .. } = *item;
        let is_named = matches!(self.construct, Construct::Enter | Construct::Exit)
            && item.bytes > 0
            && kind.parent().is_none()
            && !self.slots.last().is_some_and(|outer| outer.range().contains(&base))
            && !is_static(base);
        if is_named {
            let kind = kind & (MapType::DELETE | MapType::HOLD);
            let pointer = Item { base, begin: base, bytes: WORD, kind, name };
            // SAFETY: the caller vouches for the pointer.
            unsafe { self.push(pointer, Rows::ONE, true) }?;
        }
        Ok(())
    }
}

/// Whether `address` lies in the executable or in a library.
fn is_static(address: usize) -> bool {
    unsafe extern "C" fn holds(
        object: *mut libc::dl_phdr_info,
        _: usize,
        address: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader describes one object, which has that many segments.
        let (bias, segments) = unsafe {
            let object = &*object;
            (object.dlpi_addr, slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into()))
        };
        let offset = (address as u64).wrapping_sub(bias);
        let mut loaded = segments.iter().filter(|segment| segment.p_type == libc::PT_LOAD);
        loaded.any(|segment| offset.wrapping_sub(segment.p_vaddr) < segment.p_memsz).into()
    }
    // SAFETY: `holds` only compares the address.
    unsafe { libc::dl_iterate_phdr(Some(holds), address as *mut c_void) != 0 }
}
