//! Launching kernels with typed arguments.

#![allow(unsafe_code, reason = "it launches kernels")]

use core::ffi::c_void;
use core::slice;

use bytemuck::bytes_of;

use super::prepared::KnownArguments;
use super::queue::Slot;
use super::{
    Buffer, Geometry, Kernel, Mapped, Misuse, Pod, Prepared, Queue, Slice, Stream, Subject,
};
use crate::Result;
use crate::base::journal::Name;
use crate::driver::Launch;
use crate::driver::chain::LaunchGraph;

/// A value for one of a kernel's parameters: plain data of any size, or the address of memory.
pub trait Argument {
    /// What the kernel receives.
    fn bytes(&self) -> &[u8];
}

impl<T: Pod> Argument for T {
    fn bytes(&self) -> &[u8] {
        bytes_of(self)
    }
}

impl<T> Argument for Slice<'_, T> {
    fn bytes(&self) -> &[u8] {
        bytes_of(&self.address)
    }
}

impl<T> Argument for Buffer<'_, T> {
    fn bytes(&self) -> &[u8] {
        bytes_of(&self.0.address)
    }
}

impl<T: Pod> Argument for Mapped<'_, T> {
    fn bytes(&self) -> &[u8] {
        bytes_of(&self.copy.address)
    }
}

impl Queue<'_> {
    /// Queues `kernel`. The arguments have been read when this returns.
    ///
    /// The host device calls the function once, whatever the grid, with one pointer-sized integer
    /// for each argument: the bytes of a value that fits, and else the address of the value.
    ///
    /// # Safety
    ///
    /// An image does not say what its kernels take or touch, and a kernel can write anywhere that
    /// the device reaches. So there must be an argument of the right type for each parameter, and
    /// with those and this grid the kernel must stay inside live memory that nothing uses at the
    /// same time. This device's memory may be dropped at once, since that waits.
    pub unsafe fn launch(
        &mut self,
        kernel: &Kernel<'_>,
        geometry: &Geometry,
        arguments: &[&dyn Argument],
    ) -> Result<()> {
        // SAFETY: `launch_bytes` has the same contract, and gets the same arguments.
        unsafe { self.launch_bytes(kernel, geometry, arguments.iter().map(|it| it.bytes())) }
    }

    /// As [`launch`](Self::launch), for arguments whose types are known only at run time.
    ///
    /// # Safety
    ///
    /// As for [`launch`](Self::launch).
    #[inline]
    pub unsafe fn launch_bytes<'a>(
        &mut self,
        kernel: &Kernel<'_>,
        geometry: &Geometry,
        arguments: impl Iterator<Item = &'a [u8]>,
    ) -> Result<()> {
        // SAFETY: `submit` has the same contract.
        unsafe { self.submit(kernel, geometry, arguments, |_, _| None) }
    }

    /// Makes a launch ready for [`launch_prepared`](Self::launch_prepared), and runs nothing. The
    /// driver allocates for it, so call this at start-up.
    ///
    /// # Safety
    ///
    /// There must be an argument of the right type for each parameter. Any values will do.
    pub unsafe fn prepare<'k>(
        &mut self,
        kernel: &'k Kernel<'_>,
        geometry: &Geometry,
        arguments: &[&dyn Argument],
    ) -> Result<Prepared<'k>> {
        // SAFETY: `prepare_bytes` has the same contract, and gets the same arguments.
        unsafe { self.prepare_bytes(kernel, geometry, arguments.iter().map(|it| it.bytes())) }
    }

    /// As [`prepare`](Self::prepare), for arguments whose types are known only at run time.
    ///
    /// # Safety
    ///
    /// As for [`prepare`](Self::prepare).
    pub unsafe fn prepare_bytes<'k, 'a>(
        &mut self,
        kernel: &'k Kernel<'_>,
        geometry: &Geometry,
        arguments: impl Iterator<Item = &'a [u8]>,
    ) -> Result<Prepared<'k>> {
        self.gather(kernel, geometry, arguments)?;
        let device = kernel.state.device();
        let graph = kernel.core.prepare(device.backend(), geometry).and_then(|function| {
            // SAFETY: there is a live value for each parameter. The kernel never runs with them, as
            // the first launch replaces them.
            let launch = unsafe { Launch::new(function, geometry, pointers(&self.slot.addresses)) };
            device.retry_after_trim(|| LaunchGraph::new(device.factory(), &launch))
        });
        let graph = graph
            .inspect_err(|error| self.state.note(error, Subject::Kernel, kernel.name.get()))?;
        let arguments = KnownArguments::default();
        Ok(Prepared { kernel, geometry: *geometry, graph, arguments, last_launch: None })
    }

    /// As [`launch`](Self::launch), in less time. It is quickest if the arguments are those of its
    /// last launch, and take up to 256 bytes.
    ///
    /// The driver runs the launches of one graph one after another. So once a queue has used the
    /// graph, other queues launch plainly until that one has been waited for.
    ///
    /// # Safety
    ///
    /// As for [`launch`](Self::launch).
    pub unsafe fn launch_prepared(
        &mut self,
        prepared: &mut Prepared<'_>,
        arguments: &[&dyn Argument],
    ) -> Result<()> {
        // SAFETY: `launch_prepared_bytes` has the same contract, and gets the same arguments.
        unsafe { self.launch_prepared_bytes(prepared, arguments.iter().map(|it| it.bytes())) }
    }

    /// As [`launch_prepared`](Self::launch_prepared), for arguments whose types are known only at
    /// run time.
    ///
    /// # Safety
    ///
    /// As for [`launch`](Self::launch). A clone of `arguments` must give the same bytes.
    #[inline]
    pub unsafe fn launch_prepared_bytes<'a>(
        &mut self,
        prepared: &mut Prepared<'_>,
        arguments: impl Iterator<Item = &'a [u8]> + Clone,
    ) -> Result<()> {
        let Prepared { kernel, geometry, graph, arguments: known, last_launch } = prepared;
        let queue = &self.slot.queue;
        let (is_free, fence) = (last_launch.is_none_or(|it| queue.is_after(it)), queue.fence());
        let values = arguments.clone();
        let by_graph = |stream, launch: &Launch<'_>| {
            let graph = graph.as_mut().filter(|_| is_free)?;
            *last_launch = Some(fence);
            // SAFETY: the kernel and the geometry never change, and `known` has the graph's arguments.
            let launched = unsafe { graph.launch(stream, launch, known.replace(values)) };
            Some(launched.inspect_err(|_| known.forget()))
        };
        // SAFETY: `submit` has the same contract.
        unsafe { self.submit(kernel, geometry, arguments, by_graph) }
    }

    /// Checks a launch, and lists the addresses of its arguments.
    #[inline]
    fn gather<'a>(
        &mut self,
        kernel: &Kernel<'_>,
        geometry: &Geometry,
        arguments: impl Iterator<Item = &'a [u8]>,
    ) -> Result<()> {
        let checked = self.state.check_owner(kernel.state).and_then(|()| check(geometry));
        checked
            .and_then(|()| self.slot.gather(arguments))
            .inspect_err(|error| self.state.note(error, Subject::Kernel, kernel.name.get()))
    }

    /// Launches through `graph`, or plainly if that gives `None`.
    ///
    /// # Safety
    ///
    /// As for [`launch`](Self::launch).
    #[inline]
    unsafe fn submit<'a>(
        &mut self,
        kernel: &Kernel<'_>,
        geometry: &Geometry,
        arguments: impl Iterator<Item = &'a [u8]>,
        graph: impl FnOnce(Stream, &Launch<'_>) -> Option<Result<()>>,
    ) -> Result<()> {
        self.gather(kernel, geometry, arguments)?;
        let Slot { queue, addresses, last_kernel, .. } = &mut *self.slot;
        // SAFETY: the list holds the address of a live value for each of the kernel's parameters,
        // and the kernel is sound with those values (see `launch`).
        let launched =
            unsafe { queue.launch_by(&kernel.core, geometry, pointers(addresses), None, graph) };
        let launched = launched.and_then(|()| queue.publish().map(drop));
        match &launched {
            Ok(()) => last_kernel.start(kernel),
            Err(error) if error.is_fault() => self.fail(error),
            Err(error) => self.fail_about(error, Subject::Kernel, kernel.name.get()),
        }
        launched
    }
}

