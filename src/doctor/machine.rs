//! The driver and the GPUs.

use std::ffi::CStr;
use std::fmt::{self, Write};

use oxload_core::driver::cuda::Cuda;
use oxload_core::{Error, Result, Text};
use oxload_cuda_sys::{CUresult, OpenError, Version};
use oxload_text::{Escaped, Names, Readable, Reason, remedy, write_error};
use serde::Serialize;

use crate::file::shown;
use crate::run::VISIBLE_DEVICES;

#[derive(Serialize)]
pub struct Gpu {
    pub ordinal: usize,
    pub name: String,
    pub architecture: String,
    pub memory_bytes: usize,
    /// Whether kernels can use any host memory, as `unified_shared_memory` needs.
    pub reaches_host_memory: bool,
}

pub struct Machine {
    /// The started driver.
    pub cuda: Result<&'static Cuda>,
    /// The driver, whether or not it started.
    opened: Option<&'static Cuda>,
}

impl Machine {
    pub fn probe() -> Self {
        let opened = Cuda::open().map(|cuda| &*Box::leak(Box::new(cuda)));
        Self { cuda: opened.and_then(|cuda| cuda.start().map(|()| cuda)), opened: opened.ok() }
    }

    /// The newest CUDA that the driver supports.
    pub fn driver_version(&self) -> Option<String> {
        Some(Version(self.opened?.version().ok()?).to_string())
    }

    /// What the driver is too old for, each with the driver that it takes.
    pub fn driver_limits(&self) -> Vec<&'static str> {
        let Some(driver) = self.opened.map(Cuda::driver) else { return Vec::new() };
        let functions = [
            (c"cuGraphAddKernelNode_v2", driver.cuGraphAddKernelNode_v2.is_none()),
            (c"cuCoredumpSetAttributeGlobal", driver.cuCoredumpSetAttributeGlobal.is_none()),
            (c"cuFuncGetParamInfo", driver.cuFuncGetParamInfo.is_none()),
        ];
        let absent = functions.into_iter().filter(|&(_, is_absent)| is_absent);
        absent
            .filter_map(|(name, _)| remedy(Error::NoDriver(OpenError::MissingSymbol(name))))
            .collect()
    }

    /// At least one GPU, or the reason for none.
    pub fn gpus(&self) -> Result<Vec<Gpu>> {
        let cuda = self.cuda?;
        let describe = |ordinal| {
            let (properties, name) = (cuda.properties(ordinal)?, cuda.name(ordinal)?);
            let name = CStr::from_bytes_until_nul(&name).unwrap_or_default();
            Ok(Gpu {
                ordinal,
                name: Escaped(name.to_bytes()).to_string(),
                architecture: format!("sm_{}", properties.sm.unwrap_or(0)),
                memory_bytes: properties.memory,
                reaches_host_memory: properties.reaches_host_memory,
            })
        };
        match cuda.device_count()? {
            0 => Err(Error::NoGpu),
            count => (0..count).map(describe).collect(),
        }
    }

    /// The runtime's own words for `error`, with the driver's, and what to change.
    pub fn explain(&self, error: Error) -> String {
        let mut text = String::new();
        _ = write_error(&mut text, error, &NoProgram);
        if let (Error::Driver(_, status), Some(cuda)) = (error, self.opened) {
            _ = write!(text, " ({})", Reason(cuda, status));
        }
        let advice = remedy(error).map(String::from).or_else(|| where_to_look(error));
        advice.into_iter().fold(text, |text, advice| format!("{text}: {advice}"))
    }
}

fn where_to_look(error: Error) -> Option<String> {
    let is_hidden =
        matches!(error, Error::NoGpu | Error::Driver(_, CUresult::CUDA_ERROR_NO_DEVICE));
    match (error, std::env::var_os(VISIBLE_DEVICES)) {
        (_, Some(list)) if is_hidden => {
            Some(format!("check {VISIBLE_DEVICES}, which is '{}'", shown(&list)))
        }
        (Error::Driver(_, status), _) if status.may_mean_newer_image() => Some(
            "the driver may be too old: compare its CUDA with the toolkit that built the program"
                .into(),
        ),
        (Error::NoGpu | Error::Driver(..), _) => {
            Some("check that `nvidia-smi` works here, and that the job asked for a GPU".into())
        }
        _ => None,
    }
}

/// No program is running, so there are no strings of one to read.
struct NoProgram;

impl Names for NoProgram {
    fn resolve(&self, _: Text) -> Option<&[u8]> {
        None
    }

    fn write_kernel(&self, out: &mut dyn Write, name: &[u8]) -> fmt::Result {
        write!(out, "{}", Readable(name))
    }
}
