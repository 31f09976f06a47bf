//! The files that this process has loaded, and their sections.

use std::env;
use std::ffi::{CStr, OsStr, c_int, c_void};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use object::read::elf::{FileHeader, SectionHeader};
use object::{LittleEndian as LE, ReadCache, elf};

/// The program and its libraries.
pub fn files() -> Vec<PathBuf> {
    unsafe extern "C" fn add(file: *mut libc::dl_phdr_info, _: usize, list: *mut c_void) -> c_int {
        // SAFETY: the loader passes a live entry, and the list that it was given.
        let (name, list) =
            unsafe { (CStr::from_ptr((*file).dlpi_name), &mut *list.cast::<Vec<PathBuf>>()) };
        list.push(OsStr::from_bytes(name.to_bytes()).into());
        0
    }
    // The loader has no name for the program itself.
    let mut list = Vec::from_iter(env::current_exe());
    // SAFETY: `add` takes the list for what it is.
    unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut list).cast()) };
    list
}

/// Whether a file has the section `name`. Only its headers are read.
pub fn has_section(path: &Path, name: &[u8]) -> bool {
    with_section(path, name, |_, _| Some(())).is_some()
}

/// The contents of a file's section `name`.
pub fn section(path: &Path, name: &[u8]) -> Option<Vec<u8>> {
    with_section(path, name, |header, file| Some(header.data(LE, file).ok()?.to_vec()))
}

fn with_section<T>(
    path: &Path,
    name: &[u8],
    read: impl FnOnce(&elf::SectionHeader64<LE>, &ReadCache<File>) -> Option<T>,
) -> Option<T> {
    let file = &ReadCache::new(File::open(path).ok()?);
    let sections = elf::FileHeader64::<LE>::parse(file).ok()?.sections(LE, file).ok()?;
    read(sections.section_by_name(LE, name)?.1, file)
}