#[inline(always)]
fn pointers(addresses: &[usize]) -> &[*const c_void] {
    // SAFETY: an address has the layout of a pointer.
    unsafe { slice::from_raw_parts(addresses.as_ptr().cast(), addresses.len()) }
}

#[inline(always)]
fn check(geometry: &Geometry) -> Result<()> {
    let Geometry { blocks: [x, y, z], threads: [i, j, k], .. } = *geometry;
    let is_empty = x == 0 || y == 0 || z == 0 || i == 0 || j == 0 || k == 0;
    if is_empty { Err(Misuse::EmptyLaunch.into()) } else { Ok(()) }
}

/// The last kernel launched on a queue, so that a fault which is reported later can name it.
pub(super) struct LastKernel {
    /// [`Kernel::serial`], so that the name is copied only when the kernel changes.
    serial: u64,
    name: Name,
    /// Whether it may still be running: no wait has completed since its launch.
    pub(super) is_running: bool,
}

impl LastKernel {
    pub(super) fn new() -> Self {
        Self { serial: 0, name: Name::new(b""), is_running: false }
    }

    #[inline(always)]
    fn start(&mut self, kernel: &Kernel<'_>) {
        self.is_running = true;
        if self.serial != kernel.serial {
            self.serial = kernel.serial;
            self.name.set(kernel.name.get());
        }
    }

    pub(super) fn running(&self) -> Option<Name> {
        self.is_running.then_some(self.name)
    }
}

impl Slot {
    /// Lists the address of each argument, or of the word that stands for it.
    #[inline]
    fn gather<'a>(&mut self, arguments: impl Iterator<Item = &'a [u8]>) -> Result<()> {
        self.addresses.clear();
        self.words.clear();
        for bytes in arguments {
            let mut address = bytes.as_ptr() as usize;
            if self.passes_words {
                // The list's capacity is fixed, so its words never move.
                let index = self.words.push(word_for(bytes))?;
                address = self.words.as_ptr().wrapping_add(index) as usize;
            }
            self.addresses.push(address)?;
        }
        Ok(())
    }
}

fn word_for(bytes: &[u8]) -> usize {
    if bytes.len() > size_of::<usize>() {
        return bytes.as_ptr() as usize;
    }
    bytes.iter().rfold(0, |word, &byte| word << 8 | usize::from(byte))
}
