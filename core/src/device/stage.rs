//! Fills and empties staging buffers in the way that is quickest for their size.

use core::ops::Range;

use crate::base::HostRange;

/// Uploads of these sizes use non-temporal stores. The driver reads smaller ones itself. Larger
/// ones are limited by reading the source, which `memcpy` does faster.
const PAST_CACHE: Range<usize> = 24 << 10..128 << 20;

/// Downloads from this size on bypass the cache, which could not hold them anyway.
const PAST_CACHE_DOWN: usize = 16 << 20;

/// Copies a `part` of an upload of `whole` bytes into a staging buffer.
#[inline]
pub(crate) fn stage(staged: HostRange, part: HostRange, whole: usize) {
    if PAST_CACHE.contains(&whole) { staged.stream_from(part) } else { staged.copy_from(part) }
}

/// Copies a `part` of a download of `whole` bytes out of a staging buffer.
pub(super) fn unstage(staged: HostRange, part: HostRange, whole: usize) {
    if whole >= PAST_CACHE_DOWN { part.stream_from(staged) } else { part.copy_from(staged) }
}
