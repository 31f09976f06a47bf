//! Asks the driver for a core dump when a kernel faults, if the user wants the faulting line.
//!
//! That is never the default: an armed driver reports the faults of other libraries' kernels late.

use std::env;
use std::ffi::{CString, c_void};
use std::fmt::{self, Display, Formatter};
use std::fs::{self, File};
use std::os::fd::{AsFd, AsRawFd, FromRawFd};
use std::sync::OnceLock;
use std::time::Duration;

use oxload_core::Error;
use oxload_core::device::ArmedDump;
use oxload_core::driver::cuda::Cuda;
use oxload_cuda_sys::{
    CUCoredumpGenerationFlags as Flags, CUcoredumpSettings as Setting, CUdevice_attribute,
    CUresult, OpenError,
};
use oxload_text::{Escaped, remedy};

use super::FaultSite;
use crate::{registry, settings};

const VARIABLE: &str = "OXLOAD_FAULT_LOCATION";

/// On an H200, a kernel that makes an illegal access stalls for 4.8 ms or more.
const SHORTEST_STALL: Duration = Duration::from_millis(2);
/// That is not known of older GPUs, so there every kernel is checked.
const FIRST_SM_THAT_STALLS: u16 = 90;

/// Why the faulting line is unknown. It displays as advice.
#[derive(Clone, Debug)]
pub enum NoSite {
    /// The driver has no call that asks for a core dump.
    OldDriver,
    /// The user did not ask for it.
    NotAsked,
    /// This variable says that the driver or a tool handles faults.
    Variable(String),
    /// A context existed already, and cannot be armed any more.
    ActiveContext,
    /// The driver refused, or wrote nothing that can be read.
    NoDump,
    /// The driver crashed instead of writing it.
    DumperCrashed,
}

impl Display for NoSite {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::OldDriver => {
                let missing = Error::NoDriver(OpenError::MissingSymbol(c"cuCoredumpSetAttributeGlobal"));
                write!(f, "the driver wrote no core dump: {}", remedy(missing).unwrap_or_default())
            }
            Self::NotAsked => write!(f, "run with {VARIABLE}=1 to see the faulting line"),
            Self::Variable(name) => write!(f, "unset {} to see the faulting line", Escaped(name.as_bytes())),
            Self::ActiveContext => f.write_str("call omp_get_num_devices() before any other use of the GPU to see the faulting line"),
            Self::DumperCrashed => write!(f, "run again to see the faulting line, or unset {VARIABLE} to do without"),
            Self::NoDump => f.write_str("the driver wrote no core dump, so the faulting line is unknown"),
        }
    }
}

/// The dump's file, and [`ArmedDump::shortest_stall`]. The file is anonymous, so it is private and
/// disappears however the process ends.
static DUMP: OnceLock<Result<(File, Duration), NoSite>> = OnceLock::new();

/// A variable with which the user, or a tool that started the program, took charge of faults.
fn conflicting_variable() -> Option<String> {
    env::vars_os().filter_map(|(name, _)| name.into_string().ok()).find(|name| {
        name.starts_with("CUDA_") && name.contains("COREDUMP")
            || name.starts_with("NV_SANITIZER_")
            || matches!(&**name, "CUDA_DEVICE_WAITS_ON_EXCEPTION" | "CUDA_INJECTION64_PATH")
    })
}

/// Enables core dumps if the user asked for them, and returns what the core needs to watch for one.
/// Call it after `cuInit` and before any GPU is opened.
pub fn arm(cuda: &Cuda) -> Option<ArmedDump> {
    let dump = DUMP.get_or_init(|| {
        cuda.driver().cuCoredumpSetAttributeGlobal.ok_or(NoSite::OldDriver)?;
        if !settings::switch(VARIABLE).unwrap_or_else(registry::is_checking) {
            return Err(NoSite::NotAsked);
        }
        conflicting_variable().map_or(Ok(()), |name| Err(NoSite::Variable(name)))?;
        let gpus: Vec<_> = (0..cuda.device_count().unwrap_or(0))
            .map(|ordinal| Gpu::inspect(cuda, ordinal))
            .collect();
        let gpus: Vec<_> = gpus.into_iter().collect::<Option<_>>().ok_or(NoSite::NoDump)?;
        if gpus.iter().any(|gpu| gpu.is_active) {
            return Err(NoSite::ActiveContext);
        }
        let shortest_stall =
            if gpus.iter().all(|gpu| gpu.stalls) { SHORTEST_STALL } else { Duration::ZERO };
        Ok((request_dump(cuda).ok_or(NoSite::NoDump)?, shortest_stall))
    });
    let &(ref file, shortest_stall) = dump.as_ref().ok()?;
    Some(ArmedDump { file: file.as_fd(), shortest_stall })
}

