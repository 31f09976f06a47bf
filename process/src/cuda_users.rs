//! Whether any other code in the process can call the CUDA driver.

use std::collections::BTreeMap;
use std::ffi::CStr;

use oxload_core::base::loaded::{LoadedFile, Symbols};

use crate::loaded::PerLoad;

/// Name prefixes of the offloading runtimes. These files and their dependencies are not counted.
const RUNTIMES: [&[u8]; 6] =
    [b"libomp.", b"libomptarget.", b"libiomp5.", b"libcuda.", b"libcudadebugger.", b"libnvidia-"];

/// Whether a loaded file other than the offloading runtimes can call the driver.
pub fn exist() -> bool {
    static ANSWER: PerLoad = PerLoad::new(any_other_file_reaches_the_driver);
    ANSWER.get()
}

/// A file can call the driver only if it imports a function of CUDA's, or one that looks others up.
fn any_other_file_reaches_the_driver() -> bool {
    let reaches_cuda = |name: &CStr| match name.to_bytes() {
        [b'c', b'u', b'd', b'a', b'A'..=b'Z', ..] | [b'c', b'u', b'A'..=b'Z', ..] => true,
        name => name == b"dlsym" || name == b"dlvsym",
    };
    // By file name: whether it can call the driver, and its `DT_NEEDED` names.
    let mut files = BTreeMap::<Vec<u8>, (bool, Vec<Vec<u8>>)>::new();
    LoadedFile::find_map::<()>(|file| {
        let (reaches, needed) = files.entry(file.name().into()).or_default();
        *reaches |= file.symbols().is_none_or(|symbols| symbols.imports().any(reaches_cuda));
        let names = file.symbols().into_iter().flat_map(Symbols::needed);
        needed.extend(names.map(|name| name.to_bytes().into()));
        None
    });
    let is_runtime = |name: &&Vec<u8>| RUNTIMES.iter().any(|prefix| name.starts_with(prefix));
    let mut runtimes: Vec<_> = files.keys().filter(is_runtime).cloned().collect();
    while let Some(name) = runtimes.pop() {
        runtimes.extend(files.remove(&name).into_iter().flat_map(|(_, needed)| needed));
    }
    files.into_values().any(|(reaches, _)| reaches)
}
