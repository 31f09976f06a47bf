//! Launches a kernel, with the caller's geometry or with one that OpenMP's clauses give.

#![allow(unsafe_code, reason = "it launches kernels")]

use core::ffi::c_void;
use core::slice;

use super::{Fallback, Queue};
use crate::base::journal::{Argument, Outcome};
use crate::device::Device;
use crate::device::activity::{Activity, Work};
use crate::driver::{Geometry, Launch};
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
        let is_first = kernel.is_unresolved();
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
        self.argument_addresses.clear();
        for argument in self.arguments.iter() {
            self.argument_addresses.push(&raw const argument.value as usize)?;
        }
        device.notify(|| Activity::Launch {
            kernel,
            mode: info.mode,
            geometry,
            teams: call.request.teams[0],
            trip_count: call.request.trip_count,
        });
        let (addresses, count) = (self.argument_addresses.as_ptr(), self.argument_addresses.len());
        let serial = device.services().journal.launched(
            kernel.name().into(),
            device.number(),
            &self.arguments[visible],
        );
        let array = [(&raw const addresses).cast()];
        // SAFETY: `addresses` holds `count` pointers into `self.arguments`, and `launch` modifies
        // neither list. The kernel is this device's, and is sound with these arguments.
        unsafe {
            let each = slice::from_raw_parts(addresses.cast(), count);
            let arguments = if abi.host_kernel_takes_array && !is_gpu { &array } else { each };
            self.launch(kernel, &geometry, arguments, Some(serial))
        }
    }

    /// Queues `kernel` with exactly this grid and block size. `serial` is that of the launch's
    /// entry in the journal, if a fault report is to name it.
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
        let device = self.device;
        let function = kernel.prepare(device.backend(), geometry)?;
        // SAFETY: `arguments` match the kernel's parameters, and it is sound with them.
        let launch = unsafe { Launch::new(function, geometry, arguments) };
        // This sends the staged uploads, and marks the stream as busy.
        self.stream()?;
        self.has_output |= kernel.calls().printf;
        if kernel.calls().rpc && self.rpc_server.is_none() {
            self.rpc_server = device.services().rpc_server.inspect(|server| server.begin_kernels());
        }
        self.watched_since = self.watched_since.or_else(|| device.fault_clock());
        let earlier = self.progress.running();
        self.progress.set_running(serial);
        let launched = self.progress.submit(device, Work::Kernel, |stream| {
            if self.graph.is_none() {
                self.graph = device.launch_by_graph(stream, kernel, &launch);
                if self.graph.is_some() {
                    return Ok(());
                }
            }
            device.retry_after_trim(|| device.backend().launch(stream, &launch))
        });
        launched.inspect_err(|_| self.progress.set_running(earlier))
    }
}
