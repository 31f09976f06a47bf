//! What a file holds for devices, as data.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result};
use object::read::archive::ArchiveFile;
use oxload_core::image::{
    Container, Containers, Elf, ExecMode, Image, ImageError, KernelInfo, KernelName, Resources,
    Symbol, Target, described_kernel,
};
use oxload_text::{Demangled, Escaped, ImageProblem};
use serde::Serialize;

use super::table::Declared;

/// The block size that occupancy is given for, unless the kernel has a limit of its own.
const USUAL_THREADS: u32 = 128;

#[derive(Serialize)]
pub struct ImageRow {
    /// The object that it is in, if the file is an archive.
    pub member: Option<String>,
    pub format: &'static str,
    pub architecture: Option<String>,
    pub bytes: usize,
    pub requires: Vec<String>,
    pub kernels: Vec<KernelRow>,
    pub globals: Vec<GlobalRow>,
}

#[derive(Default, Serialize)]
pub struct KernelRow {
    pub function: String,
    pub line: Option<u32>,
    pub symbol: String,
    pub mode: Option<&'static str>,
    pub min_threads: Option<u32>,
    pub max_threads: Option<u32>,
    pub reduction_bytes: Option<u64>,
    pub registers: Option<u32>,
    pub stack_bytes: Option<u32>,
    pub spill_instructions: Option<u32>,
    pub shared_bytes: Option<u32>,
    /// From 0 to 1.
    pub occupancy: Option<f64>,
}

#[derive(Serialize)]
pub struct GlobalRow {
    pub name: String,
    pub symbol: String,
    pub bytes: u64,
}

/// The images of a program, a shared or static library or an object, or the file itself if it is one.
pub fn images(file: &[u8]) -> Result<Vec<ImageRow>> {
    if file.starts_with(&object::archive::MAGIC) {
        return archived(file);
    }
    let whole = Image::parse(file).map_err(ImageProblem)?;
    let (Target::Host, Some(host)) = (whole.target(), whole.elf()) else {
        return Ok(vec![ImageRow::new(&whole, None, None)?]);
    };
    let Some(section) = host.section(Containers::SECTION) else { return Ok(Vec::new()) };
    let table = Declared::read(file)?;
    let describe = |container: Result<Container<'_>, ImageError>| {
        let container = container.map_err(ImageProblem)?;
        ImageRow::new(&container.image().map_err(ImageProblem)?, container.arch(), Some(&table))
    };
    (Containers::new(section).zip(1..))
        .map(|(container, number)| describe(container).with_context(|| format!("image {number}")))
        .collect()
}

fn archived(file: &[u8]) -> Result<Vec<ImageRow>> {
    let mut found = Vec::new();
    for member in ArchiveFile::parse(file)?.members() {
        let member = member?;
        let (name, bytes) = (Escaped(member.name()).to_string(), member.data(file)?);
        if bytes.starts_with(&object::elf::ELFMAG) {
            for image in images(bytes).with_context(|| name.clone())? {
                found.push(ImageRow { member: Some(name.clone()), ..image });
            }
        }
    }
    Ok(found)
}

impl ImageRow {
    /// `label` is the architecture that the image's container names.
    fn new(image: &Image<'_>, label: Option<&[u8]>, table: Option<&Declared<'_>>) -> Result<Self> {
        let label = label.map(|label| Escaped(label).to_string());
        let (format, architecture) = match image.target() {
            Target::Cubin(arch) => {
                ("cubin", Some(format!("sm_{}{}", arch.sm, if arch.specific { "a" } else { "" })))
            }
            Target::Host => ("host", Some(std::env::consts::ARCH.into())),
            Target::Ptx => ("ptx", label),
            Target::Fatbin => ("fatbin", label),
            Target::Bitcode => ("bitcode", label),
        };
        let mut kernels = match (image.cubin(), image.target()) {
            (Some(cubin), Target::Cubin(arch)) => {
                cubin_kernels(&cubin, arch.sm).map_err(ImageProblem)?
            }
            _ => table.iter().flat_map(|t| &t.kernels).map(|k| KernelRow::new(k, None)).collect(),
        };
        kernels.sort_by_cached_key(|k| (k.function.clone(), k.line, k.symbol.clone()));
        kernels.dedup_by(|a, b| a.symbol == b.symbol);

        let globals: BTreeMap<_, _> = match table {
            Some(table) => table.globals.iter().copied().collect(),
            None => (image.elf().iter().flat_map(Elf::globals))
                .filter(|global| !is_bookkeeping(global.name()))
                .map(|global| (global.name(), global.size()))
                .collect(),
        };
        let required = table.map(|table| table.requirements).unwrap_or_default();
        Ok(Self {
            member: None,
            format,
            architecture,
            bytes: image.bytes().len(),
            requires: required.iter_names().map(|(clause, _)| clause.to_lowercase()).collect(),
            kernels,
            globals: globals.into_iter().map(GlobalRow::new).collect(),
        })
    }
}

