//! `KernelArgsTy`, which both doors get for a launch.

use oxload_core::backend::Geometry;
use oxload_core::device::Device;
use oxload_core::kernel::{Kernel, Request};
use oxload_core::lane::Call;
use oxload_core::{Error, Result};

use crate::drop_in::Arrays;

const NOWAIT: u64 = 1;
/// The `fallback` modifier of `dyn_groupprivate`, and its value `null`.
const FALLBACK: u64 = 0b1100;
const FALLBACK_NULL: u64 = 0b0100;

/// What version 1, from clang 15, has.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Head {
    version: u32,
    pub count: u32,
    pub arrays: Arrays,
    trip_count: u64,
}

/// What later versions add.
#[derive(Clone, Copy)]
#[repr(C)]
struct Tail {
    flags: u64,
    teams: [u32; 3],
    threads: [u32; 3],
    shared_bytes: u32,
}

/// One launch's arguments.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct KernelArguments {
    pub head: Head,
    tail: Tail,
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
        let tail = Tail {
            flags: 0,
            teams: [teams as u32, 0, 0],
            threads: [threads as u32, 0, 0],
            shared_bytes: 0,
        };
        Self { head: Head { version: 1, count, arrays, trip_count }, tail }
    }

    /// Reads as much as the version has. `teams` and `threads` stand in for what version 1 lacks.
    ///
    /// # Safety
    ///
    /// `arguments` must be the compiler's.
    #[inline]
    pub unsafe fn read(arguments: *const Self, teams: i32, threads: i32) -> Result<Self> {
        // SAFETY: every version starts with its number, which says how much there is.
        unsafe {
            match *arguments.cast::<u32>() {
                1 => {
                    let Head { count, arrays, trip_count, .. } = *arguments.cast::<Head>();
                    Ok(Self::from_parts(count, arrays, teams, threads, trip_count))
                }
                2 | 3 => Ok(*arguments),
                version => Err(Error::ArgumentsVersion(version)),
            }
        }
    }

    /// Whether the construct has `nowait`.
    pub fn is_nowait(&self) -> bool {
        self.tail.flags & NOWAIT != 0
    }

    /// As [`call`](Self::call), but with no dynamic shared memory if `kernel` cannot have what was
    /// asked for, and the construct can do without.
    #[inline]
    pub fn call_of(&self, kernel: &Kernel, device: &Device) -> Call {
        let mut call = self.call();
        let asked = Geometry { shared_bytes: self.tail.shared_bytes, ..Geometry::linear(1, 1) };
        if self.tail.flags & FALLBACK == FALLBACK_NULL
            && let Err(Error::SharedMemory(_)) = kernel.prepare(device.backend(), &asked)
        {
            call.request.shared_bytes = 0;
        }
        call
    }

    /// How to call the kernel.
    pub fn call(&self) -> Call {
        let Tail { mut teams, mut threads, shared_bytes, .. } = self.tail;
        // A plain `target` asks for -1 teams, and gets one. Other negative values ask for nothing.
        teams[0] = if teams[0] == u32::MAX { 1 } else { (teams[0] as i32).max(0) as u32 };
        threads[0] = (threads[0] as i32).max(0) as u32;
        let request = Request { teams, threads, trip_count: self.head.trip_count, shared_bytes };
        Call { request, takes_environment: self.head.version >= 3 }
    }
}
