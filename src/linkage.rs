//! How a program is tied to its offload runtime.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use object::read::elf::{Dyn, ElfFile64};
use object::{LittleEndian, Object, ObjectSymbol, elf};
use oxload_core::image::{Containers, release_of_soname};

/// Imports through which a program starts others.
const SPAWNERS: [&str; 4] = ["exec", "popen", "posix_spawn", "system"];

/// What an ELF file asks of the loader.
#[derive(Default)]
pub struct Linkage {
    /// The name under which it needs libomptarget.
    pub runtime: Option<PathBuf>,
    /// Whether it has a `DT_RPATH`, which is searched before `LD_LIBRARY_PATH`.
    pub has_rpath: bool,
    /// Whether it has device code, and the runtime for that inside itself.
    pub has_static_runtime: bool,
    /// Whether it may start other programs.
    pub spawns: bool,
}

impl Linkage {
    /// Nothing is known of a script, or of a file that cannot be read.
    pub fn of(path: &Path) -> Self {
        crate::file::map(path).ok().and_then(|bytes| Self::parse(&bytes)).unwrap_or_default()
    }

    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let file = ElfFile64::<LittleEndian>::parse(bytes).ok()?;
        let imports = |prefix: &str| {
            file.dynamic_symbols().any(|symbol| {
                symbol.is_undefined() && symbol.name().is_ok_and(|name| name.starts_with(prefix))
            })
        };
        let mut linkage = Self {
            has_static_runtime: file.section_by_name_bytes(Containers::SECTION).is_some()
                && file.kind() != object::ObjectKind::Relocatable
                && !imports("__tgt_register_lib"),
            spawns: SPAWNERS.into_iter().any(imports),
            ..Self::default()
        };

        let sections = file.elf_section_table();
        let Some((entries, strings)) = sections.dynamic(LittleEndian, bytes).ok()? else {
            return Some(linkage);
        };
        let strings = sections.strings(LittleEndian, bytes, strings).ok()?;
        let tagged = |tag| entries.iter().filter(move |e| e.tag(LittleEndian) == tag);
        linkage.has_rpath = tagged(elf::DT_RPATH).next().is_some();
        linkage.runtime = tagged(elf::DT_NEEDED)
            .filter_map(|entry| entry.string(LittleEndian, strings).ok())
            .map(|name| PathBuf::from(OsStr::from_bytes(name)))
            .find(|name| is_offload_runtime(name));
        Some(linkage)
    }
}

/// Whether `library` names LLVM's libomptarget or the drop-in.
pub fn is_offload_runtime(library: &Path) -> bool {
    library.file_name().is_some_and(|name| name.as_bytes().starts_with(b"libomptarget."))
}

/// The release of LLVM whose libomptarget is called `library`.
pub fn release_of(library: &Path) -> Option<u16> {
    release_of_soname(library.file_name()?.as_bytes())
}
