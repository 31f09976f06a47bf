//! Keeps the driver alive while the program's exit handlers and destructors run.
//!
//! `cuInit` queues exit handlers that shut the driver down. As we start it late, they would run
//! before the destructors of the program's globals, which may still offload. So while it starts,
//! its calls of `__cxa_atexit` come here, and its handlers are run last of all.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{iter, ptr, slice};

use oxload_core::driver::cuda::Cuda;

type Handler = unsafe extern "C" fn(*mut c_void);

static POSTPONED: Mutex<Vec<(Handler, usize)>> = Mutex::new(Vec::new());

fn postponed() -> MutexGuard<'static, Vec<(Handler, usize)>> {
    POSTPONED.lock().unwrap_or_else(PoisonError::into_inner)
}

extern "C" fn catch(handler: Handler, argument: *mut c_void, _library: *mut c_void) -> c_int {
    postponed().push((handler, argument as usize));
    0
}

pub(super) fn run_postponed() {
    let handlers = std::mem::take(&mut *postponed());
    for (handler, argument) in handlers.into_iter().rev() {
        // SAFETY: the driver asked for this call at exit, and its library is never closed.
        unsafe { handler(argument as *mut c_void) };
    }
}

/// Runs `start`, and postpones the exit handlers that the driver queues meanwhile. If the driver
/// is not linked as expected, they stay where they are.
pub(super) fn postpone<T>(cuda: &Cuda, start: impl FnOnce() -> T) -> T {
    // SAFETY: the handle is of a library that is never closed.
    let slot = unsafe { import_slot(cuda.driver().library().handle().as_ptr(), c"__cxa_atexit") };
    let Some(slot) = slot else { return start() };
    // Several threads may be starting the driver. The first takes the slot, and the last restores it.
    static STARTS: oxload_core::base::sync::Mutex<(usize, usize)> =
        oxload_core::base::sync::Mutex::new((0, 0));
    let change_starts = |change: isize| {
        let (count, original) = &mut *STARTS.lock();
        if *count == 0 {
            *original = slot.load(Relaxed);
        }
        *count = count.wrapping_add_signed(change);
        slot.store(if *count == 0 { *original } else { catch as *const () as usize }, Relaxed);
    };
    change_starts(1);
    let result = start();
    change_starts(-1);
    result
}

/// The start of glibc's `struct link_map`.
#[repr(C)]
struct LinkMap {
    bias: usize,
    path: *const c_char,
    dynamic: *const [usize; 2],
}

/// The GOT entry through which a library calls the function `name`, made writable.
///
/// # Safety
///
/// `library` must be a handle that stays open.
unsafe fn import_slot(library: *mut c_void, name: &CStr) -> Option<&'static AtomicUsize> {
    const DT_PLTRELSZ: usize = 2;
    const DT_STRTAB: usize = 5;
    const DT_SYMTAB: usize = 6;
    const DT_JMPREL: usize = 23;
    const PAGE: usize = 4096;

    let mut map: *const LinkMap = ptr::null();
    // SAFETY: these are the tables that the loader itself used, with the addresses relocated.
    unsafe {
        libc::dlinfo(library, libc::RTLD_DI_LINKMAP, (&raw mut map).cast());
        let map = map.as_ref()?;
        let tags = iter::successors(Some(map.dynamic), |entry| Some(entry.wrapping_add(1)))
            .map(|entry| *entry);
        let tags = tags.take_while(|&[tag, _]| tag != 0);
        let value = |wanted| tags.clone().find(|&[tag, _]| tag == wanted).map(|[_, value]| value);
        let (symbols, strings) =
            (value(DT_SYMTAB)? as *const libc::Elf64_Sym, value(DT_STRTAB)? as *const c_char);
        let count = value(DT_PLTRELSZ)? / size_of::<libc::Elf64_Rela>();
        let imports = slice::from_raw_parts(value(DT_JMPREL)? as *const libc::Elf64_Rela, count);
        let import = imports.iter().find(|import| {
            let symbol = &*symbols.add((import.r_info >> 32) as usize);
            CStr::from_ptr(strings.add(symbol.st_name as usize)) == name
        })?;
        let address = map.bias + import.r_offset as usize;
        let is_writable =
            libc::mprotect((address & !(PAGE - 1)) as _, PAGE, libc::PROT_READ | libc::PROT_WRITE)
                == 0;
        is_writable.then(|| AtomicUsize::from_ptr(address as *mut usize))
    }
}
