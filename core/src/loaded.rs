//! Where the executable and its libraries lie.

use core::ffi::{c_int, c_void};
use core::ops::Range;
use core::slice;

use crate::Text;

/// The executable, or a library.
#[derive(Clone, Debug)]
pub struct LoadedFile {
    /// All of its addresses.
    pub extent: Range<usize>,
    /// Its path, which is empty for the executable.
    pub path: Text,
}

impl LoadedFile {
    /// The one that holds `address`. This allocates nothing, and does not wait for a `dlopen` whose
    /// constructors are running, so a signal handler can ask.
    pub fn at(address: usize) -> Option<Self> {
        /// Widens the extent to all of `object`, if that holds its start.
        unsafe extern "C" fn widen(
            object: *mut libc::dl_phdr_info,
            _: usize,
            file: *mut c_void,
        ) -> c_int {
            // SAFETY: the loader describes one object, which has that many headers, and passes on
            // the file that it was given.
            let (object, headers, LoadedFile { extent, path }) = unsafe {
                let object = &*object;
                let headers = slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into());
                (object, headers, &mut *file.cast::<LoadedFile>())
            };
            let segments =
                headers.iter().filter(|header| header.p_type == libc::PT_LOAD).map(|it| {
                    let start = object.dlpi_addr.wrapping_add(it.p_vaddr) as usize;
                    start..start + it.p_memsz as usize
                });
            let holds = segments.clone().any(|segment| segment.contains(&extent.start));
            for segment in segments.filter(|_| holds) {
                *extent = extent.start.min(segment.start)..extent.end.max(segment.end);
            }
            *path = Text::new(object.dlpi_name);
            holds.into()
        }
        let mut file = Self { extent: address..address, path: Text::NONE };
        // SAFETY: `widen` takes the file for what it is.
        let is_found = unsafe { libc::dl_iterate_phdr(Some(widen), (&raw mut file).cast()) } != 0;
        is_found.then_some(file)
    }
}
