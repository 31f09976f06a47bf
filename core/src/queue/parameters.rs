//! Compares a kernel's parameters with the arguments that the host passes.

use super::Queue;
use crate::base::journal::Outcome;
use crate::kernel::Kernel;
use crate::{Error, Result};

impl Queue<'_> {
    /// Fails if `kernel` would read an argument that is not `passed`. Surplus arguments are only a
    /// warning, as they do no harm if they come last.
    #[cold]
    pub(super) fn check_parameters(&self, kernel: &Kernel, passed: usize) -> Result<()> {
        let Some(gpu) = self.device.gpu() else { return Ok(()) };
        let (function, _) = kernel.resolve(self.device.backend())?;
        let Some(taken) = kernel.parameter_count(gpu, function)? else { return Ok(()) };
        let error = Error::Parameters { kernel: kernel.name().into(), taken, passed };
        if taken < passed {
            self.device.record(error, Outcome::Recovered, self.label.site);
        }
        if taken > passed { Err(error) } else { Ok(()) }
    }
}
