//! A stream that the program uses for work of its own, such as cuBLAS's.

use core::time::Duration;

use super::Accelerator;
use crate::Result;
use crate::device::OwnedStream;
use crate::driver::Stream;
use crate::driver::cuda::Gpu;
use crate::queue::Lease;

/// The object behind an `omp_interop_t`.
///
/// Its stream is reused and never destroyed, as a cuBLAS handle may still hold it.
pub struct Interop<'a> {
    accelerator: &'a Accelerator,
    gpu: &'static Gpu,
    stream: Lease<'a, OwnedStream<'static>>,
}

impl<'a> Interop<'a> {
    /// Lends out a stream, or gives `None` if the device is not a GPU. A thread that has no
    /// current context gets the GPU's.
    pub fn open(accelerator: &'a Accelerator) -> Result<Option<Self>> {
        let device = accelerator.device();
        let Some(gpu) = device.gpu() else { return Ok(None) };
        device.share_memory();
        accelerator.environment().settle()?;
        let streams = &accelerator.interop_streams;
        let make = || streams.add(|| OwnedStream::open(device.factory()));
        let stream = gpu.current(|| streams.take().map_or_else(make, Ok))?;
        Ok(Some(Self { accelerator, gpu, stream }))
    }

    /// The device's number.
    pub fn device_number(&self) -> usize {
        self.accelerator.device().number()
    }

    /// The GPU, with its context.
    pub fn gpu(&self) -> &'static Gpu {
        self.gpu
    }

    /// The stream.
    pub fn stream(&self) -> Stream {
        self.stream.handle()
    }

    /// Waits for what the program has queued, which later constructs can then rely on.
    pub fn wait(&self) -> Result<()> {
        let device = self.accelerator.device();
        self.stream.wait()?;
        // Nothing says when the program's kernels were launched, or whether they print.
        device.check_for_fault(&self.stream, Duration::ZERO)?;
        device.backend().flush_output(self.stream())
    }
}
