//! Where the executable and its libraries lie.

use core::ffi::{c_int, c_void};
use core::ops::Range;
use core::slice;

/// All of the executable or library that holds `address`, if one does.
pub fn library_around(address: usize) -> Option<Range<usize>> {
    /// Widens the range to all of `object`, if that holds its start.
    unsafe extern "C" fn widen(
        object: *mut libc::dl_phdr_info,
        _: usize,
        range: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader describes one object, which has that many headers, and passes on the
        // range that it was given.
        let (bias, headers, range) = unsafe {
            let object = &*object;
            let headers = slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into());
            (object.dlpi_addr, headers, &mut *range.cast::<Range<usize>>())
        };
        let segments = headers.iter().filter(|header| header.p_type == libc::PT_LOAD).map(|it| {
            let start = bias.wrapping_add(it.p_vaddr) as usize;
            start..start + it.p_memsz as usize
        });
        let holds = segments.clone().any(|segment| segment.contains(&range.start));
        for segment in segments.filter(|_| holds) {
            *range = range.start.min(segment.start)..range.end.max(segment.end);
        }
        holds.into()
    }
    let mut range = address..address;
    // SAFETY: `widen` takes the range for what it is.
    let is_found = unsafe { libc::dl_iterate_phdr(Some(widen), (&raw mut range).cast()) } != 0;
    is_found.then_some(range)
}
