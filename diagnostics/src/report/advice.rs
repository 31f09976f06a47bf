//! Hints for an error, drawn from the environment and the driver's version.

use std::env;

use oxload_core::base::journal::{Outcome, Record};
use oxload_core::driver::cuda::Cuda;
use oxload_core::{Error, Obstruction, Step};
use oxload_cuda_sys::{CUresult, Version};
use oxload_process::driver;
use oxload_text::{Escaped, remedy};

use super::record::place_of;

pub(super) fn on(record: Record) -> Option<String> {
    if let Some(remedy) = remedy(record.error) {
        return Some(remedy.into());
    }
    match record.error {
        Error::NoGpu => visible_devices(),
        Error::Driver(step, status) => on_status(step, status),
        Error::NoSuchDevice { number, .. } => default_device(number).or_else(visible_devices),
        Error::NoUnifiedMemory => Some(on_unified_memory().into()),
        Error::Inaccessible { .. } if record.outcome == Outcome::Recovered => {
            Some("the copy goes on, as the program has a handler for SIGSEGV".into())
        }
        Error::Inaccessible { obstruction: Obstruction::ReadOnly, .. } => Some("map constant data with map(to: ...); the default is tofrom".into()),
        Error::Inaccessible { .. } => Some("check the section's length, and that its memory has not been freed".into()),
        Error::SharedGlobal { .. } => Some("define it in one of them, and pass its value or its device address to the other's regions".into()),
        Error::Overlap { .. } | Error::NotPresent { .. } if place_of(record.site).is_none() => {
            Some("build with -g to see the variables and the constructs that mapped them".into())
        }
        _ => None,
    }
}

fn on_status(step: Step, status: CUresult) -> Option<String> {
    match (step, status) {
        (Step::Start, CUresult::CUDA_ERROR_NO_DEVICE | CUresult::CUDA_ERROR_INVALID_DEVICE) => {
            visible_devices()
        }
        (Step::Load | Step::Assemble, _) if status.may_mean_newer_image() => Some(format!(
            "the driver may be too old: it supports CUDA {}; update it, or rebuild with that toolkit",
            Version(driver::opened()?.version().ok()?),
        )),
        (_, CUresult::CUDA_ERROR_NOT_INITIALIZED) => {
            Some("a process that was forked after its parent used a GPU cannot use one".into())
        }
        (_, CUresult::CUDA_ERROR_DEINITIALIZED) => Some(
            "the driver has shut down, as the process is exiting: finish offloading before that"
                .into(),
        ),
        _ => None,
    }
}

fn on_unified_memory() -> &'static str {
    if driver::opened().is_some_and(predates_hmm) {
        "that needs ATS, or HMM, which takes driver 535 and sm_75 or later; \
         without them, drop the requirement and map the data"
    } else {
        "that needs HMM (NVIDIA's open kernel modules on Linux 6.1.24 or later) or ATS; \
         without them, drop the requirement and map the data"
    }
}

fn predates_hmm(cuda: &Cuda) -> bool {
    let is_old = |ordinal| cuda.properties(ordinal).is_ok_and(|gpu| gpu.sm < Some(75));
    cuda.version().is_ok_and(|version| version < 12020)
        || cuda.device_count().is_ok_and(|count| (0..count).all(is_old))
}

fn visible_devices() -> Option<String> {
    let value = env::var_os("CUDA_VISIBLE_DEVICES")?;
    Some(format!(
        "CUDA_VISIBLE_DEVICES='{}' hides every GPU that it does not list",
        Escaped(value.as_encoded_bytes())
    ))
}

fn default_device(number: i64) -> Option<String> {
    let is_source = env::var("OMP_DEFAULT_DEVICE").ok()?.trim().parse() == Ok(number);
    is_source
        .then(|| format!("the number comes from OMP_DEFAULT_DEVICE={number}; devices count from 0"))
}
