//! A program and the libraries that it would load under `oxload run`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use memmap2::Mmap;
use oxload_core::image::{Containers, Elf, Image};

use crate::file::{map, shown};

pub struct Program {
    /// The program, then its libraries.
    pub files: Vec<Mmap>,
    /// What would keep it from starting.
    pub problems: Vec<String>,
}

impl Program {
    /// Asks the loader, with these `settings`. None of the program's code runs.
    pub fn load(path: &Path, settings: Vec<(&str, OsString)>) -> Result<Self> {
        let file = map(path).with_context(|| format!("cannot read {}", shown(path)))?;
        let listing = Command::new("ldd").args(["-r", "--"]).arg(path).envs(settings).output();
        let listing = listing.context("cannot run ldd")?;
        let mut program = Self { files: vec![file], problems: Vec::new() };
        for line in String::from_utf8_lossy(&[listing.stdout, listing.stderr].concat()).lines() {
            program.read_line(line.trim());
        }
        program.problems.dedup();
        Ok(program)
    }

    fn read_line(&mut self, line: &str) {
        if let Some(name) = line.strip_suffix(" => not found") {
            let name = shown(name);
            self.problems
                .push(format!("the loader cannot find {name}: add its folder to LD_LIBRARY_PATH"));
        } else if let Some(rest) = line.strip_prefix("undefined symbol: ") {
            if let Some((name, _)) = rest.split_once(", version VERS1.0") {
                self.problems.push(format!("it calls {}, which oxload lacks", shown(name)));
            }
        } else if let Some((found, _address)) = line.rsplit_once(" (0x") {
            let path = PathBuf::from(found.split_once(" => ").map_or(found, |(_, path)| path));
            self.files.extend(map(&path));
        }
    }

    pub fn is_script(&self) -> bool {
        self.files.first().is_some_and(|file| file.starts_with(b"#!"))
    }

    /// Every image, as the runtime would be given them.
    pub fn images(&self) -> Vec<oxload_core::Result<Image<'_>>> {
        let sections = (self.files.iter())
            .filter_map(|file| Elf::parse(file).ok()?.section(Containers::SECTION));
        sections.flat_map(Containers::new).map(|container| Ok(container?.image()?)).collect()
    }
}
