//! Follows the program's `malloc` and `free`, by redirecting each loaded file's imports of them.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::{CStr, c_int};
use std::mem;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use oxload_core::base::loaded::LoadedFile;

use super::{lock, watch};
use crate::fault::{HostStack, read_host};

/// The files whose allocations no program maps, and ours.
const IGNORED: [&[u8]; 5] = [b"ld-", b"libomptarget", b"libcuda.", b"libnvidia-", b"libLLVM"];

struct Allocation {
    bytes: usize,
    /// The word before it, which changes if it is freed unseen. It is 0 if that cannot be read.
    header: usize,
    is_mapped: bool,
}

/// An allocation that was freed, and that had been mapped at some time.
pub struct Freed {
    pub extent: Range<usize>,
    pub stack: HostStack,
}

struct Heap {
    live: BTreeMap<usize, Allocation>,
    freed: Vec<Freed>,
}

static HEAP: Mutex<Heap> = Mutex::new(Heap { live: BTreeMap::new(), freed: Vec::new() });
/// Off in a forked child, where the lock may be held for ever.
static IS_ON: AtomicBool = AtomicBool::new(false);

/// Runs `work`, unless this thread's own bookkeeping is what allocates.
fn with_heap<T>(work: impl FnOnce(&mut Heap) -> T) -> Option<T> {
    thread_local!(static IS_INSIDE: Cell<bool> = const { Cell::new(false) });
    (IS_ON.load(Relaxed) && !IS_INSIDE.replace(true)).then(|| {
        let value = work(&mut lock(&HEAP));
        IS_INSIDE.set(false);
        value
    })
}

/// glibc keeps flags in the low bits of a header.
const FLAGS: usize = 0xf;

fn note_allocation(address: usize, bytes: usize) -> usize {
    // SAFETY: the word lies in the allocation's own page.
    let header = (address % 4096 >= 8).then(|| unsafe { ((address - 8) as *const usize).read() });
    let allocation = Allocation { bytes, header: header.unwrap_or(0) & !FLAGS, is_mapped: false };
    if address != 0 {
        with_heap(|heap| heap.live.insert(address, allocation));
    }
    address
}

fn note_free(address: usize) {
    let Some(Some(allocation)) = with_heap(|heap| heap.live.remove(&address)) else { return };
    let extent = address..address + allocation.bytes;
    watch::end_within(&extent);
    if allocation.is_mapped {
        let stack = HostStack::capture();
        with_heap(|heap| heap.freed.push(Freed { extent, stack }));
    }
}

/// Defines a stand-in for each function, in whose body that name calls the real one.
macro_rules! stand_ins {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty $body:block)*) => {
        fn stand_ins() -> impl Iterator<Item = (&'static CStr, usize, usize)> {
            [$({
                static REAL: AtomicUsize = AtomicUsize::new(0);
                unsafe extern "C" fn stand_in($($argument: $type),*) -> $result {
                    let $name: extern "C" fn($($type),*) -> $result =
                        // SAFETY: it is the C library's function with this signature.
                        unsafe { mem::transmute(REAL.load(Relaxed)) };
                    $body
                }
                let name = CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes());
                name.ok().and_then(|name| {
                    REAL.store(LoadedFile::symbol(name)?, Relaxed);
                    Some((name, REAL.load(Relaxed), stand_in as *const () as usize))
                })
            }),*].into_iter().flatten()
        }
    };
}

stand_ins! {
    fn malloc(bytes: usize) -> usize { note_allocation(malloc(bytes), bytes) }
    fn calloc(count: usize, size: usize) -> usize {
        note_allocation(calloc(count, size), count.wrapping_mul(size))
    }
    fn aligned_alloc(align: usize, bytes: usize) -> usize {
        note_allocation(aligned_alloc(align, bytes), bytes)
    }
    fn memalign(align: usize, bytes: usize) -> usize {
        note_allocation(memalign(align, bytes), bytes)
    }
    fn posix_memalign(result: *mut usize, align: usize, bytes: usize) -> c_int {
        let status = posix_memalign(result, align, bytes);
        if status == 0 {
            // SAFETY: the call has just written it.
            note_allocation(unsafe { *result }, bytes);
        }
        status
    }
    fn realloc(address: usize, bytes: usize) -> usize {
        note_free(address);
        note_allocation(realloc(address, bytes), bytes)
    }
    fn free(address: usize) -> () {
        note_free(address);
        free(address);
    }
}

pub fn start() {
    extern "C" fn stop() {
        IS_ON.store(false, Relaxed);
    }
    IS_ON.store(true, Relaxed);
    // SAFETY: our library is never unloaded, so the handler stays.
    unsafe { libc::pthread_atfork(None, None, Some(stop)) };
    follow_new_libraries();
}

/// Redirects the imports of every file, if one has been loaded since the last call.
pub fn follow_new_libraries() {
    static LOADS: AtomicU64 = AtomicU64::new(0);
    let loads = LoadedFile::find_map(|file| Some(file.loads())).unwrap_or(0);
    if LOADS.swap(loads, Relaxed) == loads {
        return;
    }
    let stand_ins: Vec<_> = stand_ins().collect();
    LoadedFile::find_map::<()>(|file| {
        let is_device_code = file.path().to_bytes().starts_with(b"/proc/");
        let is_ignored = is_device_code || IGNORED.iter().any(|it| file.name().starts_with(it));
        let symbols = file.symbols().filter(|_| !is_ignored)?;
        for &(name, real, stand_in) in &stand_ins {
            symbols.redirect(name, real, stand_in);
        }
        None
    });
}

/// The live allocation that `range` starts in, or else the first that starts in `range`.
pub fn allocation_in(range: &Range<usize>) -> Option<Range<usize>> {
    with_heap(|heap| {
        let holder = heap.live.range(..=range.start).next_back();
        let holder = holder.filter(|(start, allocation)| range.start < *start + allocation.bytes);
        let (&start, allocation) = holder.or_else(|| heap.live.range(range.clone()).next())?;
        Some(start..start + allocation.bytes)
    })?
}

/// Whether the allocation at `start` has not been freed by a file that we do not follow.
pub fn is_intact(start: usize) -> bool {
    let expected = with_heap(|heap| Some(heap.live.get(&start)?.header)).flatten();
    let mut header = [0; 8];
    expected == Some(0)
        || read_host(start - 8, &mut header)
            && expected == Some(usize::from_ne_bytes(header) & !FLAGS)
}

/// Asks to hear if the allocation that holds `address` is freed.
pub fn mark_mapped(address: usize) {
    with_heap(|heap| {
        let (start, allocation) = heap.live.range_mut(..=address).next_back()?;
        allocation.is_mapped |= address < start + allocation.bytes;
        Some(())
    });
}

pub fn take_freed() -> Vec<Freed> {
    with_heap(|heap| mem::take(&mut heap.freed)).unwrap_or_default()
}
