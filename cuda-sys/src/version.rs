//! The driver's version, and the sign that it is too old.

use core::fmt::{self, Display, Formatter};

use crate::CUresult;

/// What `cuDriverGetVersion` gives: the newest CUDA that the driver supports. 11040 displays as `11.4`.
#[derive(Clone, Copy, Debug)]
pub struct Version(pub u32);

impl Display for Version {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0 / 1000, self.0 % 1000 / 10)
    }
}

impl CUresult {
    /// Whether this is how a driver may refuse an image from a newer toolkit.
    pub fn may_mean_newer_image(self) -> bool {
        matches!(
            self,
            Self::CUDA_ERROR_INVALID_IMAGE
                | Self::CUDA_ERROR_NO_BINARY_FOR_GPU
                | Self::CUDA_ERROR_UNSUPPORTED_PTX_VERSION
        )
    }
}
