//! Words for the records of an embedded device.

use core::fmt::{self, Display, Formatter, Write};

use oxload_core::driver::cuda::Cuda;
use oxload_core::embed::{Capacities, Failure, Misuse, Subject};
use oxload_core::{Error, Text};

use crate::image::host;
use crate::{Escaped, Names, Reason, write_error, write_kernel_name, write_mangled};

/// Shows a [`Failure`] on one line, without allocating. C++ names stay mangled.
///
/// ```
/// use oxload_core::Error;
/// use oxload_text::Described;
///
/// let failure = Error::OutOfMemory(64).into();
/// assert_eq!(Described(&failure).to_string(), "out of device memory: cannot allocate 64 bytes");
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Described<'a>(pub &'a Failure);

impl Names for Described<'_> {
    fn resolve(&self, _: Text) -> Option<&[u8]> {
        (self.0.subject == Subject::Symbol).then(|| self.0.name())
    }

    fn write_kernel(&self, out: &mut dyn Write, name: &[u8]) -> fmt::Result {
        write_kernel_name(out, name, write_mangled)
    }
}

impl Display for Described<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (error, name) = (self.0.error, self.0.name());
        write_error(f, error, self)?;
        if let Error::Driver(_, status) = error
            && let Ok(cuda) = Cuda::open()
        {
            write!(f, " ({})", Reason(&cuda, status))?;
        }
        let role = match (self.0.subject, error) {
            (Subject::Nothing, _) | (_, Error::MissingKernel(_) | Error::MissingGlobal(_)) => {
                return Ok(());
            }
            (Subject::Loader, _) => return write!(f, ": {}", Escaped(name)),
            (Subject::Symbol, _) => "the symbol",
            (Subject::Kernel, _) => "the kernel",
            (Subject::LastKernel, _) => "the queue's last kernel",
        };
        write!(f, "; {role} was '")?;
        self.write_kernel(f, name)?;
        f.write_char('\'')
    }
}

pub(crate) fn write_misuse(out: &mut dyn Write, misuse: Misuse) -> fmt::Result {
    match misuse {
        Misuse::Capacity => write!(
            out,
            "a capacity is too large: the most is {} queues, and {} of anything else",
            Capacities::MAX_QUEUES,
            Capacities::MAX
        ),
        Misuse::ShortArena { needed } => {
            write!(out, "the arena is too short: these capacities need {needed} bytes")
        }
        Misuse::ForeignHandle => out.write_str("a handle belongs to another device"),
        Misuse::Lengths { to, from } => {
            write!(out, "{from} bytes cannot be copied to a destination of {to}")
        }
        Misuse::EmptyLaunch => out.write_str("a dimension of the grid or of the block is 0"),
        Misuse::UnterminatedPtx => out.write_str("PTX text must end in a NUL, within its size"),
        Misuse::NotHostImage => {
            out.write_str(concat!("the host device needs an ", host!(), " shared object"))
        }
        Misuse::NotListable => out.write_str("the symbols of PTX or of a fatbin cannot be listed"),
    }
}
