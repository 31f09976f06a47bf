//! `oxload doctor`: whether and where a program would offload, by the runtime's own rules.

mod machine;
mod program;
mod trial;

use std::env;
use std::ffi::OsStr;
use std::fmt::{self, Display, Formatter};

use allocator_api2::alloc::Global;
use anyhow::{Context, Result};
use bytesize::ByteSize;
use oxload_core::base::storage::Heap;
use oxload_core::openmp::{Hardware, discover, wants_gpu};
use serde::Serialize;

use self::machine::{Gpu, Machine};
use self::program::Program;
use crate::file::{find_program, shown};
use crate::libraries::Libraries;
use crate::run::loader;
use crate::{Answer, inspect};

#[derive(Serialize)]
pub struct Diagnosis {
    version: &'static str,
    libraries: String,
    /// The newest CUDA that the driver supports.
    driver: Option<String>,
    /// What it is too old for.
    driver_limits: Vec<&'static str>,
    gpus: Vec<Gpu>,
    program: Option<String>,
    built_for: Vec<String>,
    /// The devices that would be used, in the order of their OpenMP numbers.
    devices: Vec<String>,
    /// What keeps it from offloading, and what to change.
    problems: Vec<String>,
    warnings: Vec<String>,
    offloads: bool,
}

impl Diagnosis {
    pub fn of(program: Option<&OsStr>) -> Result<Self> {
        let (libraries, machine) = (Libraries::locate()?, Machine::probe());
        let gpus = machine.gpus();
        let no_gpu = gpus.as_ref().err().copied();
        let mut diagnosis = Self {
            version: env!("CARGO_PKG_VERSION"),
            libraries: shown(libraries.folder()).to_string(),
            driver: machine.driver_version(),
            driver_limits: machine.driver_limits(),
            gpus: gpus.unwrap_or_default(),
            program: program.map(|name| shown(name).to_string()),
            built_for: Vec::new(),
            devices: Vec::new(),
            problems: Vec::new(),
            warnings: Vec::new(),
            offloads: false,
        };
        match program {
            Some(name) => diagnosis.examine(name, &libraries, &machine)?,
            None => {
                diagnosis.devices =
                    diagnosis.gpus.iter().map(|gpu| gpu_title(gpu.ordinal)).collect();
                diagnosis.problems.extend(no_gpu.map(|error| machine.explain(error)));
            }
        }
        diagnosis.check_settings();
        diagnosis.offloads = diagnosis.problems.is_empty();
        Ok(diagnosis)
    }

    fn examine(&mut self, name: &OsStr, libraries: &Libraries, machine: &Machine) -> Result<()> {
        let path = find_program(name).with_context(|| format!("cannot read {}", shown(name)))?;
        let settings = loader::settings(&path, libraries).unwrap_or_else(|refusal| {
            self.problems.push(refusal.to_string());
            Vec::new()
        });
        let mut program = Program::load(&path, settings)?;
        self.problems.append(&mut program.problems);

        let described: Vec<_> =
            program.files.iter().filter_map(|file| inspect::images(file).ok()).flatten().collect();
        self.built_for = described.iter().filter_map(|image| image.architecture.clone()).collect();
        self.built_for.sort();
        self.built_for.dedup();

        let images: Vec<_> = program.images_by_file().flatten().collect();
        if images.is_empty() {
            self.problems.push(no_device_code(&program).into());
            return Ok(());
        }
        let cuda = wants_gpu(images.iter().copied()).then_some(machine.cuda);
        match discover(Heap::growing(&Global), images.iter().copied(), cuda) {
            Err(error) => self.problems.push(machine.explain(error)),
            Ok((devices, no_gpu)) => {
                let default = devices.get(default_device().unwrap_or(0));
                let refusal = default.and_then(|device| trial::load(&program, device).err());
                self.problems.extend(refusal.map(|error| machine.explain(error)));
                let needs_host_memory = described.iter().any(|image| {
                    image.requires.iter().any(|clause| clause == "unified_shared_memory")
                });
                devices.iter().for_each(|device| self.add_device(device, needs_host_memory));
                self.warnings.extend(
                    no_gpu.map(|error| format!("no GPU is used, as {}", machine.explain(error))),
                );
            }
        }
        Ok(())
    }

    fn add_device(&mut self, device: &Hardware, needs_host_memory: bool) {
        let Hardware::Gpu(_, ordinal) = *device else {
            return self.devices.push(HOST_DEVICE.into());
        };
        self.devices.push(gpu_title(ordinal));
        if needs_host_memory && self.gpus.get(ordinal).is_some_and(|gpu| !gpu.reaches_host_memory) {
            self.warnings.push(format!(
                "it requires unified_shared_memory, but GPU {ordinal} cannot reach ordinary host \
                 memory: that takes ATS, or HMM with driver 535 and sm_75 or later"
            ));
        }
    }

    fn check_settings(&mut self) {
        if setting("OMP_TARGET_OFFLOAD").as_deref() == Some("disabled") {
            self.problems.push("OMP_TARGET_OFFLOAD is 'disabled': unset it".into());
        }
        let count = self.devices.len();
        if let Some(number) = default_device()
            && (1..=number).contains(&count)
        {
            self.problems.push(format!(
                "OMP_DEFAULT_DEVICE is {number}, but the last device is {}: lower it",
                count - 1
            ));
        }
    }
}

fn setting(name: &str) -> Option<String> {
    env::var(name).ok().map(|value| value.trim().to_ascii_lowercase())
}

fn default_device() -> Option<usize> {
    setting("OMP_DEFAULT_DEVICE")?.parse().ok()
}

const HOST_DEVICE: &str = "the host device";

fn gpu_title(ordinal: usize) -> String {
    format!("GPU {ordinal}")
}

fn no_device_code(program: &Program) -> &'static str {
    if program.is_script() {
        "it is a script: name the program or the library that it starts"
    } else {
        "it has no OpenMP device code: build it with clang -fopenmp --offload-arch=native, or if \
         it loads a library that offloads, name that"
    }
}

impl Answer for Diagnosis {
    fn is_yes(&self) -> bool {
        self.offloads
    }
}

impl Display for Diagnosis {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "oxload   {} in {}", self.version, self.libraries)?;
        match &self.driver {
            Some(version) => writeln!(f, "driver   CUDA {version}")?,
            None => writeln!(f, "driver   none")?,
        }
        self.driver_limits.iter().try_for_each(|limit| writeln!(f, "         {limit}"))?;
        for Gpu { ordinal, name, architecture, memory_bytes, .. } in &self.gpus {
            writeln!(
                f,
                "GPU {ordinal:<4} {name}, {architecture}, {}",
                ByteSize(*memory_bytes as u64)
            )?;
        }
        if !self.built_for.is_empty() {
            writeln!(f, "program  built for {}", self.built_for.join(", "))?;
        }

        let subject = self.program.as_deref().unwrap_or("A program built for a GPU");
        let mut devices = self.devices.clone();
        devices.dedup();
        match (self.offloads, &self.program) {
            (true, Some(_)) => writeln!(f, "\n{subject} will offload to {}.", devices.join(", "))?,
            (true, None) => writeln!(f, "\nPrograms can offload to {}.", devices.join(", "))?,
            (false, _) => writeln!(f, "\n{subject} will not offload.")?,
        }
        self.problems.iter().try_for_each(|problem| writeln!(f, "  - {problem}"))?;
        self.warnings.iter().try_for_each(|warning| writeln!(f, "  - warning: {warning}"))
    }
}
