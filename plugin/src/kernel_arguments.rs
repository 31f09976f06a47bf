//! `KernelArgsTy`, which the drop-in and the plugin get for a launch.

use std::ffi::{c_char, c_void};

use oxload_core::image::{Abi, EnvironmentParameter};
use oxload_core::kernel::Request;
use oxload_core::queue::{Call, Fallback};
use oxload_core::{Error, Result};

/// A `declare mapper` function. It takes our handle, a base, a start, a size, a map type and a name.
type Mapper = unsafe extern "C" fn(*mut c_void, usize, usize, usize, u64, *const c_char);

/// A construct's map items: one array per field, each of `count` values.
/// `names` and `mappers` may be null.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Arrays {
    pub bases: *mut usize,
    pub begins: *const usize,
    pub sizes: *const usize,
    pub kinds: *const u64,
    pub names: *const *const c_char,
    pub mappers: *const Option<Mapper>,
}

/// The fields that every version of `KernelArgsTy` starts with.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Head {
    version: u32,
    count: u32,
    arrays: Arrays,
    trip_count: u64,
}

/// The fields that follow [`Head`] from clang 16 on.
#[derive(Clone, Copy)]
#[repr(C)]
struct Shape {
    flags: u64,
    teams: [u32; 3],
    threads: [u32; 3],
    shared_bytes: u32,
}

/// One launch's arguments.
#[derive(Clone, Copy)]
pub struct KernelArguments {
    /// The region's items.
    pub arrays: Arrays,
    /// How many there are.
    pub count: usize,
    /// How to call the kernel.
    pub call: Call,
    /// Whether the construct has `nowait`.
    pub is_nowait: bool,
}

impl KernelArguments {
    /// The arguments of a compiler that passes them one by one.
    pub fn from_parts(
        count: u32,
        arrays: Arrays,
        teams: i32,
        threads: i32,
        trip_count: u64,
    ) -> Self {
        let shape = Shape {
            flags: 0,
            teams: [teams as u32, 0, 0],
            threads: [threads as u32, 0, 0],
            shared_bytes: 0,
        };
        Self::new(Abi::OLDEST, Head { version: 1, count, arrays, trip_count }, shape)
    }

    /// Reads the fields that the version has. `teams` and `threads` are used if it has no
    /// [`Shape`].
    ///
    /// # Safety
    ///
    /// `head` must start a whole `KernelArgsTy` of the version that it names.
    #[inline]
    pub unsafe fn read(head: *const Head, teams: i32, threads: i32) -> Result<Self> {
        // SAFETY: every version starts with its number, which says how much there is.
        unsafe {
            let version = (*head).version;
            let abi = Abi::of_arguments(version).ok_or(Error::ArgumentsVersion(version))?;
            let Head { count, arrays, trip_count, .. } = *head;
            Ok(match abi.arguments_have_shape {
                true => Self::new(abi, *head, *head.add(1).cast()),
                false => Self::from_parts(count, arrays, teams, threads, trip_count),
            })
        }
    }

    #[inline]
    fn new(abi: &'static Abi, head: Head, shape: Shape) -> Self {
        /// Bit 0 of the flags is `nowait`, and bits 2 and 3 are `dyn_groupprivate`'s fallback.
        const NOWAIT: u64 = 1;
        const FALLBACK_SHIFT: u32 = 2;
        let Shape { flags, mut teams, mut threads, shared_bytes } = shape;
        // A plain `target` passes -1 teams, and gets one. Other negative values mean the default.
        teams[0] = if teams[0] == u32::MAX { 1 } else { (teams[0] as i32).max(0) as u32 };
        threads[0] = (threads[0] as i32).max(0) as u32;
        let request = Request { teams, threads, trip_count: head.trip_count, shared_bytes };
        let fallback = match flags >> FALLBACK_SHIFT & 0b11 {
            1 => Fallback::Null,
            2 => Fallback::GlobalMemory,
            _ => Fallback::Abort,
        };
        // Where the launch environment is the last parameter, the compiler counts it as an item.
        let extra_items = u32::from(abi.environment_parameter == EnvironmentParameter::Last);
        Self {
            arrays: head.arrays,
            count: head.count.saturating_sub(extra_items) as usize,
            call: Call { request, fallback, abi },
            is_nowait: flags & NOWAIT != 0,
        }
    }
}
