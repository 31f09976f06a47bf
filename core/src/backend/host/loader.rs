//! Loads a shared object from memory, through a file that has no name and so leaves no trace.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::mem::MaybeUninit;
use core::ops::Range;
use core::ptr;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use crate::backend::Module;
use crate::{Error, Result};

const FOLDER: &[u8] = b"/proc/self/fd/";

/// The start of glibc's `struct link_map`, which a `dlopen` handle points to.
#[repr(C)]
struct LinkMap {
    bias: usize,
    path: *const c_char,
}

fn last_error() -> Error {
    // SAFETY: `errno` belongs to this thread.
    Error::HostLoader(unsafe { *libc::__errno_location() })
}

/// The file stays open while the image is loaded, for whoever reads its symbols.
///
/// # Safety
///
/// This runs the image's constructors.
pub(super) unsafe fn open(image: &[u8]) -> Result<Module> {
    // SAFETY: the name is a C string.
    let file = unsafe { libc::memfd_create(c"oxload-image".as_ptr(), libc::MFD_CLOEXEC) };
    if file < 0 {
        return Err(last_error());
    }
    let module = write_all(file, image).and_then(|()| {
        // SAFETY: the path is a C string, and the caller vouches for the constructors.
        let handle = unsafe { libc::dlopen(path_of(file).as_ptr().cast(), libc::RTLD_LAZY) };
        if handle.is_null() { Err(Error::HostLoader(0)) } else { Ok(Module(handle as usize)) }
    });
    if module.is_err() {
        // SAFETY: the file is ours.
        unsafe { libc::close(file) };
    }
    module
}

/// # Safety
///
/// `module` must have come from [`open`], and be out of use for good.
pub(super) unsafe fn close(module: Module) -> Result<()> {
    let mut map: *const LinkMap = ptr::null();
    // SAFETY: the handle is live until `dlclose`, and its path is one that `path_of` made.
    unsafe {
        libc::dlinfo(module.as_raw(), libc::RTLD_DI_LINKMAP, (&raw mut map).cast());
        let file = libc::atoi(libc::strrchr((*map).path, b'/'.into()).add(1));
        if libc::dlclose(module.as_raw()) != 0 {
            return Err(Error::HostLoader(0));
        }
        libc::close(file);
    }
    Ok(())
}

/// The address of a kernel.
pub(super) fn function(module: Module, name: &CStr) -> Option<usize> {
    find(module, name).or_else(|| Some(find_entry(module, name)?.start))
}

/// The memory of a global.
pub(super) fn global(module: Module, name: &CStr) -> Option<Range<usize>> {
    let exported = find(module, name).map(|address| address..address + size_at(address));
    exported.or_else(|| find_entry(module, name))
}

fn find(module: Module, name: &CStr) -> Option<usize> {
    // SAFETY: the handle is live, and the name is a C string.
    let address = unsafe { libc::dlsym(module.as_raw(), name.as_ptr()) };
    (!address.is_null()).then_some(address as usize)
}

/// Clang 14 exports no `static` global and no constructor, but only its entry.
fn find_entry(module: Module, name: &CStr) -> Option<Range<usize>> {
    let mut symbol = heapless::Vec::<u8, 4096>::from_slice(b".omp_offloading.entry.").ok()?;
    symbol.extend_from_slice(name.to_bytes_with_nul()).ok()?;
    let entry = find(module, CStr::from_bytes_with_nul(&symbol).ok()?)?;
    // SAFETY: an entry with such a name starts with an address, a name and a size.
    let [address, _, bytes] = unsafe { (entry as *const [usize; 3]).read_unaligned() };
    Some(address..address + bytes)
}

/// The size of the symbol at `address`.
fn size_at(address: usize) -> usize {
    const RTLD_DL_SYMENT: c_int = 1;
    let (mut info, mut symbol) = (MaybeUninit::uninit(), ptr::null_mut::<c_void>());
    // SAFETY: both results are writable. The symbol stays null, or is in a loaded image's table.
    unsafe {
        libc::dladdr1(address as _, info.as_mut_ptr(), &raw mut symbol, RTLD_DL_SYMENT);
        symbol.cast::<libc::Elf64_Sym>().as_ref().map_or(0, |symbol| symbol.st_size as usize)
    }
}

fn write_all(file: c_int, mut bytes: &[u8]) -> Result<()> {
    while !bytes.is_empty() {
        // SAFETY: the slice is readable.
        let written = unsafe { libc::write(file, bytes.as_ptr().cast(), bytes.len()) };
        bytes = bytes.get(written as usize..).ok_or_else(last_error)?;
    }
    Ok(())
}

/// A path that no image has had. The loader tells libraries apart by path, and one that was closed
/// may linger: for good if it has unique symbols. So a count is spelt in steps that lead nowhere.
fn path_of(file: c_int) -> [u8; 128] {
    static IMAGES: AtomicU32 = AtomicU32::new(0);
    let count = IMAGES.fetch_add(1, Relaxed);
    let bits = (0..u32::BITS - count.leading_zeros()).map(|bit| count >> bit & 1);
    let steps = bits.flat_map(|bit| &b"./"[bit as usize..]);
    let (mut path, mut digits) = ([0; 128], itoa::Buffer::new());
    let bytes = FOLDER.iter().chain(steps).chain(digits.format(file).as_bytes());
    for (slot, &byte) in path.iter_mut().zip(bytes) {
        *slot = byte;
    }
    path
}