/// Where the fault happened that the driver has reported.
pub fn site() -> Result<FaultSite, NoSite> {
    let (file, _) = DUMP.get().ok_or(NoSite::NoDump)?.as_ref().map_err(Clone::clone)?;
    fs::read(path_of(file)).ok().and_then(|dump| FaultSite::read(&dump)).ok_or(NoSite::NoDump)
}

fn path_of(file: &File) -> String {
    format!("/proc/self/fd/{}", file.as_raw_fd())
}

struct Gpu {
    is_active: bool,
    /// Whether a fault shows as a stall of at least [`SHORTEST_STALL`].
    stalls: bool,
}

impl Gpu {
    fn inspect(cuda: &Cuda, ordinal: usize) -> Option<Self> {
        let (driver, device, sm) =
            (cuda.driver(), cuda.device(ordinal).ok()?, cuda.properties(ordinal).ok()?.sm?);
        let (mut flags, mut active) = (0, 0);
        // SAFETY: the results are writable.
        let status =
            unsafe { (driver.cuDevicePrimaryCtxGetState)(device, &raw mut flags, &raw mut active) };
        // A driver before CUDA 12.3 cannot say whether MPS is on.
        let is_unshared =
            cuda.attribute(device, CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MPS_ENABLED) == Ok(0);
        let gpu =
            Self { is_active: active != 0, stalls: sm >= FIRST_SM_THAT_STALLS && is_unshared };
        (status == CUresult::CUDA_SUCCESS).then_some(gpu)
    }
}

fn request_dump(cuda: &Cuda) -> Option<File> {
    let set_attribute = cuda.driver().cuCoredumpSetAttributeGlobal?;
    // SAFETY: the name is a C string.
    let descriptor = unsafe { libc::memfd_create(c"oxload-fault".as_ptr(), libc::MFD_CLOEXEC) };
    // SAFETY: the descriptor is new. Its copy never takes the place of a closed standard stream.
    let file =
        (descriptor >= 0).then(|| unsafe { File::from_raw_fd(descriptor) })?.try_clone().ok()?;

    let flags = Flags::CU_COREDUMP_LIGHTWEIGHT_FLAGS.0 | Flags::CU_COREDUMP_SKIP_ABORT.0;
    let path = CString::new(path_of(&file)).ok()?;
    let set = |setting, value: &[u8]| {
        let mut size = value.len();
        // SAFETY: the value has the type that the setting calls for, and is only read.
        unsafe {
            set_attribute(setting, value.as_ptr() as *mut c_void, &raw mut size)
                == CUresult::CUDA_SUCCESS
        }
    };
    // Drivers up to CUDA 12.4 have two switches in place of the flags.
    let is_small_and_survivable = set(Setting::CU_COREDUMP_GENERATION_FLAGS, &flags.to_ne_bytes())
        || set(Setting::CU_COREDUMP_LIGHTWEIGHT, &[1])
            && set(Setting::CU_COREDUMP_TRIGGER_HOST, &[0]);
    // Enabling comes last, so that a driver that refuses the rest stays unarmed.
    let is_armed = is_small_and_survivable
        && set(Setting::CU_COREDUMP_FILE, path.as_bytes_with_nul())
        && set(Setting::CU_COREDUMP_ENABLE_ON_EXCEPTION, &[1]);
    is_armed.then_some(file)
}
