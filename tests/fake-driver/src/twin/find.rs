//! Finds a cubin's twin among the offload images of the program and its libraries.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use object::read::elf::ElfFile64;
use object::{LittleEndian as LE, Object, ObjectSection, ReadCache, elf};

use crate::cpu::MACHINE;
use crate::image::field;

const CONTAINER_MAGIC: [u8; 4] = [0x10, 0xff, 0x10, 0xad];

/// The host's image that was linked into the same file as `cubin`.
///
/// The cubin is matched by its bytes, since a runtime may hand the driver a copy.
pub fn find_beside(cubin: &[u8]) -> Option<Vec<u8>> {
    loaded_files().into_iter().find_map(|path| {
        let cache = ReadCache::new(File::open(path).ok()?);
        let file = ElfFile64::<LE, _>::parse(&cache).ok()?;
        let section = |name| file.section_by_name(name)?.data().ok();
        let images = match section(".llvm.offloading") {
            Some(containers) => images(containers),
            None => bare_images(section(".rodata")?),
        };
        images.iter().find(|image| image.starts_with(cubin))?;
        let is_twin = |image: &&[u8]| field(image, 18) == Some(MACHINE.0.to_le_bytes());
        images.into_iter().find(is_twin).map(<[u8]>::to_vec)
    })
}

/// The payloads of the containers in `section`.
fn images(section: &[u8]) -> Vec<&[u8]> {
    let payload = |start: usize| {
        let container =
            section[start..].strip_prefix(&CONTAINER_MAGIC).and(section.get(start..))?;
        let word = |offset: usize| field(container, offset).map(usize::from_le_bytes);
        let entry = word(16)?;
        container.get(word(entry.checked_add(24)?)?..)?.get(..word(entry.checked_add(32)?)?)
    };
    (0..section.len()).step_by(8).filter_map(payload).collect()
}

/// Clang 14 puts its images among the constants. Each runs on to the end of those, harmlessly.
fn bare_images(constants: &[u8]) -> Vec<&[u8]> {
    let rests = (0..constants.len()).map(|start| &constants[start..]);
    rests.filter(|rest| rest.starts_with(&elf::ELFMAG)).collect()
}

fn loaded_files() -> Vec<PathBuf> {
    unsafe extern "C" fn add(info: *mut libc::dl_phdr_info, _: usize, list: *mut c_void) -> c_int {
        // SAFETY: the loader gives each object a name, and passes our list through.
        let (name, list) =
            unsafe { (CStr::from_ptr((*info).dlpi_name), &mut *list.cast::<Vec<PathBuf>>()) };
        let name = if name.is_empty() { c"/proc/self/exe" } else { name };
        list.push(OsStr::from_bytes(name.to_bytes()).into());
        0
    }
    let mut files = Vec::<PathBuf>::new();
    // SAFETY: `add` takes the list that it is given here.
    unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut files).cast()) };
    files
}
