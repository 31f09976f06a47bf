//! Launches a kernel, with the caller's geometry or with one that OpenMP's clauses give.

#![allow(unsafe_code, reason = "it launches kernels")]

use core::ffi::c_void;

use super::{Fallback, Queue, StreamState};
use crate::base::journal::{Argument, Outcome};
use crate::device::Device;
use crate::device::activity::{Activity, Work};
use crate::driver::{Function, Geometry, Launch, Stream};
use crate::image::{Abi, EnvironmentParameter, LaunchEnvironment};
use crate::kernel::{Kernel, Request};
use crate::{Error, Result, Text};

/// How a region's kernel is called.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    /// The teams, threads and dynamic shared memory that the clauses ask for.
    pub request: Request,
    /// What to do if the requested dynamic shared memory is not available.
    pub fallback: Fallback,
    /// The conventions of the compiler that made the call.
    pub abi: &'static Abi,
}

impl Call {
    /// The request, with `shared_bytes` set to 0 if `kernel` cannot have that much and the fallback
    /// allows running without it.
    #[inline]
    fn request_for(&self, kernel: &Kernel, device: &Device) -> Request {
        let may_fall_back = match self.fallback {
            Fallback::Abort => false,
            Fallback::Null => true,
            Fallback::GlobalMemory => self.abi.launch_environment == LaunchEnvironment::BufferFirst,
        };
        let asked = Geometry { shared_bytes: self.request.shared_bytes, ..Geometry::linear(1, 1) };
        match may_fall_back.then(|| kernel.prepare(device.backend(), &asked)) {
            Some(Err(Error::SharedMemory(_))) => Request { shared_bytes: 0, ..self.request },
            _ => self.request,
        }
    }
}

