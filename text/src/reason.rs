//! The driver's own words for a status.

use core::fmt::{self, Display, Formatter};

use oxload_core::driver::cuda::Cuda;
use oxload_cuda_sys::CUresult;

use crate::Escaped;

/// Shows the driver's reason for a status. The driver is asked only then.
#[derive(Clone, Copy, Debug)]
pub struct Reason<'a>(pub &'a Cuda, pub CUresult);

impl Display for Reason<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self(cuda, status @ CUresult(code)) = *self;
        match cuda.describe(status) {
            Ok(Some(reason)) => write!(f, "CUDA error: {}", Escaped(reason.to_bytes())),
            Ok(None) => write!(f, "Unrecognized CUDA error code: {code}"),
            Err(CUresult(failure)) => {
                write!(f, "Unresolved CUDA error code: {code} (the look-up gave status {failure})")
            }
        }
    }
}
