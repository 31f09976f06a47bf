//! What to change when the driver is missing or unusable, or the compiler is too new.

use core::fmt::{self, Display, Formatter};

use oxload_core::Error;
use oxload_core::image::Abi;
use oxload_cuda_sys::{CUresult, OpenError};

/// The remedy for `error`, if one holds whatever the program and its environment are.
pub fn remedy(error: Error) -> Option<&'static str> {
    Some(match error {
        Error::NoDriver(OpenError::MissingLibrary) => {
            "install the NVIDIA driver; a container also needs `docker run --gpus` or `apptainer --nv`"
        }
        Error::NoDriver(OpenError::MissingSymbol(name)) => match name.to_bytes() {
            b"cuFuncGetParamInfo" => {
                "launching with <<<...>>> needs a driver for CUDA 12.4 or later"
            }
            b"cuCoredumpSetAttributeGlobal" => {
                "the faulting line needs driver 530 (CUDA 12.1) or later"
            }
            b"cuGraphAddKernelNode_v2" => {
                "launches take longer without the graphs of driver 525 (CUDA 12.0) or later"
            }
            _ => "install a driver for CUDA 11.0 or later",
        },
        Error::Driver(_, CUresult::CUDA_ERROR_STUB_LIBRARY) => {
            "this libcuda.so.1 is the toolkit's stub: take its folder off LD_LIBRARY_PATH"
        }
        Error::Driver(_, CUresult::CUDA_ERROR_SYSTEM_DRIVER_MISMATCH) => {
            "libcuda.so.1 and the kernel module are of different versions: reboot after a driver update"
        }
        _ => return None,
    })
}

/// Shows what to do about a program from a compiler that is newer than any that is served.
#[derive(Clone, Copy, Debug)]
pub struct NewerCompiler;

impl Display for NewerCompiler {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "update oxload, or build with LLVM {} or older", Abi::NEWEST_RELEASE)
    }
}
