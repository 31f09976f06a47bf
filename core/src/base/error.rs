//! What can go wrong, as plain values.

use oxload_cuda_sys::{CUresult, OpenError};

use super::{Misuse, Requirements, Text};
use crate::image::{Arch, ImageError};

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = core::result::Result<T, E>;

/// A failure. It holds no message: `oxload-text` formats it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
// With a narrower tag, each `?` copies the payload with misaligned moves.
#[repr(u64)]
pub enum Error {
    /// The CUDA driver could not be opened.
    NoDriver(OpenError),
    /// The driver started, but offers no GPU.
    NoGpu,
    /// A driver call failed. A kernel's fault surfaces in whichever call comes next.
    Driver(Step, CUresult),
    /// The driver wrote a core dump for a kernel's fault, but returns no error on this device.
    Faulted,
    /// The host device could not load an image. Holds `errno`, or 0 if `dlerror` has the reason.
    HostLoader(i32),
    /// The front end's heap has no memory for a table.
    HeapExhausted,
    /// A table of fixed capacity is full.
    TableFull,
    /// Out of device memory: this many bytes cannot be allocated.
    OutOfMemory(usize),
    /// An image cannot be read.
    Image(ImageError),
    /// No image fits the GPU.
    NoFittingImage {
        /// Ten times the GPU's compute capability.
        gpu: u16,
        /// What one of the cubins was built for, if there are any.
        built_for: Option<Arch>,
    },
    /// The program holds no image for this kind of device.
    NoImage,
    /// The only device code is LLVM bitcode, which cannot be compiled here.
    NeedsJit,
    /// No libLLVM can be loaded for bitcode from this release, if it names one.
    NoLibLlvm(Option<u16>),
    /// Bitcode could not be compiled, for this reason.
    Jit(Text),
    /// The image calls a GPU libc whose protocol is unknown.
    UnknownRpcClient,
    /// A kernel called the host with this opcode, which is unknown.
    UnknownRpcOpcode(u32),
    /// No thread could be started to serve the GPU libc.
    NoThread,
    /// The GPU with this ordinal is in the prohibited compute mode.
    Prohibited(usize),
    /// The image lacks this kernel.
    MissingKernel(Text),
    /// The image lacks this global.
    MissingGlobal(Text),
    /// A global has different sizes on the host and on the device.
    GlobalSize {
        /// Its name.
        name: Text,
        /// Its size in the program.
        host: usize,
        /// Its size in the image.
        device: usize,
    },
    /// Two images define a global that is a single variable on the host. Constructs map only the
    /// first image's copy.
    SharedGlobal {
        /// Its name.
        name: Text,
        /// The paths of their files.
        files: [Text; 2],
    },
    /// The variable that describes this kernel cannot be read.
    KernelDescription(Text, ImageError),
    /// This kernel has no `<kernel>_exec_mode`, so it runs in generic mode.
    MissingExecMode(Text),
    /// The image's device environment has this size, which no known compiler gives it.
    DeviceEnvironmentSize(usize),
    /// A kernel has more or fewer parameters than the host passes arguments.
    Parameters {
        /// Its name.
        kernel: Text,
        /// How many parameters it has.
        taken: usize,
        /// How many arguments the host passes.
        passed: usize,
    },
    /// No registered library has a region with this address.
    UnknownRegion(usize),
    /// The program passed kernel arguments of this version, which is unknown.
    ArgumentsVersion(u32),
    /// A device was asked for that does not exist.
    NoSuchDevice {
        /// The number that was asked for.
        number: i64,
        /// How many devices there are.
        count: usize,
    },
    /// The `requires` clauses of two translation units differ in these.
    InconsistentRequirements(Requirements),
    /// A range has a negative size, or wraps around the address space.
    BadRange(Variable),
    /// A range of host memory cannot be copied to or from.
    Inaccessible {
        /// The range.
        item: Variable,
        /// An address in it that cannot be used.
        address: usize,
        /// Why not.
        obstruction: Obstruction,
    },
    /// A range lies partly inside a mapping.
    Overlap {
        /// What was to be mapped.
        item: Variable,
        /// The mapping in its way.
        mapped: Variable,
        /// The construct that made that mapping.
        mapped_at: Text,
        /// Whether the range has the `present` modifier.
        must_be_present: bool,
    },
    /// A range with the `present` modifier is not mapped.
    NotPresent {
        /// The range.
        item: Variable,
        /// Whether the construct was an `update`.
        motion: bool,
    },
    /// The address of this strided section cannot be derived from the compiler's dimension records.
    UnreadableSection(Variable),
    /// This address was given to be freed, but no live allocation starts there.
    NotAllocated(usize),
    /// This host address cannot be disassociated: it was never associated.
    NotAssociated(usize),
    /// This host address cannot be disassociated while its mapping has an `ompx_hold` reference.
    Held(usize),
    /// This host address was given to be unlocked, but no locked range holds it.
    NotLocked(usize),
    /// The program requires unified shared memory, and the GPU cannot reach pageable memory.
    NoUnifiedMemory,
    /// A kernel cannot have this many bytes of dynamic shared memory.
    SharedMemory(usize),
    /// This process was forked from one that was using a device already.
    Forked,
    /// Work that this thread depended on failed on another thread, which has the cause.
    FailedElsewhere,
    /// An embedder asked for something that cannot be done.
    Misuse(Misuse),
}

