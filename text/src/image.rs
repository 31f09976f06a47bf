//! Words for an image that was refused.

use core::fmt::{self, Display, Formatter};

use oxload_core::image::ImageError;

/// The name of the host's processor, as a literal.
#[cfg(target_arch = "aarch64")]
macro_rules! host {
    () => {
        "aarch64"
    };
}
#[cfg(target_arch = "x86_64")]
macro_rules! host {
    () => {
        "x86-64"
    };
}
pub(crate) use host;

/// The cause of an [`ImageError`], without the number that it may carry.
fn image_error_text(error: ImageError) -> &'static str {
    match error {
        ImageError::UnknownFormat => {
            concat!("it is not a cubin, PTX, a fatbin or an ", host!(), " ELF file")
        }
        ImageError::BrokenContainer => "its offload container is cut short or damaged",
        ImageError::ContainerVersion(_) => "its offload container has an unsupported version",
        ImageError::TruncatedFatbin => "the fatbin is shorter than its header says",
        ImageError::NotElf => "it is not an ELF file",
        ImageError::ElfEncoding => "the ELF file is not 64-bit and little-endian",
        ImageError::TruncatedElf => "the ELF file is shorter than its headers say",
        ImageError::BrokenSectionTable => "its section table is damaged",
        ImageError::BrokenSymbolTable => "its symbol table is damaged",
        ImageError::OverlappingNames => "its symbols' names add up to far more than the file holds",
        ImageError::MisplacedSymbol => "a symbol is undefined or lies outside its section",
        ImageError::ForeignMachine(_) => {
            concat!("it is built for neither an NVIDIA GPU nor ", host!())
        }
        ImageError::CubinAbi(_) => "the cubin has an unsupported ABI version",
        ImageError::BrokenEntryTable => "its table of offload entries is in no known format",
        ImageError::EnvironmentSize(_) => "the kernel environment has the wrong size",
        ImageError::ExecModeSize(_) => "the exec mode has the wrong size",
        ImageError::ExecModeValue(_) => "the exec mode has an invalid value",
    }
}

/// Shows the cause of an [`ImageError`] with the number that it carries.
///
/// ```
/// use oxload_core::image::ImageError;
/// use oxload_text::ImageProblem;
///
/// assert_eq!(
///     ImageProblem(ImageError::ExecModeSize(4)).to_string(),
///     "the exec mode has the wrong size (4 bytes, expected 1)",
/// );
/// ```
#[derive(Clone, Copy, Debug)]
pub struct ImageProblem(pub ImageError);

impl Display for ImageProblem {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(image_error_text(self.0))?;
        match self.0 {
            ImageError::ContainerVersion(version) => write!(f, " ({version}, expected 1 or 2)"),
            ImageError::ForeignMachine(224) => f.write_str(" (ELF machine 224, an AMD GPU)"),
            ImageError::ForeignMachine(machine) => write!(f, " (ELF machine {machine})"),
            ImageError::CubinAbi(version) => write!(f, " ({version}, expected 7 or 8)"),
            ImageError::EnvironmentSize(size) => write!(f, " ({size} bytes, expected 40 or 48)"),
            ImageError::ExecModeSize(size) => write!(f, " ({size} bytes, expected 1)"),
            ImageError::ExecModeValue(value) => write!(f, " ({value})"),
            _ => Ok(()),
        }
    }
}

impl core::error::Error for ImageProblem {}
