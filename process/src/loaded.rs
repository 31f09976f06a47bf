//! The files that this process has loaded, and their sections.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{CStr, OsStr};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use object::read::elf::{FileHeader, SectionHeader, Sym};
use object::{LittleEndian as LE, ReadCache, elf};
use oxload_core::base::loaded::{Listed, LoadedFile};

/// The program and its libraries.
pub fn files() -> Vec<PathBuf> {
    // The loader has no name for the program itself.
    let mut list = Vec::from_iter(env::current_exe());
    LoadedFile::find_map::<()>(|file| {
        list.push(OsStr::from_bytes(file.path().to_bytes()).into());
        None
    });
    list
}

/// Name prefixes of the offloading runtimes.
pub const RUNTIMES: [&[u8]; 6] =
    [b"libomp.", b"libomptarget.", b"libiomp5.", b"libcuda.", b"libcudadebugger.", b"libnvidia-"];

/// Whether a loaded file passes `test`, other than the [`RUNTIMES`], the files whose names start
/// with one of `exempt`, and whatever those depend on.
pub fn any_other_file(exempt: &[&[u8]], test: impl Fn(Listed<'_>) -> bool) -> bool {
    // By file name: its `DT_NEEDED` names.
    let mut files = BTreeMap::<Vec<u8>, Vec<Vec<u8>>>::new();
    LoadedFile::find_map::<()>(|file| {
        let needed = file.symbols().into_iter().flat_map(|it| it.needed());
        files
            .entry(file.name().into())
            .or_default()
            .extend(needed.map(|name| name.to_bytes().into()));
        None
    });
    let is_exempt = |name: &&Vec<u8>| RUNTIMES.iter().chain(exempt).any(|it| name.starts_with(it));
    let mut exempt: Vec<_> = files.keys().filter(is_exempt).cloned().collect();
    while let Some(name) = exempt.pop() {
        exempt.extend(files.remove(&name).into_iter().flatten());
    }
    LoadedFile::find_map(|file| (files.contains_key(file.name()) && test(file)).then_some(()))
        .is_some()
}

/// Whether `file` imports a symbol that passes `test`, or its imports cannot be read.
pub fn may_import(file: Listed<'_>, test: impl Fn(&[u8]) -> bool) -> bool {
    file.symbols().is_none_or(|symbols| symbols.imports().any(|name| test(name.to_bytes())))
}

/// The contents of a file's section `name`.
pub fn section(path: &Path, name: &[u8]) -> Option<Vec<u8>> {
    let file = &ReadCache::new(File::open(path).ok()?);
    let sections = elf::FileHeader64::<LE>::parse(file).ok()?.sections(LE, file).ok()?;
    Some(sections.section_by_name(LE, name)?.1.data(LE, file).ok()?.to_vec())
}

/// The address of a symbol that the executable defines and need not export, unless it is stripped.
pub fn symbol_of_program(name: &CStr) -> Option<usize> {
    let file = &ReadCache::new(File::open("/proc/self/exe").ok()?);
    let sections = elf::FileHeader64::<LE>::parse(file).ok()?.sections(LE, file).ok()?;
    let symbols = sections.symbols(LE, file, elf::SHT_SYMTAB).ok()?;
    let names = sections.section(symbols.string_section()).ok()?.data(LE, file).ok()?;
    let is_it = |at: u32| {
        names.get(at as usize..).is_some_and(|it| it.starts_with(name.to_bytes_with_nul()))
    };
    let symbol =
        symbols.iter().find(|symbol| is_it(symbol.st_name(LE)) && !symbol.is_undefined(LE))?;
    // The loader lists the executable first.
    LoadedFile::find_map(|program| Some(program.bias() + symbol.st_value(LE) as usize))
}

/// Caches a predicate over the loaded files until another file is loaded.
pub struct PerLoad {
    question: fn() -> bool,
    /// Twice the loader's count of loads at the last check, plus 1 if the answer was yes.
    known: AtomicU64,
}

impl PerLoad {
    /// Does not call `question` yet.
    pub const fn new(question: fn() -> bool) -> Self {
        Self { question, known: AtomicU64::new(0) }
    }

    /// The cached answer, recomputed if a file has been loaded since the last call.
    pub fn get(&self) -> bool {
        let loads = LoadedFile::find_map(|file| Some(file.loads())).unwrap_or(0);
        let mut known = self.known.load(Relaxed);
        if known / 2 != loads {
            known = 2 * loads + u64::from((self.question)());
            self.known.store(known, Relaxed);
        }
        known % 2 == 1
    }
}
