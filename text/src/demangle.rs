//! The source names of C++ and Fortran functions.

use alloc::string::String;
use alloc::vec::Vec;
use core::fmt::{self, Display, Formatter, Write};

use cpp_demangle::{DemangleOptions, Symbol};

use crate::{Escaped, write_kernel_name};

/// Back-references let a short C++ name expand exponentially. Past this size it stays mangled.
const LONGEST_DEMANGLED: usize = 16 * 1024;

/// Shows a kernel's name as [`write_kernel_name`] does, with its parent [`Demangled`].
#[derive(Clone, Copy, Debug)]
pub struct Readable<'a>(pub &'a [u8]);

impl Display for Readable<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write_kernel_name(f, self.0, |out, parent| write!(out, "{}", Demangled(parent)))
    }
}

/// Shows a C++ or flang function by its source name, and any other as it is; always [`Escaped`].
///
/// ```
/// use oxload_text::Demangled;
///
/// assert_eq!(Demangled(b"_ZN4heat4stepEPdi").to_string(), "heat::step(double*, int)");
/// assert_eq!(Demangled(b"_QMheatPstep").to_string(), "heat::step");
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Demangled<'a>(pub &'a [u8]);

impl Display for Demangled<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        // Without the prefix, a C function called `f` would be read as the type `float`.
        let source_name = match self.0 {
            [b'_', b'Z', ..] => cpp(self.0),
            [b'_', b'Q', path @ ..] => fortran(path),
            _ => None,
        };
        Escaped(source_name.as_ref().map_or(self.0, String::as_bytes)).fmt(f)
    }
}

fn cpp(name: &[u8]) -> Option<String> {
    let mut text = Bounded(String::new());
    Symbol::new(name).ok()?.structured_demangle(&mut text, &DemangleOptions::new()).ok()?;
    Some(text.0)
}

struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.0.len() + text.len() > LONGEST_DEMANGLED {
            return Err(fmt::Error);
        }
        self.0.write_str(text)
    }
}

/// flang writes each name in lower case after a capital: `M` for a module, `S` for a submodule, `F`
/// for a host procedure (unnamed if it is the main program), and last `P` for the procedure itself.
fn fortran(path: &[u8]) -> Option<String> {
    if path == b"Qmain" {
        return Some("main program".into());
    }
    let (scopes, procedure) = str::from_utf8(path).ok()?.rsplit_once('P')?;
    let mut names: Vec<_> = scopes.split(['M', 'S', 'F']).collect();
    let is_name = |name: &&str| name.bytes().all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'_'));
    let starts_with_tag = names.first() == Some(&"");
    names.push(procedure);
    names.retain(|name| !name.is_empty());
    (starts_with_tag && !procedure.is_empty() && names.iter().all(is_name))
        .then(|| names.join("::"))
}
