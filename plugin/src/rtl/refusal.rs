//! Says why the program gets no GPU. LLVM asks every plugin about every image, whatever the
//! program was built for, and runs on the host in silence if all refuse.

use std::env;

use oxload_core::Error;
use oxload_core::base::journal::{Outcome, Record};
use oxload_core::image::{Containers, Image, Target};
use oxload_cuda_sys::OpenError;
use oxload_diagnostics::report;
use oxload_process::loaded;

use crate::services::SERVICES;

/// Reports `error`, unless the program has a cubin that `fits`, or was not built for a GPU.
pub(super) fn explain(error: Error, fits: impl Fn(Image<'_>) -> bool) {
    let sections: Vec<_> = loaded::files()
        .iter()
        .filter_map(|file| loaded::section(file, Containers::SECTION))
        .collect();
    let containers = sections.iter().flat_map(|section| Containers::new(section)).flatten();
    let (cubins, others): (Vec<_>, Vec<_>) = containers
        .flat_map(|container| container.image())
        .partition(|image| matches!(image.target(), Target::Cubin(_)));

    // Clang 14 writes no containers, so only a missing driver suggests that no GPU is wanted.
    let wants_gpu = match error {
        Error::NoDriver(OpenError::MissingLibrary) => !cubins.is_empty(),
        _ => !cubins.is_empty() || others.is_empty(),
    };
    if wants_gpu && !cubins.into_iter().any(fits) {
        let is_mandatory = env::var("OMP_TARGET_OFFLOAD")
            .is_ok_and(|policy| policy.trim().eq_ignore_ascii_case("mandatory"));
        let outcome = match (others.is_empty(), is_mandatory) {
            (false, _) => Outcome::UsedHostDevice,
            (true, false) => Outcome::UsedHost,
            (true, true) => Outcome::Failed,
        };
        SERVICES.journal.record(Record { error, outcome, device: None, site: Default::default() });
        report::drain();
    }
}