impl Queue<'_> {
    /// Queues `kernel` with a grid and block size derived from `call`, and one word per parameter.
    ///
    /// # Safety
    ///
    /// The kernel must be of this queue's device, and be sound with these arguments.
    pub unsafe fn launch_region(
        &mut self,
        kernel: &Kernel,
        call: &Call,
        arguments: impl Iterator<Item: Into<Argument>>,
    ) -> Result<()> {
        let (device, abi) = (self.device, call.abi);
        let (info, is_gpu) = (kernel.info(abi.passes_environment()), device.properties().is_gpu());
        if kernel.needs_guess(abi.passes_environment()) && is_gpu {
            device.record(
                Error::MissingExecMode(kernel.name().into()),
                Outcome::Recovered,
                Text::NONE,
            );
        }
        let is_first = !kernel.has_launched();
        if is_first {
            // Loading the kernel can wait for others, and they for these uploads.
            self.publish()?;
        }
        let limits = &device.services().settings.launch;
        let request = call.request_for(kernel, device);
        let geometry = device
            .retry_after_trim(|| kernel.geometry(device.backend(), info, limits, &request))?;
        let environment = (abi.passes_environment() || kernel.takes_environment())
            .then(|| self.launch_environment(&info, call, &geometry).map(Argument::from))
            .transpose()?;
        let (first, last) = match abi.environment_parameter {
            EnvironmentParameter::Absent | EnvironmentParameter::First => (environment, None),
            EnvironmentParameter::Last => (None, environment),
        };
        self.arguments.clear();
        for argument in first.into_iter().chain(arguments.map(Into::into)).chain(last) {
            self.arguments.push(argument)?;
        }
        if is_first {
            self.check_parameters(kernel, self.arguments.len())?;
        }
        let visible = first.iter().len()..self.arguments.len() - last.iter().len();
        if self.runs_ahead && device.is_timing(self.id()) {
            // Kernels that were held back must not be timed with this one.
            self.send()?;
        }
        device.notify(|| Activity::Launch {
            kernel,
            mode: info.mode,
            geometry,
            teams: call.request.teams[0],
            trip_count: call.request.trip_count,
        });
        let serial = device.services().journal.launched(
            kernel.name().into(),
            device.number(),
            &self.arguments[visible],
        );
        if abi.host_kernel_takes_array && !is_gpu {
            // SAFETY: the kernel is sound with these arguments.
            return unsafe { self.launch_with_array(kernel, &geometry, serial) };
        }
        let function = kernel.prepare(device.backend(), &geometry)?;
        self.chain_uploads()?;
        if self.runs_ahead {
            self.mark(kernel.name().into())?;
        }
        let words = self.arguments.iter().map(|argument| argument.value);
        // SAFETY: the kernel is sound with these arguments until the queue's next wait.
        unsafe { self.chain.push(function, geometry, words) }?;
        let is_held = !is_first && self.copy_kernels().is_some();
        self.note_launch(kernel, function, &geometry, Some(serial));
        if is_held { Ok(()) } else { self.send_chain() }
    }

    /// Launches a host kernel of clang 23, which takes an array of its arguments' addresses.
    #[inline(never)]
    unsafe fn launch_with_array(
        &mut self,
        kernel: &Kernel,
        geometry: &Geometry,
        serial: u64,
    ) -> Result<()> {
        self.argument_addresses.clear();
        for argument in self.arguments.iter() {
            self.argument_addresses.push(&raw const argument.value as usize)?;
        }
        let array = self.argument_addresses.as_ptr();
        // SAFETY: the addresses point into `self.arguments`, which `launch` leaves alone.
        unsafe { self.launch(kernel, geometry, &[(&raw const array).cast()], Some(serial)) }
    }

    /// Submits `kernel` at once, with exactly this geometry and with arguments of any size. `serial`
    /// is that of the launch's entry in the journal, if a fault report is to name it.
    ///
    /// # Safety
    ///
    /// As for [`Launch::new`]. The kernel must be of this queue's device.
    #[inline]
    pub(crate) unsafe fn launch(
        &mut self,
        kernel: &Kernel,
        geometry: &Geometry,
        arguments: &[*const c_void],
        serial: Option<u64>,
    ) -> Result<()> {
        // SAFETY: `launch_by` has the same contract.
        unsafe { self.launch_by(kernel, geometry, arguments, serial, |_, _| None) }
    }

    /// As [`launch`](Self::launch), but first offers the launch to `graph`, which gives `None` if it
    /// does not submit it.
    ///
    /// # Safety
    ///
    /// As for [`launch`](Self::launch).
    #[inline]
    pub(crate) unsafe fn launch_by(
        &mut self,
        kernel: &Kernel,
        geometry: &Geometry,
        arguments: &[*const c_void],
        serial: Option<u64>,
        graph: impl FnOnce(Stream, &Launch<'_>) -> Option<Result<()>>,
    ) -> Result<()> {
        let device = self.device;
        let function = kernel.prepare(device.backend(), geometry)?;
        // SAFETY: `arguments` match the kernel's parameters, and it is sound with them.
        let launch = unsafe { Launch::new(function, geometry, arguments) };
        if self.is_awaited {
            self.publish()?;
        } else {
            self.send()?;
        }
        if self.runs_ahead {
            // It is not marked, so it must be the only kernel in flight.
            self.wait_keeping_staged()?;
        }
        self.note_launch(kernel, function, geometry, serial);
        let plainly = |stream| device.retry_after_trim(|| device.backend().launch(stream, &launch));
        let launch = |stream| graph(stream, &launch).unwrap_or_else(|| plainly(stream));
        let launched = self.progress.submit(device, Work::Kernel, launch);
        launched.inspect_err(|_| self.progress.set_running(self.last_sent))?;
        self.last_sent = serial;
        Ok(())
    }

    /// Notes what the next wait must know of a kernel.
    #[inline]
    pub(crate) fn note_launch(
        &mut self,
        kernel: &Kernel,
        function: Function,
        geometry: &Geometry,
        serial: Option<u64>,
    ) {
        let device = self.device;
        kernel.note_launch();
        self.add_to_signature((function.as_raw::<u8>() as usize, geometry.blocks[0] as usize));
        (self.state, self.launches) = (StreamState::Busy, self.launches + 1);
        self.has_output |= kernel.calls().printf;
        if kernel.calls().rpc && self.rpc_server.is_none() {
            self.rpc_server = device.services().rpc_server.inspect(|server| server.begin_kernels());
        }
        self.watched_since = self.watched_since.or_else(|| device.fault_clock());
        self.progress.set_running(serial);
    }
}
