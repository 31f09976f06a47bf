//! Fills and empties staging buffers in the way that is quickest for their size.

#![allow(unsafe_code, reason = "it copies with non-temporal stores")]

use core::arch::x86_64::{
    __m128i, _MM_HINT_T0, _mm_loadu_si128, _mm_prefetch, _mm_sfence, _mm_stream_si128,
};
use core::ops::Range;

use crate::driver::Span;

/// Uploads of these sizes use non-temporal stores, as plain stores would first fetch each line that
/// they overwrite. The driver reads smaller ones itself. Larger ones are limited by reading the
/// source, which `memcpy` does faster.
const PAST_CACHE: Range<usize> = 24 << 10..128 << 20;

/// Downloads from this size on bypass the cache, which could not hold them anyway.
const PAST_CACHE_DOWN: usize = 16 << 20;

/// Copies `part` of an upload of `whole` bytes into a staging buffer.
///
/// # Safety
///
/// As for [`Span::copy_here`].
#[inline]
pub(crate) unsafe fn stage(part: Span, whole: usize) {
    // SAFETY: both ranges are host memory that nothing else is using.
    unsafe { if PAST_CACHE.contains(&whole) { copy_past_cache(part) } else { part.copy_here() } }
}

/// Copies `part` of a download of `whole` bytes out of a staging buffer.
///
/// # Safety
///
/// As for [`Span::copy_here`].
pub(super) unsafe fn unstage(part: Span, whole: usize) {
    // SAFETY: both ranges are host memory that nothing else is using.
    unsafe { if whole >= PAST_CACHE_DOWN { copy_past_cache(part) } else { part.copy_here() } }
}

/// # Safety
///
/// As for [`Span::copy_here`].
unsafe fn copy_past_cache(Span { to, from, bytes }: Span) {
    const WORD: usize = size_of::<__m128i>();
    const LINE: usize = 64;
    /// The prefetch distance. The hardware prefetcher stops at the end of each page.
    const AHEAD: usize = 2 << 10;
    let head = (to.wrapping_neg() % LINE).min(bytes);
    let tail = bytes - (bytes - head) % LINE;
    // SAFETY: all accesses lie in the two ranges, every x86-64 has SSE2, and the stores from `head`
    // on are aligned.
    unsafe {
        Span { to, from, bytes: head }.copy_here();
        for line in (head..tail).step_by(LINE) {
            _mm_prefetch::<_MM_HINT_T0>((from + (line + AHEAD).min(tail - 1)) as _);
            for offset in (0..LINE / WORD).map(|word| line + word * WORD) {
                _mm_stream_si128((to + offset) as _, _mm_loadu_si128((from + offset) as _));
            }
        }
        _mm_sfence();
        Span { to: to + tail, from: from + tail, bytes: bytes - tail }.copy_here();
    }
}