fn cubin_kernels<'a>(cubin: &Elf<'a>, sm: u16) -> Result<Vec<KernelRow>, ImageError> {
    let described = |symbol: Symbol<'a>| Some((described_kernel(symbol.name())?, symbol));
    let mut descriptions: Vec<_> = cubin.globals().filter_map(described).collect();
    // If a kernel has two, the greater comes later and replaces the other.
    descriptions.sort_by_key(|&((_, how), _)| how);
    let best: HashMap<_, _> =
        descriptions.into_iter().map(|((name, how), it)| (name, (it, how))).collect();
    let describe = |(kernel, resources): (Symbol<'_>, Resources)| {
        let info = best.get(kernel.name()).map(|(symbol, how)| cubin.kernel_info(symbol, *how));
        Ok(KernelRow::new(kernel.name(), info.transpose()?).with(resources, sm))
    };
    let mut scratch = vec![Resources::default(); cubin.section_count()];
    cubin.kernel_resources(&mut scratch).map(describe).collect()
}

/// Whether the compiler made this variable for its own use.
fn is_bookkeeping(name: &[u8]) -> bool {
    let prefixes = ["__omp_", "__unnamed", "_openmp_", "_$_", "$", "anon_$_"];
    prefixes.iter().any(|prefix| name.starts_with(prefix.as_bytes()))
}

impl KernelRow {
    fn new(symbol: &[u8], info: Option<KernelInfo>) -> Self {
        let (function, line) = match KernelName::split(symbol) {
            KernelName::Region(region) => (region.parent, Some(region.line)),
            KernelName::Internalized(_) | KernelName::Other(_) => (symbol, None),
        };
        Self {
            function: Demangled(function).to_string(),
            line,
            symbol: Escaped(symbol).to_string(),
            mode: info.map(|info| match info.mode {
                ExecMode::Bare => "bare",
                ExecMode::Generic => "generic",
                ExecMode::Spmd => "SPMD",
                ExecMode::GenericSpmd => "generic-SPMD",
                ExecMode::SpmdNoLoop => "SPMD-no-loop",
            }),
            min_threads: info.map(|info| info.min_threads).filter(|&threads| threads != 0),
            max_threads: info.map(|info| info.max_threads).filter(|&threads| threads != 0),
            reduction_bytes: info.map(|info| info.reduction_bytes).filter(|&bytes| bytes != 0),
            ..Self::default()
        }
    }

    fn with(self, resources: Resources, sm: u16) -> Self {
        let occupancy = resources.occupancy(sm, self.max_threads.unwrap_or(USUAL_THREADS), 0);
        Self {
            registers: Some(resources.registers),
            stack_bytes: Some(resources.stack_bytes),
            spill_instructions: Some(resources.spills),
            shared_bytes: Some(resources.shared_bytes),
            occupancy: occupancy.map(|occupancy| occupancy.fraction),
            ..self
        }
    }
}

impl GlobalRow {
    fn new((symbol, bytes): (&[u8], u64)) -> Self {
        Self { name: Demangled(symbol).to_string(), symbol: Escaped(symbol).to_string(), bytes }
    }
}
