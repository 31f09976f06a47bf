//! Does many small copies with one kernel launch, as each `cuMemcpy` call costs at least 2.5 µs.

#![allow(unsafe_code, reason = "it loads and launches the copy kernel")]

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use super::Device;
use crate::Result;
use crate::base::sync::Once;
use crate::driver::{Direction, Function, Geometry, Module, Owned, Span, Stream};
use crate::image::Image;

const KERNEL: &str = concat!(include_str!("copy_many.ptx"), "\0");
const THREADS: u32 = 256;
/// A launch costs as much as three copies.
const FEWEST_SPANS: usize = 4;
/// The kernel gives each span one thread block. Above this size the copy engine is faster.
const LARGEST_SPAN: usize = 32 << 10;
/// The driver takes 0.1 s to JIT-compile the kernel until it is in the user's cache, so it is
/// loaded only after this many copies could have used it.
const COPIES_BEFORE_LOADING: usize = 512;

pub(crate) struct Copier {
    wanted_for: AtomicUsize,
    /// `None` if the driver cannot compile it. Plain copies then do the same work.
    kernel: Once<Option<(Owned<'static, Module>, Function)>>,
}

impl Copier {
    pub(crate) const fn new() -> Self {
        Self { wanted_for: AtomicUsize::new(0), kernel: Once::new() }
    }

    /// Queues `spans` to take effect in order, and may rearrange the slice.
    ///
    /// # Safety
    ///
    /// Each span is as for [`Backend::copy`](crate::driver::Backend::copy), with sides that agree
    /// modulo 16. If two write the same bytes, the later one has the higher source. `is_pinned`
    /// says that the slice and every host side are pinned; they stay untouched until a wait.
    pub(crate) unsafe fn copy(
        &self,
        device: &Device,
        stream: Stream,
        direction: Direction,
        spans: &mut [Span],
        is_pinned: bool,
    ) -> Result<()> {
        let is_small = |span: &Span| span.bytes <= LARGEST_SPAN;
        for group in spans.chunk_by_mut(|left, right| is_small(left) && is_small(right)) {
            let is_worthwhile = is_pinned && group.len() >= FEWEST_SPANS;
            let kernel = is_worthwhile.then(|| self.kernel(device, group.len())).flatten();
            // SAFETY: `group` is a part of `spans`, and `kernel` is `Some` only if `is_pinned`.
            unsafe { copy_group(device, stream, direction, group, kernel) }?;
        }
        Ok(())
    }

    fn kernel(&self, device: &Device, copies: usize) -> Option<Function> {
        let backend = device.backend();
        backend.properties().sm?;
        if !self.kernel.is_completed()
            && self.wanted_for.fetch_add(copies, Relaxed) + copies < COPIES_BEFORE_LOADING
        {
            return None;
        }
        let loaded = self.kernel.call_once(|| {
            let image = Image::parse(KERNEL.as_bytes()).ok()?;
            // SAFETY: the text is a constant that ends in a NUL, and the module is new.
            let module = unsafe { device.factory.adopt(backend.load(&image).ok()?) };
            let function = backend.function(*module, c"oxload_copy_many").ok()??;
            Some((module, function))
        });
        loaded.as_ref().map(|&(_, function)| function)
    }
}

/// # Safety
///
/// As for [`Copier::copy`], where a `kernel` is given only for pinned memory.
unsafe fn copy_group(
    device: &Device,
    stream: Stream,
    direction: Direction,
    spans: &mut [Span],
    kernel: Option<Function>,
) -> Result<()> {
    let backend = device.backend();
    let Some(function) = kernel.filter(|_| spans.len() >= FEWEST_SPANS) else {
        // SAFETY: each span is valid for `Backend::copy`.
        return spans.iter().try_for_each(|&span| unsafe { backend.copy(stream, direction, span) });
    };
    spans.sort_unstable_by_key(|span| span.to);
    if spans.is_sorted_by(|left, right| left.to + left.bytes <= right.to) {
        let (list, geometry) = (spans.as_ptr(), Geometry::linear(spans.len() as u32, THREADS));
        // SAFETY: each block copies one valid span. The list and the host sides are pinned, and
        // stay untouched until a wait.
        return unsafe { backend.launch(stream, function, &geometry, &[(&raw const list).cast()]) };
    }
    // Blocks run in any order, so overlapping copies need separate launches.
    spans.sort_unstable_by_key(|span| span.from);
    let (earlier, later) = spans.split_at_mut(spans.len() / 2);
    // SAFETY: each half is a part of `spans`, so it meets the same conditions.
    unsafe {
        copy_group(device, stream, direction, earlier, kernel)?;
        copy_group(device, stream, direction, later, kernel)
    }
}
