//! NVIDIA GPUs, through the CUDA driver API.

mod backend;
mod gpu;
mod launch;

use core::ffi::CStr;
use core::ptr;

pub use gpu::Gpu;
use oxload_cuda_sys::{CUdevice, CUdevice_attribute as Attribute, CUresult, Driver};

use super::Properties;
use crate::{Error, Result, Step};

/// Calls the driver's function `$name`, and tags a failure with `$step`. Needs an `unsafe` block.
/// A `?` after the name marks a function that only newer drivers have.
macro_rules! call {
    ($cuda:expr, $step:expr, $name:ident($($argument:expr),* $(,)?)) => {
        $crate::driver::cuda::check($step, ($cuda.driver().$name)($($argument),*))
    };
    ($cuda:expr, $step:expr, $name:ident?($($argument:expr),* $(,)?)) => {{
        let unsupported = oxload_cuda_sys::CUresult::CUDA_ERROR_NOT_SUPPORTED;
        let status = $cuda.driver().$name.map_or(unsupported, |function| function($($argument),*));
        $crate::driver::cuda::check($step, status)
    }};
}
use call;

/// As [`call`], with the context of `$gpu` current.
macro_rules! on {
    ($gpu:ident, $step:ident, $($call:tt)*) => {
        $gpu.current(|| $crate::driver::cuda::call!($gpu.cuda, $crate::Step::$step, $($call)*))
    };
}
use on;

#[inline]
fn check(step: Step, status: CUresult) -> Result<()> {
    if status == CUresult::CUDA_SUCCESS { Ok(()) } else { Err(Error::Driver(step, status)) }
}

/// The CUDA driver.
#[derive(Clone, Debug)]
pub struct Cuda(Driver);

impl Cuda {
    /// Loads `libcuda`. It does not call `cuInit`, so the process may still fork.
    pub fn open() -> Result<Self> {
        Driver::open().map(Self).map_err(Error::NoDriver)
    }

    /// The driver's own functions.
    pub fn driver(&self) -> &Driver {
        &self.0
    }

    /// Calls `cuInit`, which reads `CUDA_VISIBLE_DEVICES`. Calling it again is harmless.
    pub fn start(&self) -> Result<()> {
        // SAFETY: the flags must be zero, and are.
        unsafe { call!(self, Step::Start, cuInit(0)) }
    }

    /// How many GPUs a started driver offers.
    pub fn device_count(&self) -> Result<usize> {
        let mut count = 0;
        // SAFETY: the result is writable.
        unsafe { call!(self, Step::QueryDevice, cuDeviceGetCount(&mut count)) }?;
        Ok(count as usize)
    }

    /// The newest CUDA that the driver supports, as 1000 times the major plus 10 times the minor.
    pub fn version(&self) -> Result<u32> {
        let mut version = 0;
        // SAFETY: the result is writable.
        unsafe { call!(self, Step::QueryDevice, cuDriverGetVersion(&mut version)) }?;
        Ok(version as u32)
    }

    /// A GPU's product name, which ends at the first NUL.
    pub fn name(&self, ordinal: usize) -> Result<[u8; 256]> {
        let (mut name, device) = ([0; 256], self.device(ordinal)?);
        let (buffer, room) = (name.as_mut_ptr().cast(), name.len() as i32 - 1);
        // SAFETY: the buffer has more than `room` writable bytes.
        unsafe { call!(self, Step::QueryDevice, cuDeviceGetName(buffer, room, device)) }?;
        Ok(name)
    }

    /// Describes a GPU without opening a context on it.
    pub fn properties(&self, ordinal: usize) -> Result<Properties> {
        self.properties_of(self.device(ordinal)?)
    }

    fn properties_of(&self, device: CUdevice) -> Result<Properties> {
        let ask = |attribute| self.attribute(device, attribute);
        let mut memory = 0;
        // SAFETY: the result is writable.
        unsafe { call!(self, Step::QueryDevice, cuDeviceTotalMem_v2(&mut memory, device)) }?;
        let major = ask(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        let minor = ask(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        Ok(Properties {
            sm: Some((10 * major + minor) as u16),
            memory,
            reaches_host_memory: ask(Attribute::CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS)? != 0,
            needs_synchronization: ask(Attribute::CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS)?
                == 0,
            multiprocessors: ask(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
            threads_per_multiprocessor: ask(
                Attribute::CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR,
            )?,
            max_blocks: ask(Attribute::CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X)?,
            max_threads: ask(Attribute::CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X)?,
            max_shared_bytes: ask(
                Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN,
            )?,
            warp_size: ask(Attribute::CU_DEVICE_ATTRIBUTE_WARP_SIZE)?,
        })
    }

    /// Whether a GPU uses the host's own page tables, as over NVLink-C2C. With HMM it has its own.
    pub(crate) fn shares_page_tables(&self, device: CUdevice) -> Result<bool> {
        let attribute = Attribute::CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES;
        Ok(self.attribute(device, attribute)? != 0)
    }

    /// One of a GPU's attributes.
    pub fn attribute(&self, device: CUdevice, attribute: Attribute) -> Result<u32> {
        let mut value = 0;
        // SAFETY: the result is writable.
        unsafe {
            call!(self, Step::QueryDevice, cuDeviceGetAttribute(&mut value, attribute, device))
        }?;
        Ok(value as u32)
    }

    /// A GPU's UUID. Drivers before CUDA 11.4 give a MIG instance that of its whole GPU.
    pub fn uuid(&self, ordinal: usize) -> Result<[u8; 16]> {
        let (mut uuid, device) = ([0; 16], self.device(ordinal)?);
        let ask = self.0.cuDeviceGetUuid_v2.unwrap_or(self.0.cuDeviceGetUuid);
        // SAFETY: the result is writable, and is laid out as a `CUuuid`.
        check(Step::QueryDevice, unsafe { ask((&raw mut uuid).cast(), device) })?;
        Ok(uuid)
    }

    /// `cuGetErrorString`: `None` for an unknown `status`, and an error if that call itself fails.
    pub fn describe(&self, status: CUresult) -> Result<Option<&'static CStr>, CUresult> {
        let mut text = ptr::null();
        // SAFETY: the result is writable.
        match unsafe { (self.0.cuGetErrorString)(status, &mut text) } {
            CUresult::CUDA_SUCCESS => {
                // SAFETY: the text is a constant of the driver's library, which is never closed.
                Ok((!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }))
            }
            CUresult::CUDA_ERROR_INVALID_VALUE => Ok(None),
            failure => Err(failure),
        }
    }

    /// The driver's handle of a GPU.
    pub fn device(&self, ordinal: usize) -> Result<CUdevice> {
        let (mut device, ordinal) = (0, ordinal.try_into().unwrap_or(-1));
        // SAFETY: the result is writable.
        unsafe { call!(self, Step::QueryDevice, cuDeviceGet(&mut device, ordinal)) }?;
        Ok(device)
    }
}
