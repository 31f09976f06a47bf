//! Asks the driver for a core dump when a kernel faults, unless that could harm the program.

use std::ffi::{CString, c_void};
use std::fmt::{self, Display, Formatter};
use std::fs::{self, File};
use std::os::fd::{AsRawFd, FromRawFd};
use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Duration;

use oxload_core::backend::cuda::Cuda;
use oxload_core::device::ArmedDump;
use oxload_cuda_sys::{
    CUCoredumpGenerationFlags as Flags, CUcoredumpSettings as Setting, CUdevice_attribute, CUresult,
};
use oxload_text::Escaped;

use super::{Site, company, crash};
use crate::services::SERVICES;
use crate::settings;

const VARIABLE: &str = "OXLOAD_FAULT_LOCATION";

/// On an H200, a kernel that makes an illegal access stalls for 4.8 ms or more.
const SHORTEST_STALL: Duration = Duration::from_millis(2);
/// That is not known of older GPUs, so there every kernel would have to be checked.
const FIRST_SM_THAT_STALLS: u16 = 90;

/// Why the faulting line is unknown. It displays as advice.
#[derive(Clone, Debug)]
pub enum NoSite {
    /// The user said no.
    TurnedOff,
    /// This variable says that somebody else handles faults.
    Variable(String),
    /// A debugger is attached.
    Debugger,
    /// This file may launch kernels, whose faults an armed driver would report late.
    OtherUser(PathBuf),
    /// The GPU is shared through MPS, or would need a check after every kernel.
    Costly,
    /// A context existed already, and cannot be armed any more.
    ActiveContext,
    /// The driver refused, or wrote nothing that can be read.
    NoDump,
    /// The driver crashed instead of writing it.
    DumperCrashed,
}

impl Display for NoSite {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let force = format_args!("run with {VARIABLE}=1 to see the faulting line");
        match self {
            Self::TurnedOff | Self::Costly => force.fmt(f),
            Self::OtherUser(file) => {
                let name = Escaped(file.file_name().unwrap_or_default().as_encoded_bytes());
                write!(f, "{force}; it is off because {name} may launch kernels too")
            }
            Self::Variable(name) => write!(f, "unset {} to see the faulting line", Escaped(name.as_bytes())),
            Self::Debugger => f.write_str("run without a debugger, or under cuda-gdb, to see the faulting line"),
            Self::ActiveContext => f.write_str("call omp_get_num_devices() before any other use of the GPU to see the faulting line"),
            Self::DumperCrashed => write!(f, "run again to see the faulting line, or with {VARIABLE}=0 to do without"),
            Self::NoDump => f.write_str("the driver wrote no core dump, so the faulting line is unknown"),
        }
    }
}

/// Whether the user insists, or else why not to arm.
static PERMISSION: OnceLock<Result<bool, NoSite>> = OnceLock::new();
/// The file has no name, so it is private and goes with the process however that ends.
static DUMP: OnceLock<Result<File, NoSite>> = OnceLock::new();

/// Looks at the process. This must come before the driver's library is opened.
pub fn consider() -> Result<bool, NoSite> {
    let decide = || match (settings::switch(VARIABLE), company::fault_variable()) {
        (Some(false), _) => Err(NoSite::TurnedOff),
        (_, Some(name)) => Err(NoSite::Variable(name)),
        _ if company::is_debugged() => Err(NoSite::Debugger),
        (Some(true), _) => Ok(true),
        (None, _) => {
            company::other_cuda_user().map_or(Ok(false), |file| Err(NoSite::OtherUser(file)))
        }
    };
    PERMISSION.get_or_init(decide).clone()
}

/// Arms a driver that has started, before any GPU is opened.
pub fn arm(cuda: &Cuda) {
    DUMP.get_or_init(|| {
        let is_forced = consider()?;
        let gpus: Vec<_> = (0..cuda.device_count().unwrap_or(0))
            .map(|ordinal| Gpu::inspect(cuda, ordinal))
            .collect();
        let gpus: Vec<_> = gpus.into_iter().collect::<Option<_>>().ok_or(NoSite::NoDump)?;
        if gpus.iter().any(|gpu| gpu.is_active) {
            return Err(NoSite::ActiveContext);
        }
        let shortest_stall = match gpus.iter().all(|gpu| gpu.stalls) {
            true => SHORTEST_STALL,
            false if is_forced => Duration::ZERO,
            false => return Err(NoSite::Costly),
        };
        let file = request_dump(cuda).ok_or(NoSite::NoDump)?;
        SERVICES.armed_dump.call_once(|| ArmedDump { file: file.as_raw_fd(), shortest_stall });
        crash::watch_dumper();
        Ok(file)
    });
}

/// Where the fault happened that the driver has reported.
pub fn site() -> Result<Site, NoSite> {
    let file = DUMP.get().ok_or(NoSite::NoDump)?.as_ref().map_err(Clone::clone)?;
    fs::read(path_of(file)).ok().and_then(|dump| Site::read(&dump)).ok_or(NoSite::NoDump)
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
        let (mut flags, mut active, mut uses_mps) = (0, 0, 0);
        // SAFETY: the results are writable. A driver that cannot answer cannot be armed either.
        let statuses = unsafe {
            [
                (driver.cuDevicePrimaryCtxGetState)(device, &raw mut flags, &raw mut active),
                (driver.cuDeviceGetAttribute)(
                    &raw mut uses_mps,
                    CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MPS_ENABLED,
                    device,
                ),
            ]
        };
        let gpu =
            Self { is_active: active != 0, stalls: sm >= FIRST_SM_THAT_STALLS && uses_mps == 0 };
        (statuses == [CUresult::CUDA_SUCCESS; 2]).then_some(gpu)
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
    // Enabling comes last, so that a driver that refuses the rest stays unarmed.
    let settings: [(_, &[u8]); 3] = [
        (Setting::CU_COREDUMP_GENERATION_FLAGS, &flags.to_ne_bytes()),
        (Setting::CU_COREDUMP_FILE, path.as_bytes_with_nul()),
        (Setting::CU_COREDUMP_ENABLE_ON_EXCEPTION, &[1]),
    ];
    let is_armed = settings.into_iter().all(|(setting, value)| {
        let mut size = value.len();
        // SAFETY: the value has the type that the setting calls for, and is only read.
        unsafe {
            set_attribute(setting, value.as_ptr() as *mut c_void, &raw mut size)
                == CUresult::CUDA_SUCCESS
        }
    });
    is_armed.then_some(file)
}
