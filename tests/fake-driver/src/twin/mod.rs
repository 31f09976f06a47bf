//! The twin: the host's shared object that was built from the same source as a cubin.

mod call;
mod find;
mod imports;

use std::collections::HashMap;
use std::ffi::{CStr, CString};
use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd};

use object::read::elf::ElfFile64;
use object::{LittleEndian as LE, Object, ObjectSection, ObjectSymbol, ObjectSymbolTable};
use object::{RelocationTarget, elf};

use crate::builtin::Phase;
use crate::error::Result;

pub use find::find_beside;
pub use imports::{running_shape, with_launch};

/// A private copy of a twin, loaded without running its constructors.
pub struct Twin {
    library: Library,
    layout: Layout,
}

/// Where things are in a twin, from its base address.
#[derive(Default)]
struct Layout {
    symbols: HashMap<String, Range<usize>>,
    /// The constructors and the destructors, in the order of [`Phase`].
    arrays: [Range<usize>; 2],
    /// The slots of the imports that the fake serves, each with its new value.
    redirections: Vec<(usize, usize)>,
    /// Where the file holds the dynamic section.
    dynamic: Range<usize>,
}

impl Twin {
    pub fn load(mut file: Vec<u8>) -> io::Result<Self> {
        let layout = Layout::read(&file).map_err(io::Error::other)?;
        // The loader must not run what a GPU runs only when it is told to.
        for entry in file[layout.dynamic.clone()].chunks_exact_mut(size_of::<elf::Dyn64<LE>>()) {
            let (tag, value) = entry.split_at_mut(size_of::<u64>());
            let sizes = [elf::DT_INIT_ARRAYSZ, elf::DT_FINI_ARRAYSZ];
            if sizes.iter().any(|&size| *tag == size.0.to_le_bytes()) {
                value.fill(0);
            }
        }
        let library = Library::open(&file)?;
        for &(slot, function) in &layout.redirections {
            // SAFETY: the slot is one of this library's, and none of its code has run.
            unsafe { imports::redirect(library.base + slot, function) }?;
        }
        Ok(Self { library, layout })
    }

    /// The addresses of an exported function or variable.
    pub fn symbol(&self, name: &str) -> Option<Range<usize>> {
        let Range { start, end } = self.layout.symbols.get(name)?;
        Some(self.library.base + start..self.library.base + end)
    }

    /// Runs the kernel `name`, if the twin has it.
    pub fn run(&self, name: &str, arguments: &[usize]) -> Option<Result> {
        // SAFETY: a twin's kernel takes one integer for each word of its cubin's parameters.
        Some(unsafe { call::guarded(self.symbol(name)?.start, arguments) })
    }

    /// Runs the constructors, or the destructors.
    pub fn run_phase(&self, phase: Phase) -> Result {
        let mut slots: Vec<_> =
            self.layout.arrays[phase as usize].clone().step_by(size_of::<usize>()).collect();
        if matches!(phase, Phase::Fini) {
            slots.reverse();
        }
        slots.into_iter().try_for_each(|slot| {
            // SAFETY: the loader has filled the array with functions that need no arguments.
            unsafe { call::guarded(*((self.library.base + slot) as *const usize), &[]) }
        })
    }
}

impl Layout {
    fn read(file: &[u8]) -> object::Result<Self> {
        let file = ElfFile64::<LE>::parse(file)?;
        let range = |start: u64, bytes: u64| start as usize..(start + bytes) as usize;
        let mut layout = Self::default();
        for symbol in file.dynamic_symbols().filter(|symbol| !symbol.is_undefined()) {
            layout.symbols.insert(symbol.name()?.into(), range(symbol.address(), symbol.size()));
        }
        layout.arrays = [".init_array", ".fini_array"].map(|name| {
            file.section_by_name(name).map_or(0..0, |array| range(array.address(), array.size()))
        });
        let dynamic = file.section_by_name(".dynamic").and_then(|section| section.file_range());
        layout.dynamic = dynamic.map_or(0..0, |(start, bytes)| range(start, bytes));
        for (slot, relocation) in file.dynamic_relocations().into_iter().flatten() {
            if let RelocationTarget::Symbol(index) = relocation.target()
                && let Some(table) = file.dynamic_symbol_table()
                && let Some(function) = imports::replacement(table.symbol_by_index(index)?.name()?)
            {
                layout.redirections.push((slot as usize, function));
            }
        }
        Ok(layout)
    }
}

/// A shared object that was loaded from memory.
struct Library {
    handle: usize,
    base: usize,
    /// The loader knows a library by its path, so the descriptor's number must stay taken.
    _file: File,
}

impl Library {
    fn open(bytes: &[u8]) -> io::Result<Self> {
        // SAFETY: the name is a C string.
        let mut file = match unsafe { libc::memfd_create(c"twin".as_ptr(), libc::MFD_CLOEXEC) } {
            -1 => return Err(io::Error::last_os_error()),
            // SAFETY: the descriptor is new, and nothing else owns it.
            descriptor => unsafe { File::from_raw_fd(descriptor) },
        };
        file.write_all(bytes)?;
        // A debugger opens this path too, so it cannot say `self`. The dot keeps it apart from the
        // paths under which the runtime's host device has loaded images.
        let path = CString::new(format!("/proc/{}/./fd/{}", std::process::id(), file.as_raw_fd()))?;
        // SAFETY: the path is a C string. After a failure `dlerror` gives one too. A handle points
        // at a `link_map`, whose first field is the base address.
        unsafe {
            let handle = libc::dlopen(path.as_ptr(), libc::RTLD_NOW);
            if handle.is_null() {
                return Err(io::Error::other(CStr::from_ptr(libc::dlerror()).to_string_lossy()));
            }
            Ok(Self { handle: handle as usize, base: *handle.cast(), _file: file })
        }
    }
}

impl Drop for Library {
    fn drop(&mut self) {
        // SAFETY: the handle is ours, and every launch holds its module until it has run.
        unsafe { libc::dlclose(self.handle as _) };
    }
}
