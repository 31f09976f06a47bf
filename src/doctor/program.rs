//! A program and the libraries that it would load under `oxload run`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use memmap2::Mmap;
use oxload_core::image::{Abi, Containers, Elf, Image};
use oxload_text::NewerCompiler;

use crate::file::{map, shown};
use crate::linkage::{Linkage, release_of};

pub struct Program {
    /// The program, then its libraries.
    pub files: Vec<Mmap>,
    /// Where the runtime would look for libLLVM too.
    pub folder_of_libomp: Option<PathBuf>,
    /// What would keep it from starting.
    pub problems: Vec<String>,
}

impl Program {
    /// Asks the loader, with these `settings`. None of the program's code runs.
    pub fn load(path: &Path, settings: Vec<(&str, OsString)>) -> Result<Self> {
        let file = map(path).with_context(|| format!("cannot read {}", shown(path)))?;
        let listing = Command::new("ldd").args(["-r", "--"]).arg(path).envs(settings).output();
        let listing = listing.context("cannot run ldd")?;
        let mut program = Self { files: vec![file], folder_of_libomp: None, problems: Vec::new() };
        for line in String::from_utf8_lossy(&[listing.stdout, listing.stderr].concat()).lines() {
            program.read_line(line.trim());
        }
        program.check_compilers();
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
            if found.starts_with("libomp.so") {
                self.folder_of_libomp = path.parent().map(Into::into);
            }
        }
    }

    pub fn is_script(&self) -> bool {
        self.files.first().is_some_and(|file| file.starts_with(b"#!"))
    }

    /// Notes each file that has device code from a compiler which is newer than any that is served.
    fn check_compilers(&mut self) {
        let files = self.files.iter().filter(|file| section(file).is_some());
        let too_new = files.filter_map(|file| {
            let linked = Linkage::parse(file)?.runtime.and_then(|soname| release_of(&soname));
            Elf::parse(file)
                .ok()?
                .compiler_releases()
                .chain(linked)
                .max()
                .filter(|&it| it > Abi::NEWEST_RELEASE)
        });
        self.problems.extend(
            too_new.max().map(|release| format!("LLVM {release} built it: {NewerCompiler}")),
        );
    }

    /// The images of each file, as the runtime would be given them.
    pub fn images_by_file(&self) -> impl Iterator<Item = Vec<oxload_core::Result<Image<'_>>>> {
        let containers = self.files.iter().filter_map(|file| section(file)).map(Containers::new);
        containers.map(|all| all.map(|container| Ok(container?.image()?)).collect())
    }
}

fn section(file: &[u8]) -> Option<&[u8]> {
    Elf::parse(file).ok()?.section(Containers::SECTION)
}
