//! Loads a shared object from memory, through a `memfd`, so that no file is left behind.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::mem::{self, MaybeUninit};
use core::ops::Range;
use core::ptr;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use crate::base::loaded::{LoadedFile, Symbols};
use crate::driver::Module;
use crate::{Error, Result};

type Path = heapless::Vec<u8, 128>;

/// The start of glibc's `struct link_map`, which a `dlopen` handle points to.
#[repr(C)]
struct LinkMap {
    bias: usize,
    path: *const c_char,
    dynamic: *const [usize; 2],
}

fn last_error() -> Error {
    // SAFETY: `errno` belongs to this thread.
    Error::HostLoader(unsafe { *libc::__errno_location() })
}

/// An open file that holds an image. Every `dlopen` of it gives the same module.
pub(crate) struct ImageFile(c_int);

impl ImageFile {
    pub(crate) fn new(mut image: &[u8]) -> Result<Self> {
        let file = Self::checked(if LoadedFile::is_under_valgrind() {
            create_named()
        } else {
            // SAFETY: the name is a C string.
            unsafe { libc::memfd_create(c"oxload-image".as_ptr(), libc::MFD_CLOEXEC) }
        })?;
        while !image.is_empty() {
            // SAFETY: the slice is readable.
            let written = unsafe { libc::write(file.0, image.as_ptr().cast(), image.len()) };
            image = image.get(written as usize..).ok_or_else(last_error)?;
        }
        Ok(file)
    }

    fn checked(descriptor: c_int) -> Result<Self> {
        if descriptor < 0 { Err(last_error()) } else { Ok(Self(descriptor)) }
    }

    pub(crate) fn try_clone(&self) -> Result<Self> {
        // SAFETY: the descriptor is open.
        Self::checked(unsafe { libc::fcntl(self.0, libc::F_DUPFD_CLOEXEC, 3) })
    }

    /// Calls `dlopen`. The descriptor in the module's path stays open until [`close`], so that
    /// debuggers can read its symbols.
    ///
    /// # Safety
    ///
    /// This runs the image's constructors.
    pub(crate) unsafe fn open(self) -> Result<Module> {
        let path = self.unique_path();
        // SAFETY: the path is a C string, and the image's constructors may run.
        let handle = unsafe { libc::dlopen(path.as_ptr().cast(), libc::RTLD_LAZY) };
        if LoadedFile::is_under_valgrind() {
            // SAFETY: the path is a C string.
            unsafe { libc::unlink(target_of(&path).as_ptr().cast()) };
        }
        if handle.is_null() {
            return Err(Error::HostLoader(0));
        }
        let module = Module(handle as usize);
        if descriptor_of(module) == self.0 {
            mem::forget(self);
        }
        Ok(module)
    }

    /// Drops this thread's `dlopen` reference to a module that another thread has opened too.
    ///
    /// # Safety
    ///
    /// This thread must not use the module again.
    pub(crate) unsafe fn close_duplicate(module: Module) {
        // SAFETY: the handle is live.
        unsafe { libc::dlclose(module.as_raw()) };
    }

    /// `/proc/PID/fd/N`. With `/proc/self`, a debugger would look in its own process.
    ///
    /// The loader identifies libraries by path, and one can stay loaded after `dlclose` (forever,
    /// if it has unique symbols). So make the path unique by encoding a counter as `./` components.
    fn unique_path(&self) -> Path {
        static IMAGES: AtomicU32 = AtomicU32::new(0);
        let count = IMAGES.fetch_add(1, Relaxed);
        let bits = (0..u32::BITS - count.leading_zeros()).map(|bit| count >> bit & 1);
        let steps = bits.flat_map(|bit| &b"./"[bit as usize..]);
        let (process, mut digits) = (target_of(b"/proc/self\0"), itoa::Buffer::new());
        let folder =
            b"/proc/".iter().chain(process.iter().take_while(|&&byte| byte != 0)).chain(b"/fd/");
        folder.chain(steps).chain(digits.format(self.0).as_bytes()).chain(b"\0").copied().collect()
    }
}