impl Error {
    /// Whether a kernel faulted. The device is then lost, and the step that failed is not to blame.
    pub fn is_fault(self) -> bool {
        const FAULTS: [CUresult; 7] = [
            CUresult::CUDA_ERROR_ILLEGAL_ADDRESS,
            CUresult::CUDA_ERROR_LAUNCH_TIMEOUT,
            CUresult::CUDA_ERROR_ASSERT,
            CUresult::CUDA_ERROR_HARDWARE_STACK_ERROR,
            CUresult::CUDA_ERROR_MISALIGNED_ADDRESS,
            CUresult::CUDA_ERROR_INVALID_ADDRESS_SPACE,
            CUresult::CUDA_ERROR_INVALID_PC,
        ];
        self == Self::Faulted
            || self.is_trap()
            || matches!(self, Self::Driver(_, status) if FAULTS.contains(&status))
    }

    /// Whether the fault is a trap instruction. Its status depends on the GPU's generation.
    pub fn is_trap(self) -> bool {
        matches!(
            self,
            Self::Driver(
                _,
                CUresult::CUDA_ERROR_LAUNCH_FAILED | CUresult::CUDA_ERROR_ILLEGAL_INSTRUCTION
            )
        )
    }
}

impl From<ImageError> for Error {
    fn from(error: ImageError) -> Self {
        Self::Image(error)
    }
}

/// What is wrong with an address in host memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstruction {
    /// It can be read, but not written.
    ReadOnly,
    /// It cannot be used at all.
    Unmapped,
}

/// A range of host memory that the program named.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Variable {
    /// Its first address.
    pub begin: usize,
    /// Its size.
    pub bytes: usize,
    /// Its name and source location, if the program was built with `-g`.
    pub name: Text,
}

/// What the driver was asked to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Initialise the driver.
    Start,
    /// Describe a device.
    QueryDevice,
    /// Open a device's context, or make it current.
    Context,
    /// Set the stack or heap size.
    SetLimit,
    /// Allocate memory.
    Allocate,
    /// Free memory.
    Free,
    /// Pin or unpin host memory.
    Pin,
    /// Make or destroy a stream or an event.
    Stream,
    /// Make one stream wait for another.
    Order,
    /// Wait for a stream.
    Wait,
    /// Copy to the device.
    Upload,
    /// Copy from the device.
    Download,
    /// Copy within device memory.
    Copy,
    /// Fill device memory.
    Fill,
    /// Say whether one device can reach another's memory.
    PeerQuery,
    /// Let one device reach another's memory.
    PeerSetup,
    /// Copy from one device to another.
    PeerCopy,
    /// Load an image.
    Load,
    /// Compile PTX.
    Assemble,
    /// Unload an image.
    Unload,
    /// Find a kernel or a global.
    FindSymbol,
    /// Query or set a kernel's limits.
    KernelLimits,
    /// Launch a kernel.
    Launch,
    /// Time work for a profile.
    Time,
}
