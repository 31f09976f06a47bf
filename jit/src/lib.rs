//! Compiles the bitcode of a `-fopenmp-target-jit` program to PTX.
//!
//! oxload links no LLVM. It opens a libLLVM when such a program needs one, and uses only its C API.

mod api;
mod compile;

use std::path::Path;

use api::Api;
pub use compile::Options;

/// The releases whose libLLVM is looked for.
const RELEASES: std::ops::RangeInclusive<u16> = 16..=40;

/// A loaded libLLVM. It is never closed.
pub struct Llvm {
    api: Api,
    release: u16,
}

impl Llvm {
    /// Opens the libLLVM of the release that wrote some bitcode, or else the next newer one; for
    /// bitcode that names none, the newest. It is looked for in `folder` too.
    pub fn open(writer: Option<u16>, folder: Option<&Path>) -> Option<Self> {
        let mut releases: Vec<_> = RELEASES.filter(|&release| Some(release) >= writer).collect();
        if writer.is_none() {
            releases.reverse();
        }
        releases.into_iter().find_map(|release| {
            let names = [
                format!("libLLVM.so.{release}.1"),
                format!("libLLVM-{release}.so"),
                format!("libLLVM-{release}.so.1"),
            ];
            let folders = [Path::new("")].into_iter().chain(folder);
            let mut paths = folders.flat_map(|folder| names.iter().map(|name| folder.join(name)));
            Some(Self { api: paths.find_map(|path| Api::open(&path))?, release })
        })
    }

    /// The architecture to write PTX for. The driver compiles that for any later GPU too.
    fn architecture(&self, gpu: u16) -> u16 {
        gpu.min(if self.release >= 22 { 121 } else { 90 })
    }
}
