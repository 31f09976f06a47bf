//! What clang records about each OpenMP kernel, in a variable beside it.

use super::bytes::{self, Fields};
use super::{Abi, Elf, ImageError, LaunchEnvironment, Symbol};

/// Enough zeros for a `<kernel>_kernel_environment` of any size that is known.
const ZEROS: &[u8] = &[0; 64];

/// How a kernel uses the threads of a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExecMode {
    /// Without OpenMP's device runtime, as a CUDA kernel does.
    Bare,
    /// One thread, in a warp of its own, runs the region and wakes the others for parallel parts.
    Generic,
    /// Every thread runs the region.
    Spmd,
    /// Written as [`Generic`](Self::Generic), and turned into SPMD by the optimiser.
    GenericSpmd,
    /// SPMD with one iteration per thread, so the grid must cover the whole loop.
    SpmdNoLoop,
}

impl TryFrom<u8> for ExecMode {
    type Error = ImageError;

    /// Decodes the numbers of clang 14 and later.
    fn try_from(value: u8) -> Result<Self, ImageError> {
        match value {
            0 => Ok(Self::Bare),
            1 => Ok(Self::Generic),
            2 => Ok(Self::Spmd),
            3 => Ok(Self::GenericSpmd),
            6 => Ok(Self::SpmdNoLoop),
            _ => Err(ImageError::ExecModeValue(value)),
        }
    }
}

/// What a launch must know about a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KernelInfo {
    /// How it uses its threads.
    pub mode: ExecMode,
    /// The fewest threads per block that it asks for; 0 if it does not say.
    pub min_threads: u32,
    /// The most threads per block that it allows; 0 for no limit.
    pub max_threads: u32,
    /// The size of the buffer that its teams reduction needs, from LLVM 23 on for each team; 0 if
    /// it has none.
    pub reduction_bytes: u64,
}

impl KernelInfo {
    /// A kernel of which only the mode is known.
    pub const fn new(mode: ExecMode) -> Self {
        Self { mode, min_threads: 0, max_threads: 0, reduction_bytes: 0 }
    }

    /// Reads the contents of a `<kernel>_kernel_environment`.
    pub fn from_environment(bytes: &[u8]) -> Result<Self, ImageError> {
        let abi = Abi::ALL.iter().find(|abi| abi.kernel_environment_bytes == bytes.len());
        let (abi, fields) = abi
            .zip(bytes.first_chunk::<28>())
            .ok_or(ImageError::EnvironmentSize(saturate(bytes.len())))?;
        // The fields are signed, and a negative one is unset.
        let count = |field| u32::try_from(i32::from_le_bytes(field)).unwrap_or(0);
        let size = count(fields.field::<20, 4>());
        let length = match abi.launch_environment {
            LaunchEnvironment::CountersFirst => count(fields.field::<24, 4>()),
            LaunchEnvironment::BufferFirst => 1,
        };
        Ok(Self {
            mode: fields.u8::<2>().try_into()?,
            min_threads: count(fields.field::<4, 4>()),
            max_threads: count(fields.field::<8, 4>()),
            reduction_bytes: u64::from(size).saturating_mul(length.into()),
        })
    }

    /// Reads the contents of a `<kernel>_exec_mode`.
    pub fn from_exec_mode(bytes: &[u8]) -> Result<Self, ImageError> {
        match *bytes {
            [value] => value.try_into().map(Self::new),
            _ => Err(ImageError::ExecModeSize(saturate(bytes.len()))),
        }
    }
}

/// The kind of variable that describes a kernel. If a kernel has both, the greater one counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Description {
    /// `<kernel>_exec_mode`.
    ExecMode,
    /// `<kernel>_kernel_environment`, from clang 18 on.
    Environment,
}

/// The name of the kernel that a symbol of this name would describe, and how.
pub fn described_kernel(symbol_name: &[u8]) -> Option<(&[u8], Description)> {
    let strip = |suffix: &[u8], kind| Some((symbol_name.strip_suffix(suffix)?, kind));
    strip(b"_kernel_environment", Description::Environment)
        .or_else(|| strip(b"_exec_mode", Description::ExecMode))
}

impl Elf<'_> {
    /// Reads a symbol of this file that [`described_kernel`] recognised.
    pub fn kernel_info(
        &self,
        symbol: &Symbol<'_>,
        description: Description,
    ) -> Result<KernelInfo, ImageError> {
        let bytes = self.contents(symbol)?.or_else(|| bytes::slice(ZEROS, 0, symbol.size()));
        let size = saturate(symbol.size());
        match description {
            Description::Environment => {
                KernelInfo::from_environment(bytes.ok_or(ImageError::EnvironmentSize(size))?)
            }
            Description::ExecMode => {
                KernelInfo::from_exec_mode(bytes.ok_or(ImageError::ExecModeSize(size))?)
            }
        }
    }
}

fn saturate(size: impl TryInto<u32>) -> u32 {
    size.try_into().unwrap_or(u32::MAX)
}
