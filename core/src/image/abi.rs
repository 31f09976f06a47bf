//! What differs between the releases of LLVM. A new release is a new row of [`Abi::ALL`].

use core::ops::RangeInclusive;

/// The conventions that some releases of clang and flang share.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Abi {
    /// The major versions of LLVM that follow them.
    pub releases: RangeInclusive<u16>,
    /// The first field of a launch's `KernelArgsTy`.
    pub arguments_version: u32,
    /// Whether that structure goes on after the trip count, with flags and the launch's shape.
    pub arguments_have_shape: bool,
    /// Where a kernel takes its launch environment.
    pub environment_parameter: EnvironmentParameter,
    /// How that is laid out.
    pub launch_environment: LaunchEnvironment,
    /// The size of a `<kernel>_kernel_environment`.
    pub kernel_environment_bytes: usize,
    /// Whether a kernel for the host device takes one array of pointers to its arguments.
    pub host_kernel_takes_array: bool,
    /// Whether a strided section's offsets are in bytes, and not in elements.
    pub section_offsets_are_bytes: bool,
}

/// The place of the launch environment among a kernel's parameters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EnvironmentParameter {
    /// There is none, except in clang 18's kernels, which take it first and keep this ABI's number.
    Absent,
    /// It is the first, and the launch's items do not include it.
    First,
    /// It is the last, and the launch's last item is a placeholder for it.
    Last,
}

/// The layout of `KernelLaunchEnvironmentTy`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LaunchEnvironment {
    /// Two counters, then a reduction buffer whose length the compiler chose.
    CountersFirst,
    /// A reduction buffer with an element for each team, then the state of `dyn_groupprivate`.
    BufferFirst,
}

const LLVM_14: Abi = Abi {
    releases: 14..=15,
    arguments_version: 1,
    arguments_have_shape: false,
    environment_parameter: EnvironmentParameter::Absent,
    launch_environment: LaunchEnvironment::CountersFirst,
    kernel_environment_bytes: 48,
    host_kernel_takes_array: false,
    section_offsets_are_bytes: false,
};
const LLVM_16: Abi =
    Abi { releases: 16..=18, arguments_version: 2, arguments_have_shape: true, ..LLVM_14 };
const LLVM_19: Abi = Abi {
    releases: 19..=22,
    arguments_version: 3,
    environment_parameter: EnvironmentParameter::First,
    ..LLVM_16
};
const LLVM_23: Abi = Abi {
    releases: 23..=23,
    arguments_version: 5,
    environment_parameter: EnvironmentParameter::Last,
    launch_environment: LaunchEnvironment::BufferFirst,
    kernel_environment_bytes: 40,
    host_kernel_takes_array: true,
    section_offsets_are_bytes: true,
    ..LLVM_19
};

impl Abi {
    /// Oldest first. No release has version 4 of the arguments.
    pub const ALL: &[Self] = &[LLVM_14, LLVM_16, LLVM_19, LLVM_23];

    /// That of the oldest release.
    pub const OLDEST: &Self = &LLVM_14;

    /// The newest release of LLVM that is served.
    #[expect(clippy::indexing_slicing, reason = "the index is checked at compile time")]
    pub const NEWEST_RELEASE: u16 = *Self::ALL[Self::ALL.len() - 1].releases.end();

    /// The one whose launches have this version.
    #[inline]
    pub fn of_arguments(version: u32) -> Option<&'static Self> {
        Self::ALL.iter().find(|abi| abi.arguments_version == version)
    }

    /// That of a release of LLVM.
    pub fn of_release(release: u16) -> Option<&'static Self> {
        Self::ALL.iter().find(|abi| abi.releases.contains(&release))
    }

    /// Whether every kernel takes a launch environment.
    #[inline]
    pub fn passes_environment(&self) -> bool {
        self.environment_parameter != EnvironmentParameter::Absent
    }
}

/// The release of LLVM that a file name such as `libomptarget.so.22.1` belongs to.
pub fn release_of_soname(name: &[u8]) -> Option<u16> {
    Some(super::name::number(name.strip_prefix(b"libomptarget.so.")?)?.0)
}
