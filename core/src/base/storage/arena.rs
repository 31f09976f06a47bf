//! A heap inside one caller-supplied buffer, and a way to measure how large that must be.

#![allow(unsafe_code, reason = "it implements allocators")]

use core::alloc::Layout;
use core::mem::{ManuallyDrop, MaybeUninit};
use core::ptr::{self, NonNull};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use super::{AllocError, Allocator, Heap};
use crate::base::HostRange;
use crate::{Error, Result};

/// A bump allocator that never frees. It is stored at the start of its own buffer.
pub struct Arena {
    next: AtomicUsize,
    end: usize,
}

impl Arena {
    /// A fixed heap in `memory`.
    ///
    /// # Safety
    ///
    /// `memory` must stay valid and otherwise unused while the heap, or anything on it, is in use.
    pub unsafe fn heap(memory: &mut [MaybeUninit<u8>]) -> Result<Heap> {
        let range = memory.as_mut_ptr_range();
        let arena = Self { next: AtomicUsize::new(range.start as usize), end: range.end as usize };
        let home = arena.allocate(Layout::new::<Self>()).map_err(|_| Error::HeapExhausted)?.cast();
        // SAFETY: `home` has the size and alignment of `Self`, and lies in `memory`, which stays
        // valid while the heap is in use.
        unsafe {
            home.write(arena);
            Ok(Heap::fixed(home.as_ref()))
        }
    }

    /// The room that a value of this layout takes at worst.
    pub const fn room_for(layout: Layout) -> usize {
        layout.size() + layout.align() - 1
    }

    /// How large an arena must be, at any address, for all that `build` takes from a heap.
    ///
    /// It runs `build` on scratch pages and adds up the allocations, so no size formula can go
    /// stale.
    ///
    /// # Safety
    ///
    /// `build` must keep neither the heap nor anything on it.
    pub unsafe fn measure(build: impl FnOnce(Heap) -> Result<()>) -> Result<usize> {
        let scratch = Scratch(AtomicUsize::new(Self::room_for(Layout::new::<Self>())));
        // SAFETY: `build` keeps neither the heap nor anything on it, so `scratch` outlives all
        // uses.
        build(Heap::fixed(unsafe { NonNull::from(&scratch).as_ref() }))?;
        Ok(scratch.0.load(Relaxed))
    }
}

fn block_at(address: usize, layout: Layout) -> Result<NonNull<[u8]>, AllocError> {
    let start = NonNull::new(address as *mut u8).ok_or(AllocError)?;
    Ok(NonNull::slice_from_raw_parts(start, layout.size()))
}

// SAFETY: blocks are disjoint parts of a buffer that stays valid while they are in use (see
// `heap`).
unsafe impl Allocator for Arena {
    fn allocate(&self, layout: Layout) -> Result<NonNull<[u8]>, AllocError> {
        let taken = self.next.fetch_update(Relaxed, Relaxed, |next| {
            let start = next.checked_next_multiple_of(layout.align())?;
            start.checked_add(layout.size()).filter(|&end| end <= self.end)
        });
        block_at(taken.map_err(|_| AllocError)?.next_multiple_of(layout.align()), layout)
    }

    unsafe fn deallocate(&self, _: NonNull<u8>, _: Layout) {}
}

/// Adds up the room that its blocks would take in an arena. Each block comes from `mmap`, so it
/// costs nothing until it is touched, and does not involve `malloc`.
struct Scratch(AtomicUsize);

// SAFETY: each block is a mapping of its own, and no table is aligned to more than a page.
unsafe impl Allocator for Scratch {
    fn allocate(&self, layout: Layout) -> Result<NonNull<[u8]>, AllocError> {
        self.0.fetch_add(Arena::room_for(layout), Relaxed);
        let pages = Pages::map(layout.size().max(1)).ok_or(AllocError)?;
        block_at(ManuallyDrop::new(pages).0.address(), layout)
    }

    unsafe fn deallocate(&self, block: NonNull<u8>, layout: Layout) {
        // SAFETY: this is a mapping that `allocate` made.
        drop(Pages(unsafe { HostRange::new(block.as_ptr() as usize, layout.size().max(1)) }));
    }
}

/// Memory from `mmap`, which is unmapped on drop.
pub(crate) struct Pages(HostRange);

impl Pages {
    pub(crate) fn map(bytes: usize) -> Option<Self> {
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: an anonymous mapping at an address of the kernel's choice disturbs nothing.
        unsafe {
            let address = libc::mmap(ptr::null_mut(), bytes, access, flags, -1, 0);
            (address != libc::MAP_FAILED).then(|| Self(HostRange::new(address as usize, bytes)))
        }
    }

    /// Pages that are fit to be pinned: huge where Linux allows, and absent from a forked child,
    /// which would otherwise make them copy-on-write.
    pub(crate) fn for_pinning(bytes: usize) -> Option<Self> {
        Self::map(bytes).filter(|pages| {
            // SAFETY: the pages are ours, and neither advice changes them.
            let advise = |advice| unsafe { libc::madvise(pages.0.address() as _, bytes, advice) };
            advise(libc::MADV_HUGEPAGE);
            advise(libc::MADV_DONTFORK) == 0
        })
    }

    /// The memory, for use until the pages are dropped.
    pub(crate) fn range(&self) -> HostRange {
        self.0
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `map` made.
        unsafe { libc::munmap(self.0.address() as _, self.0.bytes()) };
    }
}
