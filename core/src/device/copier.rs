//! Makes small copies with kernels. Each `cuMemcpy` call costs at least 2.5 µs, whereas one kernel
//! makes many copies, and can be a node of the same graph as the program's.

#![allow(unsafe_code, reason = "it loads and launches the copy kernels")]

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use super::{Device, Flag, SERVES_OPENMP};
use crate::Result;
use crate::base::HostRange;
use crate::base::sync::Once;
use crate::driver::{Chain, Function, Geometry, Launch, Module, Owned, Span, Stream, Transfer};
use crate::image::Image;

const KERNELS: &str = concat!(include_str!("copies.ptx"), "\0");
const THREADS: u32 = 256;
/// A launch costs as much as three copies.
const FEWEST_SPANS: usize = 4;
/// The kernel gives each span one thread block. Above this size the copy engine is faster.
const LARGEST_SPAN: usize = 32 << 10;
/// The driver takes 0.1 s to compile the kernels until they are in the user's cache. So unless the
/// runtime starts early, they are loaded only after this many copies could have used them.
const COPIES_BEFORE_LOADING: usize = 512;
/// The most copies that `oxload_copy_few` takes.
const FEW: usize = 8;

pub(crate) struct Copier {
    wanted_for: AtomicUsize,
    /// `None` if the driver cannot compile them. Plain copies then do the same work.
    kernels: Once<Option<CopyKernels>>,
}

/// The kernels of `copies.ptx`.
pub(crate) struct CopyKernels {
    many: Function,
    few: Function,
    store: Function,
    _module: Owned<'static, Module>,
}

impl CopyKernels {
    /// The geometry of a kernel that makes `runs`, if they are few and none overlaps another.
    #[inline]
    pub(crate) fn fit(runs: &[Transfer]) -> Option<Geometry> {
        let overlaps = |(index, run): (usize, &Transfer)| {
            runs[..index].iter().any(|it| {
                it.device.address() < run.device.end() && run.device.address() < it.device.end()
            })
        };
        if runs.len() > FEW || runs.iter().enumerate().any(overlaps) {
            return None;
        }
        // A thread moves 16 bytes. One block is the quickest, until it cannot cover the longest run.
        let threads =
            runs.iter().map(|run| run.host.bytes()).max()?.div_ceil(16).next_multiple_of(32) as u32;
        let copies = runs.len() as u32;
        let width = if threads * copies <= 1024 {
            threads
        } else {
            (THREADS / copies).next_multiple_of(32)
        };
        Some(Geometry {
            blocks: [threads.div_ceil(width), 1, 1],
            threads: [width, copies, 1],
            shared_bytes: 0,
        })
    }

    /// Adds a kernel that makes `runs`, whose host sides are pinned, and then raises `flag`. Only a
    /// geometry of one block can do that.
    #[inline]
    pub(crate) fn push_copies(
        &self,
        chain: &mut Chain,
        runs: &[Transfer],
        geometry: Geometry,
        flag: Option<Flag>,
    ) -> Result<()> {
        let mut job = [0; 2 + 3 * FEW];
        (job[0], job[1]) = flag.map_or((0, 0), |flag| (flag.word.address(), flag.value as usize));
        for (copy, run) in job[2..].as_chunks_mut().0.iter_mut().zip(runs) {
            let Span { to, from, bytes } = run.span();
            *copy = [to, from, bytes];
        }
        // SAFETY: that is the kernel's struct, of valid ranges and empty ones.
        unsafe { chain.push(self.few, geometry, job) }
    }

    /// Adds a kernel that writes `value` to the pinned `word`. It has no fence, so the host may see
    /// that before other writes of earlier work.
    pub(crate) fn push_store(
        &self,
        chain: &mut Chain,
        word: HostRange,
        value: usize,
    ) -> Result<()> {
        // SAFETY: the kernel writes only that word.
        unsafe { chain.push(self.store, Geometry::linear(1, 1), [word.address(), value]) }
    }
}

impl Copier {
    pub(crate) const fn new() -> Self {
        Self { wanted_for: AtomicUsize::new(0), kernels: Once::new() }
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
        if !SERVES_OPENMP {
            return copy_each(device, stream, runs);
        }
        let is_small = |run: &Transfer| run.host.bytes() <= LARGEST_SPAN;
        for group in runs.chunk_by_mut(|left, right| is_small(left) && is_small(right)) {
            let usable = list.as_mut().filter(|_| group.len() >= FEWEST_SPANS);
            let kernel =
                usable.and_then(|list| Some((self.kernels(device, group.len())?.many, list)));
            copy_group(device, stream, group, kernel)?;
        }
        Ok(())
    }

    /// The kernels, once enough `copies` have asked for them.
    #[inline]
    pub(crate) fn kernels(&self, device: &Device, copies: usize) -> Option<&CopyKernels> {
        let is_due = || {
            device.properties().is_gpu()
                && self.wanted_for.fetch_add(copies, Relaxed) + copies >= COPIES_BEFORE_LOADING
        };
        self.kernels.get().map_or_else(|| is_due().then(|| self.load(device))?, Option::as_ref)
    }

    #[cold]
    pub(crate) fn load(&self, device: &Device) -> Option<&CopyKernels> {
        let load = || {
            let image = Image::parse(KERNELS.as_bytes()).ok()?;
            // SAFETY: the text is a constant that ends in a NUL.
            let module = unsafe { device.factory.module(&image) }.ok()?;
            let [many, few, store] = [c"oxload_copy_many", c"oxload_copy_few", c"oxload_store"]
                .map(|name| device.backend().function(*module, name).ok().flatten());
            Some(CopyKernels { many: many?, few: few?, store: store?, _module: module })
        };
        self.kernels.call_once(load).as_ref()
    }
}

fn copy_each(device: &Device, stream: Stream, runs: &[Transfer]) -> Result<()> {
    runs.iter().try_for_each(|&run| device.backend().transfer(stream, run))
}

/// With a `kernel`, this writes the spans at the start of its list, and advances that.
fn copy_group(
    device: &Device,
    stream: Stream,
    runs: &mut [Transfer],
    kernel: Option<(Function, &mut HostRange)>,
) -> Result<()> {
    let (backend, bytes) = (device.backend(), runs.len() * size_of::<Span>());
    let usable = kernel.filter(|(_, list)| runs.len() >= FEWEST_SPANS && bytes <= list.bytes());
    let Some((function, list)) = usable else {
        return copy_each(device, stream, runs);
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
