//! Launches an OpenMP kernel.

use core::ffi::c_void;
use core::slice;

use super::Lane;
use crate::backend::Geometry;
use crate::backend::cuda::Node;
use crate::event::{Event, Work};
use crate::journal::{Argument, Outcome};
use crate::kernel::{Kernel, Request};
use crate::memory::Block;
use crate::{Error, Result, Text};

/// What a kernel with no teams reduction gets in place of a launch environment.
const NO_ENVIRONMENT: usize = usize::MAX;

/// How a region's kernel is called.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    /// What the clauses ask for.
    pub request: Request,
    /// Whether the compiler says that the kernel's first parameter is a launch environment.
    pub takes_environment: bool,
}

impl Lane<'_> {
    /// Queues `kernel` in the shape that `call` asks for, with one word for each parameter.
    ///
    /// # Safety
    ///
    /// The kernel must be of this lane's device, and be sound with these arguments.
    pub unsafe fn call(
        &mut self,
        kernel: &Kernel,
        call: &Call,
        arguments: impl Iterator<Item: Into<Argument>>,
    ) -> Result<()> {
        let (device, info) = (self.device, kernel.info(call.takes_environment));
        if kernel.needs_guess(call.takes_environment) && device.backend().gpu().is_some() {
            device.record(
                Error::MissingExecMode(kernel.name().into()),
                Outcome::Recovered,
                Text::NONE,
            );
        }
        let limits = &device.services().settings.launch;
        let geometry =
            device.with_room(|| kernel.geometry(device.backend(), info, limits, &call.request))?;
        self.arguments.clear();
        if call.takes_environment || kernel.takes_environment() {
            let environment = self.launch_environment(info.reduction_bytes as usize)?;
            self.arguments.push(environment.into())?;
        }
        let hidden = self.arguments.len();
        for argument in arguments {
            self.arguments.push(argument.into())?;
        }
        self.argument_addresses.clear();
        for argument in self.arguments.iter() {
            self.argument_addresses.push(&raw const argument.value as usize)?;
        }
        device.announce(|| Event::Launch {
            kernel,
            mode: info.mode,
            geometry,
            teams: call.request.teams[0],
        });
        let (addresses, count) = (self.argument_addresses.as_ptr(), self.argument_addresses.len());
        let serial = device.services().journal.launched(
            kernel.name().into(),
            device.number(),
            &self.arguments[hidden..],
        );
        // SAFETY: `queue` touches neither list, and the caller vouches for the kernel.
        unsafe {
            self.queue(serial, kernel, &geometry, slice::from_raw_parts(addresses.cast(), count))
        }
    }

    /// Queues `kernel` in exactly this shape.
    ///
    /// # Safety
    ///
    /// As for [`Backend::launch`](crate::backend::Backend::launch), on this lane's device.
    pub unsafe fn launch(
        &mut self,
        kernel: &Kernel,
        geometry: &Geometry,
        arguments: &[*const c_void],
    ) -> Result<()> {
        let journal = &self.device.services().journal;
        let serial = journal.launched(kernel.name().into(), self.device.number(), &[]);
        // SAFETY: the caller vouches for the kernel and its arguments.
        unsafe { self.queue(serial, kernel, geometry, arguments) }
    }

    /// As [`launch`](Self::launch) and then [`publish`](Self::publish), for a door that publishes
    /// every copy too, and has no listener, no core dumps and no use for the recent launches.
    ///
    /// # Safety
    ///
    /// As for [`launch`](Self::launch).
    #[inline(always)]
    pub(crate) unsafe fn launch_unobserved(
        &mut self,
        kernel: &Kernel,
        geometry: &Geometry,
        arguments: &[*const c_void],
    ) -> Result<()> {
        debug_assert!(!self.has_staged_writes());
        let backend = self.device.backend();
        let function = kernel.prepare(backend, geometry)?;
        self.has_output |= kernel.prints();
        // SAFETY: the caller vouches for the kernel and its arguments.
        unsafe { backend.launch(self.busy_stream(), function, geometry, arguments) }?;
        self.progress.publish();
        Ok(())
    }

    /// # Safety
    ///
    /// As for [`launch`](Self::launch).
    #[inline]
    unsafe fn queue(
        &mut self,
        serial: u64,
        kernel: &Kernel,
        geometry: &Geometry,
        arguments: &[*const c_void],
    ) -> Result<()> {
        let device = self.device;
        let function = kernel.prepare(device.backend(), geometry)?;
        self.stream()?;
        self.has_output |= kernel.prints();
        self.watched_since = self.watched_since.or_else(|| device.start_watch());
        let earlier = self.progress.running();
        self.progress.set_running(Some(serial));
        let launched = self.progress.queue(device, Work::Kernel, |stream| {
            if self.graph.is_none() {
                let node = Node { function, geometry, arguments };
                // SAFETY: the caller vouches for the kernel and its arguments.
                self.graph = unsafe { device.launch_by_graph(stream, kernel, &node) };
                if self.graph.is_some() {
                    return Ok(());
                }
            }
            // SAFETY: as above.
            device.with_room(|| unsafe {
                device.backend().launch(stream, function, geometry, arguments)
            })
        });
        launched.inspect_err(|_| self.progress.set_running(earlier))
    }

    /// A teams reduction needs two counters at zero and a buffer. Its last team resets the
    /// counters, so one block serves all of this lane's kernels, with no copy.
    fn launch_environment(&mut self, buffer: usize) -> Result<usize> {
        if buffer == 0 {
            return Ok(NO_ENVIRONMENT);
        }
        let bytes = buffer.checked_add(Block::ALIGN).ok_or(Error::OutOfMemory(buffer))?;
        if let Some(block) = self.reduction {
            if block.end() - block.place().address >= bytes {
                return Ok(block.place().address);
            }
            self.wait()?;
            self.release_reduction();
        }
        let block = self.device.allocate(bytes)?;
        let place = self.reduction.insert(block).place();
        for (offset, word) in [(0, 0), (size_of::<usize>(), place.address + Block::ALIGN)] {
            // SAFETY: the block is this lane's.
            unsafe { self.write_word(place.plus(offset), word) }?;
        }
        Ok(place.address)
    }

    /// The lane must be idle.
    pub(super) fn release_reduction(&mut self) {
        if let Some(block) = self.reduction.take() {
            // SAFETY: only this lane's kernels used it.
            self.device
                .tolerate(unsafe { self.device.pool().release(self.device.backend(), block) });
        }
    }
}
