//! Whether any other code in the process can call the CUDA driver.

use crate::loaded::{PerLoad, any_other_file, may_import};

/// Whether a loaded file other than the offloading runtimes can call the driver.
pub fn exist() -> bool {
    static ANSWER: PerLoad = PerLoad::new(|| any_other_file(&[], |it| may_import(it, is_way_in)));
    ANSWER.get()
}

/// A file can call the driver only if it imports a function of CUDA's, or one that looks others up.
fn is_way_in(name: &[u8]) -> bool {
    match name {
        [b'c', b'u', b'd', b'a', next, ..] | [b'c', b'u', next, ..]
            if next.is_ascii_uppercase() =>
        {
            true
        }
        name => name == b"dlsym" || name == b"dlvsym",
    }
}
