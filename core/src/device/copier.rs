//! Does many small copies with one kernel launch, as each `cuMemcpy` call costs at least 2.5 µs.

#![allow(unsafe_code, reason = "it loads and launches the copy kernel")]

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use super::Device;
use crate::Result;
use crate::base::HostRange;
use crate::base::sync::Once;
use crate::driver::{Function, Geometry, Launch, Module, Owned, Span, Stream, Transfer};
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

    /// Queues `runs` to take effect in order, and may rearrange the slice. The two sides of each
    /// agree modulo 16, and of two that write the same bytes the later has the higher source.
    ///
    /// If their host sides are pinned, `list` is pinned memory with room for a [`Span`] for each.
    pub(crate) fn copy(
        &self,
        device: &Device,
        stream: Stream,
        runs: &mut [Transfer],
        mut list: Option<HostRange>,
    ) -> Result<()> {
        let is_small = |run: &Transfer| run.host.bytes() <= LARGEST_SPAN;
        for group in runs.chunk_by_mut(|left, right| is_small(left) && is_small(right)) {
            let usable = list.as_mut().filter(|_| group.len() >= FEWEST_SPANS);
            let kernel = usable.and_then(|list| Some((self.kernel(device, group.len())?, list)));
            copy_group(device, stream, group, kernel)?;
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
            // SAFETY: the text is a constant that ends in a NUL.
            let module = unsafe { device.factory.module(&image) }.ok()?;
            let function = backend.function(*module, c"oxload_copy_many").ok()??;
            Some((module, function))
        });
        loaded.as_ref().map(|&(_, function)| function)
    }
}

/// With a `kernel`, this takes what it needs from the start of its list.
fn copy_group(
    device: &Device,
    stream: Stream,
    runs: &mut [Transfer],
    kernel: Option<(Function, &mut HostRange)>,
) -> Result<()> {
    let (backend, bytes) = (device.backend(), runs.len() * size_of::<Span>());
    let usable = kernel.filter(|(_, list)| runs.len() >= FEWEST_SPANS && bytes <= list.bytes());
    let Some((function, list)) = usable else {
        return runs.iter().try_for_each(|&run| backend.transfer(stream, run));
    };
    runs.sort_unstable_by_key(|run| run.span().to);
    if !runs
        .iter()
        .map(|run| run.span())
        .is_sorted_by(|left, right| left.to + left.bytes <= right.to)
    {
        // Blocks run in any order, so overlapping copies need separate launches.
        runs.sort_unstable_by_key(|run| run.span().from);
        let (earlier, later) = runs.split_at_mut(runs.len() / 2);
        copy_group(device, stream, earlier, Some((function, list)))?;
        return copy_group(device, stream, later, Some((function, list)));
    }
    let (address, geometry) = (list.address(), Geometry::linear(runs.len() as u32, THREADS));
    for Span { to, from, bytes } in runs.iter().map(|run| run.span()) {
        list.write(bytemuck::bytes_of(&[to, from, bytes]));
        *list = list.part(size_of::<Span>(), usize::MAX);
    }
    let arguments = [(&raw const address).cast()];
    // SAFETY: each block copies one valid run, and the list stays untouched until a wait.
    backend.launch(stream, &unsafe { Launch::new(function, &geometry, &arguments) })
}
