//! Readable kernel names.

use core::fmt::{self, Write};

use oxload_core::image::{KernelName, RegionName};

use crate::Escaped;

/// Writes a kernel's name for people, with control characters escaped.
///
/// `write_parent` writes the function around a `target` region: [`write_mangled`], or a demangler.
///
/// ```
/// use oxload_text::{write_kernel_name, write_mangled};
///
/// let mut text = String::new();
/// write_kernel_name(&mut text, b"__omp_offloading_fd02_1a2b_main_l30", write_mangled)?;
/// assert_eq!(text, "omp target in main @ 30 (__omp_offloading_fd02_1a2b_main_l30)");
/// # Ok::<(), std::fmt::Error>(())
/// ```
pub fn write_kernel_name(
    out: &mut dyn Write,
    name: &[u8],
    write_parent: impl FnOnce(&mut dyn Write, &[u8]) -> fmt::Result,
) -> fmt::Result {
    match KernelName::split(name) {
        KernelName::Region(RegionName { parent, line, .. }) => {
            out.write_str("omp target in ")?;
            write_parent(out, parent)?;
            write!(out, " @ {line} ({})", Escaped(name))
        }
        KernelName::Internalized(function) => write!(out, "{} (internalized)", Escaped(function)),
        KernelName::Other(name) => write_mangled(out, name),
    }
}

/// Writes a function's name as the linker knows it, with control characters escaped.
pub fn write_mangled(out: &mut dyn Write, name: &[u8]) -> fmt::Result {
    write!(out, "{}", Escaped(name))
}
