//! `<<<...>>>` launches, whose arguments come packed in one struct.

#![allow(unsafe_code, reason = "it launches kernels")]

use core::ffi::c_void;

use super::Accelerator;
use crate::base::storage::List;
use crate::device::activity::Activity;
use crate::driver::{Geometry, Stream};
use crate::image::ExecMode;
use crate::kernel::Kernel;
use crate::mapping::{Construct, WORD};
use crate::region::Pace;
use crate::{Result, Text};

impl Accelerator {
    /// Runs `kernel` when the stream `after` is idle, and waits for it.
    ///
    /// # Safety
    ///
    /// The kernel and the stream must be of this device. The `bytes` at `values` must be a struct
    /// of the kernel's parameters, with which it is sound to run.
    pub unsafe fn launch_packed(
        &self,
        kernel: &Kernel,
        geometry: &Geometry,
        after: Option<Stream>,
        values: *const c_void,
        bytes: usize,
    ) -> Result<()> {
        let (device, backend) = (self.device(), self.device().backend());
        let mut addresses = List::new(device.services().heap, 0)?;
        let mut add = |offset| addresses.push(values.wrapping_byte_add(offset)).map(drop);
        // `cuLaunchKernel` refuses the struct as a whole if it ends in padding.
        if let Some(gpu) = device.gpu() {
            let (function, _) = kernel.resolve(backend)?;
            let mut places = (0..).map_while(|index| gpu.parameter(function, index).transpose());
            places.try_for_each(|place| add(place?.start))?;
        } else {
            (0..bytes).step_by(WORD).try_for_each(add)?;
        }
        let mut region = self.environment().begin(Construct::Target, Text::NONE)?;
        let (queue, _) = region.begin_launch(kernel, Pace::Blocking)?;
        let (mode, teams) = (ExecMode::Bare, geometry.blocks[0]);
        device.notify(|| Activity::Launch { kernel, mode, geometry: *geometry, teams });
        after.map_or(Ok(()), |stream| backend.flush_output(stream))?;
        // SAFETY: there is an address in `values` for each parameter.
        unsafe { queue.launch(kernel, geometry, &addresses) }?;
        region.end_launch()?;
        region.finish()
    }
}
