//! Compiling an OpenMP source file.

use std::fs;
use std::path::Path;

use crate::folders::root;
use crate::{Compiler, Recipe, Run, Setup};

const WRAPPER: &str = "scripts/ompcc";
const OLD_WRAPPER: &str = "scripts/ompcc-old";

/// A C, C++ or Fortran source file, and how to compile it. `-O2` is always given.
#[derive(Clone, Debug)]
pub struct Program {
    source: String,
    flags: String,
    library_flags: Option<String>,
}

impl Program {
    /// The program in `source`, a path from the top of the checkout.
    pub fn new(source: &str) -> Self {
        Self { source: source.into(), flags: String::new(), library_flags: None }
    }

    /// Adds compiler flags, as a shell would read them.
    #[must_use]
    pub fn flags(mut self, flags: &str) -> Self {
        self.flags = format!("{} {flags}", self.flags);
        self
    }

    /// Links LLVM's C library for GPUs, which only clang 22 has. The host device keeps its own.
    #[must_use]
    pub fn gpu_libc(self) -> Self {
        self.flags("--gpu-libc")
    }

    /// Also compiles the source with `flags` into the shared library `EXECUTABLE.so`.
    #[must_use]
    pub fn library(mut self, flags: &str) -> Self {
        self.library_flags = Some(flags.into());
        self
    }

    /// Compiles for `setup`, ready to run there.
    pub fn build(&self, setup: Setup) -> Run {
        let Self { source, flags, library_flags } = self;
        let (compiler, target) = (setup.compiler, setup.place.target());
        let arch = setup.place.is_fake().then(|| format!("GPU_ARCH=sm_{} ", setup.fake_sm()));
        let arch = arch.unwrap_or_default();
        let wrapper = if Compiler::OLD.contains(&compiler) { OLD_WRAPPER } else { WRAPPER };
        let cpu = if setup.machine.is_emulated { "OXLOAD_CPU=aarch64 " } else { "" };
        let compile = format!("{cpu}{arch}{wrapper} {compiler} {target} -O2 {source}{flags}");
        let mut command = format!(r#"{compile} -o "$OUT""#);
        if let Some(flags) = library_flags {
            command += &format!(r#"; {compile} {flags} -fPIC -shared -o "$OUT.so""#);
        }

        let source = Path::new(source);
        let name = source.file_stem().expect("a source has a name").to_string_lossy();
        let recipe = Recipe::new(&name, &command).input(source).input(wrapper);
        let recipe = local_includes(source)
            .iter()
            .fold(recipe, |recipe, header| recipe.input(source.with_file_name(header)));
        Run::new(setup, recipe.build())
    }
}

/// The files that `source` includes in quotes, at any depth. A kit has no sources, and needs no such
/// list.
fn local_includes(source: &Path) -> Vec<String> {
    let text = fs::read_to_string(root().join(source)).unwrap_or_default();
    text.lines()
        .filter_map(|line| {
            line.trim_start_matches('#').strip_prefix("include \"")?.strip_suffix('"')
        })
        .flat_map(|name| {
            local_includes(&source.with_file_name(name)).into_iter().chain([name.into()])
        })
        .collect()
}
