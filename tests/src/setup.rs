//! What a test is repeated over: who compiles the program, and where it runs.

use std::fmt;
use std::path::{Path, PathBuf};

use crate::folders::{prefix, root, toolchain};

/// A release of LLVM's compilers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Compiler {
    /// The last that passes a region's arguments one by one.
    Clang14 = 14,
    /// The first with a structure of arguments.
    Clang15 = 15,
    /// The last whose runtime loads plugins.
    Clang16 = 16,
    /// Only from `PATH`.
    Clang17 = 17,
    /// Only from `PATH`.
    Clang18 = 18,
    /// The one that the benchmarks compare with.
    Clang19 = 19,
    /// Only from `PATH`.
    Clang20 = 20,
    /// Only from `PATH`.
    Clang21 = 21,
    /// The newest with a device runtime, and flang.
    Clang22 = 22,
    /// The newest. It has no device runtime, so its cubins cannot run on a real GPU.
    Clang23 = 23,
}

impl Compiler {
    /// Those that only a few programs are built with. They know no GPU after sm_86.
    pub const OLD: &[Self] = &[Self::Clang14, Self::Clang15];
    /// Those that build for every device.
    pub const ALL: &[Self] = &[Self::Clang16, Self::Clang19, Self::Clang22];
    /// [`ALL`](Self::ALL), and clang 23.
    pub const WITH_23: &[Self] = &[Self::Clang16, Self::Clang19, Self::Clang22, Self::Clang23];
    /// Those that `scripts/toolchain` never fetches, but may find on `PATH`.
    pub const UNFETCHED: &[Self] = &[Self::Clang17, Self::Clang18, Self::Clang20, Self::Clang21];

    /// Whether its programs can run in `place`.
    pub(crate) fn reaches(self, place: Place) -> bool {
        match self {
            Self::Clang14 | Self::Clang15 | Self::Clang16 => true,
            Self::Clang23 => matches!(place, Place::Host | Place::Fake),
            _ => !place.is_plugin(),
        }
    }
}

impl fmt::Display for Compiler {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", *self as u8)
    }
}

/// A front end of oxload, and the device behind it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// The drop-in, on the host device.
    Host,
    /// The drop-in, on the fake driver.
    Fake,
    /// The plugin under the compiler's own libomptarget, on the fake driver.
    FakePlugin,
    /// The drop-in, on a real GPU.
    Gpu,
    /// The plugin under LLVM 16's libomptarget, on a real GPU.
    GpuPlugin,
}

impl Place {
    /// Every place.
    pub const ALL: &[Self] =
        &[Self::Host, Self::Fake, Self::FakePlugin, Self::Gpu, Self::GpuPlugin];
    /// The places that the drop-in serves.
    pub const DROP_IN: &[Self] = &[Self::Host, Self::Fake, Self::Gpu];
    /// Both front ends on the fake driver.
    pub const FAKE: &[Self] = &[Self::Fake, Self::FakePlugin];
    /// Both front ends on a real GPU.
    pub const GPU: &[Self] = &[Self::Gpu, Self::GpuPlugin];

    /// Whether the driver is the fake.
    pub fn is_fake(self) -> bool {
        Self::FAKE.contains(&self)
    }

    /// Whether the driver is real.
    pub fn is_gpu(self) -> bool {
        Self::GPU.contains(&self)
    }

    /// Whether LLVM's libomptarget stands between the program and oxload.
    pub fn is_plugin(self) -> bool {
        matches!(self, Self::FakePlugin | Self::GpuPlugin)
    }

    /// What `scripts/ompcc` builds for.
    pub(crate) fn target(self) -> &'static str {
        match self {
            Self::Host => "host",
            Self::Fake | Self::FakePlugin => "both",
            Self::Gpu | Self::GpuPlugin => "gpu",
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Host => "host",
            Self::Fake => "fake",
            Self::FakePlugin => "fake-plugin",
            Self::Gpu => "gpu",
            Self::GpuPlugin => "gpu-plugin",
        })
    }
}

/// How a simulated machine differs from the usual one.
#[derive(Clone, Copy, Debug, Default)]
pub struct Machine {
    /// The fake driver's version, as `cuDriverGetVersion` gives it.
    pub cuda_version: Option<u32>,
    /// The architecture of its GPUs: 90 for sm_90.
    pub sm: Option<u32>,
    /// Whether the program is for aarch64, and runs under `qemu-user`.
    pub is_emulated: bool,
    /// Whether its GPUs use the host's page tables, as Grace Hopper's do.
    pub shares_page_tables: bool,
    /// Whether Linux seems to have 64 KiB pages.
    pub has_large_pages: bool,
}

/// One cell of the matrix.
#[derive(Clone, Copy, Debug)]
pub struct Setup {
    /// Who compiles the program.
    pub compiler: Compiler,
    /// Where it runs.
    pub place: Place,
    /// What is simulated there.
    pub machine: Machine,
}

impl Setup {
    /// The architecture of the fake driver's GPUs.
    pub(crate) fn fake_sm(self) -> u32 {
        self.machine.sm.unwrap_or(if Compiler::OLD.contains(&self.compiler) { 86 } else { 90 })
    }

    /// Whether the toolchain has the compiler.
    pub fn has_compiler(self) -> bool {
        self.runtimes().join(format!("libomp-{}", self.compiler)).exists()
    }

    /// The part of `folder` that is for this setup's processor.
    fn for_processor(self, folder: &Path) -> PathBuf {
        if self.machine.is_emulated { folder.join("aarch64") } else { folder.into() }
    }

    fn runtimes(self) -> PathBuf {
        self.for_processor(toolchain())
    }

    /// The folder of the library under test.
    pub(crate) fn front_end(self) -> PathBuf {
        prefix().join(if self.place.is_plugin() { "lib/oxload/plugin" } else { "lib/oxload" })
    }

    /// Where the loader finds that library and all that goes with it.
    pub(crate) fn library_path(self) -> Vec<PathBuf> {
        let mut folders =
            vec![self.front_end(), self.runtimes().join(format!("libomp-{}", self.compiler))];
        let host = match self.compiler {
            Compiler::Clang16 => "plugin-host".into(),
            other => format!("plugin-host-{other}"),
        };
        folders.extend(self.place.is_plugin().then(|| self.runtimes().join(host)));
        folders.extend(
            self.place
                .is_fake()
                .then(|| self.for_processor(&root().join("build")).join("fake-driver")),
        );
        folders.extend(self.machine.is_emulated.then(|| self.runtimes().join("libraries")));
        folders
    }
}