impl Drop for ImageFile {
    fn drop(&mut self) {
        // SAFETY: the descriptor is this value's.
        unsafe { libc::close(self.0) };
    }
}

/// Creates a named temporary file: Valgrind opens a library by name to read its symbols.
fn create_named() -> c_int {
    let mut name = *b"/tmp/oxload-image-XXXXXX\0";
    // SAFETY: the template is a writable C string.
    unsafe { libc::mkostemp(name.as_mut_ptr().cast(), libc::O_CLOEXEC) }
}

/// `readlink` of `path`. Both `path` and the result end in a NUL.
fn target_of(path: &[u8]) -> [u8; 32] {
    let mut target = [0; 32];
    // SAFETY: the path is a C string, and the buffer has room for one byte more.
    unsafe { libc::readlink(path.as_ptr().cast(), target.as_mut_ptr().cast(), target.len() - 1) };
    target
}

fn link_map<'a>(module: Module) -> &'a LinkMap {
    // SAFETY: a module is a live handle from `dlopen`.
    unsafe { &*module.as_raw() }
}

fn descriptor_of(module: Module) -> c_int {
    // SAFETY: the module's path is one that `unique_path` made.
    unsafe { libc::atoi(libc::strrchr(link_map(module).path, b'/'.into()).add(1)) }
}

/// # Safety
///
/// `module` must have come from [`ImageFile::open`], and must not be used again.
pub(super) unsafe fn close(module: Module) -> Result<()> {
    // SAFETY: the loader keeps the module's path, which is a C string.
    let target = target_of(unsafe { CStr::from_ptr(link_map(module).path) }.to_bytes_with_nul());
    // The program may have closed our descriptor, and reused its number for a file of its own.
    let is_ours = target.windows(12).any(|part| part == b"oxload-image");
    let _file = is_ours.then(|| ImageFile(descriptor_of(module)));
    // SAFETY: the handle is live.
    if unsafe { libc::dlclose(module.as_raw()) } == 0 { Ok(()) } else { Err(Error::HostLoader(0)) }
}

/// The address range of a kernel or a global.
pub(super) fn find(module: Module, name: &CStr) -> Option<Range<usize>> {
    exported(module, name).or_else(|| find_entry(module, name))
}

/// Looks `name` up in the GNU hash table. `dlsym` is the fallback, as it takes the loader's lock.
fn exported(module: Module, name: &CStr) -> Option<Range<usize>> {
    const RTLD_DL_SYMENT: c_int = 1;
    let LinkMap { bias, dynamic, .. } = *link_map(module);
    let (mut info, mut symbol) = (MaybeUninit::uninit(), ptr::null_mut::<c_void>());
    // SAFETY: the module is loaded, and the results are writable.
    unsafe {
        if let Some(symbols) = Symbols::new(bias, dynamic) {
            return symbols.find(name);
        }
        let address = libc::dlsym(module.as_raw(), name.as_ptr());
        libc::dladdr1(address, info.as_mut_ptr(), &raw mut symbol, RTLD_DL_SYMENT);
        let bytes = symbol.cast::<libc::Elf64_Sym>().as_ref()?.st_size as usize;
        Some(address as usize..address as usize + bytes)
    }
}

/// Clang 14 does not export a `static` global or a constructor, only its offload entry.
fn find_entry(module: Module, name: &CStr) -> Option<Range<usize>> {
    let mut symbol = heapless::Vec::<u8, 4096>::from_slice(b".omp_offloading.entry.").ok()?;
    symbol.extend_from_slice(name.to_bytes_with_nul()).ok()?;
    let entry = exported(module, CStr::from_bytes_with_nul(&symbol).ok()?)?.start;
    // SAFETY: an entry with such a name starts with an address, a name and a size.
    let [address, _, bytes] = unsafe { (entry as *const [usize; 3]).read_unaligned() };
    Some(address..address + bytes)
}
