//! Asks Linux about the pages of a host range: whether a copy can use them, so that a bad array
//! section gets an error and no crash, and whether it would fault them in one by one.

#![allow(unsafe_code, reason = "it probes pages with system calls")]

use core::hash::BuildHasher;
use core::mem::MaybeUninit;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxBuildHasher;

use super::{HostRange, Obstruction};

/// Linux's smallest page.
const PAGE: usize = 4096;
/// At most this many pages of a range are probed, evenly spaced from the first to the last.
const SAMPLES: usize = 16;
const REMEMBERED: usize = 256;

/// A cache of page ranges that passed the check. If one is unmapped later, the copy crashes as it
/// would under LLVM.
pub(crate) struct CheckedRanges([(usize, usize); REMEMBERED]);

impl CheckedRanges {
    pub(crate) const fn new() -> Self {
        Self([(usize::MAX, 0); REMEMBERED])
    }

    /// Fails with an address in `range` that a copy cannot access. The range must not be empty.
    #[inline]
    pub(crate) fn check(
        &mut self,
        range: HostRange,
        is_written: bool,
    ) -> Result<(), (usize, Obstruction)> {
        let (host, bytes) = (range.address(), range.bytes());
        let key = (host / PAGE * 2 + usize::from(is_written), (host + bytes - 1) / PAGE);
        let known = &mut self.0[FxBuildHasher.hash_one(key) as usize % REMEMBERED];
        if *known != key {
            probe(host, key.1, is_written)?;
            *known = key;
        }
        Ok(())
    }
}

#[cold]
fn probe(host: usize, last_page: usize, is_written: bool) -> Result<(), (usize, Obstruction)> {
    let (first_page, pages) = (host / PAGE, last_page - host / PAGE + 1);
    let samples = pages.min(SAMPLES);
    for sample in 0..samples {
        let address = ((first_page + (pages - 1) * sample / (samples - 1).max(1)) * PAGE).max(host);
        if !is_accessible(address, is_written) {
            let is_readable = is_written && is_accessible(address, false);
            return Err((
                address,
                if is_readable { Obstruction::ReadOnly } else { Obstruction::Unmapped },
            ));
        }
    }
    let has_hole = |pages: usize| {
        let (start, end) = (page_start(host), (first_page + pages) * PAGE);
        // SAFETY: `msync` with `MS_ASYNC` only checks that the range is mapped.
        let result = unsafe { libc::msync(start as _, end - start, libc::MS_ASYNC) };
        fails_with(libc::ENOMEM, result.into())
    };
    if pages > SAMPLES && has_hole(pages) {
        let (mut whole, mut broken) = (0, pages);
        while whole + 1 < broken {
            let middle = whole.midpoint(broken);
            *if has_hole(middle) { &mut broken } else { &mut whole } = middle;
        }
        return Err(((first_page + whole) * PAGE, Obstruction::Unmapped));
    }
    Ok(())
}

/// Probes `address` with a `futex` call that reads the word or atomically adds 0 to it, and fails
/// with `EFAULT` if it cannot. Unlike other such calls, `futex` is allowed in every sandbox.
fn is_accessible(address: usize, is_written: bool) -> bool {
    let (word, unused) = (address & !3, AtomicU32::new(0));
    let unused = unused.as_ptr() as usize;
    let add_zero = libc::FUTEX_OP(libc::FUTEX_OP_ADD, 0, libc::FUTEX_OP_CMP_EQ, -1);
    let (operation, first, second) = match is_written {
        true => (libc::FUTEX_WAKE_OP | libc::FUTEX_PRIVATE_FLAG, unused, word),
        false => (libc::FUTEX_CMP_REQUEUE | libc::FUTEX_PRIVATE_FLAG, word, unused),
    };
    // SAFETY: Linux checks both addresses, and neither operation changes a value.
    let result =
        unsafe { libc::syscall(libc::SYS_futex, first, operation, 0, 0_usize, second, add_zero) };
    !fails_with(libc::EFAULT, result)
}

fn fails_with(error: i32, result: i64) -> bool {
    // SAFETY: `errno` belongs to this thread.
    result < 0 && unsafe { *libc::__errno_location() } == error
}

/// The start of the page that holds `address`.
pub(crate) fn page_start(address: usize) -> usize {
    // SAFETY: `getauxval` has no preconditions.
    address & !(unsafe { libc::getauxval(libc::AT_PAGESZ) } as usize - 1)
}

impl HostRange {
    /// Whether the page in its middle has never been read or written, or is swapped out.
    pub(crate) fn seems_untouched(self) -> bool {
        let (middle, mut residence) = (page_start(self.address() + self.bytes() / 2), 1);
        // SAFETY: one page gives one byte.
        unsafe { libc::mincore(middle as _, 1, &mut residence) };
        residence & 1 == 0
    }

    /// Takes the write fault of each of its pages, and changes no byte. It must be writable.
    pub(crate) fn fault_in(self) {
        for word in (self.address().next_multiple_of(4)..self.end()).step_by(PAGE) {
            let word = self.within(word..word + 4);
            word.atomically(|word| word.compare_exchange(0, 0, Relaxed, Relaxed));
        }
    }

    /// Makes its pages private now, if they seem to be copy-on-write, as are untouched pages that an
    /// upload has read. Each such fault interrupts every core that is copying, so threads that take
    /// them side by side are slower than one. It must be writable.
    pub(crate) fn unshare(self) {
        let faults = || {
            let mut usage = MaybeUninit::<libc::rusage>::zeroed();
            // SAFETY: `usage` is writable, and all zeros is a value of its type.
            unsafe {
                libc::getrusage(libc::RUSAGE_THREAD, usage.as_mut_ptr());
                usage.assume_init().ru_minflt
            }
        };
        let Some(before) = (!self.seems_untouched()).then(faults) else { return };
        self.part(self.bytes() / 2, 8).fault_in();
        if faults() != before {
            let start = page_start(self.address());
            // SAFETY: this changes no byte. Linux before 5.14 refuses it, which does no harm.
            unsafe { libc::madvise(start as _, self.end() - start, libc::MADV_POPULATE_WRITE) };
        }
    }
}
