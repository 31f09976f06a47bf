//! The files that this process has loaded, and their sections.

use std::env;
use std::ffi::{CStr, OsStr, c_int, c_void};
use std::fs::File;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use object::read::elf::{FileHeader, SectionHeader};
use object::{LittleEndian as LE, ReadCache, elf};

/// A loaded file's path, and an address in it.
type Loaded = (PathBuf, usize);

fn list() -> Vec<Loaded> {
    unsafe extern "C" fn add(file: *mut libc::dl_phdr_info, _: usize, list: *mut c_void) -> c_int {
        // SAFETY: the loader passes a live entry, and the list that it was given.
        let (file, name, list) = unsafe {
            (&*file, CStr::from_ptr((*file).dlpi_name), &mut *list.cast::<Vec<Loaded>>())
        };
        list.push((OsStr::from_bytes(name.to_bytes()).into(), file.dlpi_phdr as usize));
        0
    }
    let mut list = Vec::new();
    // SAFETY: `add` takes the list for what it is.
    unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut list).cast()) };
    list
}

/// The program and its libraries.
pub fn files() -> Vec<PathBuf> {
    // The loader has no name for the program itself.
    env::current_exe().into_iter().chain(list().into_iter().map(|(path, _)| path)).collect()
}

/// The addresses of the library whose file's name starts with `prefix`.
pub fn extent_of(prefix: &[u8]) -> Option<Range<usize>> {
    let is_it = |(path, _): &Loaded| {
        path.file_name().is_some_and(|name| name.as_bytes().starts_with(prefix))
    };
    oxload_core::library_around(list().into_iter().find(is_it)?.1)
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
