//! The constructors and destructors of an image's globals.
//!
//! Clang 16 lists one kernel for each in the offload entries. Later compilers emit one global per
//! function, holding its address, and one kernel that calls an array of those, which the runtime
//! must build. Their host images need nothing: the dynamic loader runs the constructors.

#![allow(unsafe_code, reason = "it launches an image's constructors")]

use core::ffi::CStr;
use core::iter;

use super::program::upload;
use super::{Entrypoint, Program, Symbol};
use crate::base::storage::List;
use crate::driver::Geometry;
use crate::image::{Abi, EntryFlags};
use crate::kernel::{Calls, Kernel, Request};
use crate::pool::Place;
use crate::queue::{Call, Fallback, Queue};
use crate::{Error, Result};

/// The symbols of the init array or of the fini array.
struct Array {
    kernel: &'static CStr,
    member_prefix: &'static [u8],
    bounds: [&'static CStr; 2],
}

const INIT: Array = Array {
    kernel: c"nvptx$device$init",
    member_prefix: b"__init_array_object_",
    bounds: [c"__init_array_start", c"__init_array_end"],
};
const FINI: Array = Array {
    kernel: c"nvptx$device$fini",
    member_prefix: b"__fini_array_object_",
    bounds: [c"__fini_array_start", c"__fini_array_end"],
};

impl<'d> Program<'d> {
    /// Runs the constructors.
    pub fn construct(&self, queue: &mut Queue<'d>) -> Result<()> {
        self.run_array(queue, &INIT)?;
        self.flagged(EntryFlags::CONSTRUCTOR).try_for_each(|kernel| run_alone(queue, kernel))
    }

    /// Runs the destructors.
    pub fn destruct(&self, queue: &mut Queue<'d>) -> Result<()> {
        let mut destructors = List::new(self.device.services().heap, 0)?;
        for kernel in self.flagged(EntryFlags::DESTRUCTOR) {
            destructors.push(kernel)?;
        }
        destructors.iter().rev().try_for_each(|&kernel| run_alone(queue, kernel))?;
        self.run_array(queue, &FINI)
    }

    fn flagged(&self, flag: EntryFlags) -> impl Iterator<Item = Entrypoint<'_, 'd>> {
        self.symbols().filter_map(move |(entry, symbol)| match symbol {
            Symbol::Kernel(kernel) if entry.flags.contains(flag) => Some(kernel),
            _ => None,
        })
    }

    fn run_array(&self, queue: &mut Queue<'d>, array: &Array) -> Result<()> {
        let (device, heap) = (self.device, self.device.services().heap);
        let Some(elf) = self.image.elf().filter(|_| device.properties().is_gpu()) else {
            return Ok(());
        };
        let address_of = |name: &CStr| {
            let range = self.global(name)?.ok_or(Error::MissingGlobal(name.into()))?;
            Ok::<_, Error>(Place::foreign(range.start))
        };

        let mut members = List::new(heap, 0)?;
        for symbol in elf.symbols().filter(|symbol| symbol.name().starts_with(array.member_prefix))
        {
            // SAFETY: the global is a pointer to a function. Only the device's copy is relocated.
            let function = unsafe { queue.read_word(address_of(symbol.c_name())?) }?;
            members.push((priority(symbol.name()), members.len(), function))?;
        }
        if members.is_empty() {
            return Ok(());
        }
        members.sort_unstable();
        let mut functions = List::new(heap, members.len())?;
        for &(.., function) in members.iter() {
            functions.push(function)?;
        }

        let [start, end] = [address_of(array.bounds[0])?, address_of(array.bounds[1])?];
        let (list, kernel) = (
            upload(queue, &functions)?,
            Kernel::new(
                *self.module,
                array.kernel,
                Calls { printf: true, rpc: self.ports.is_some() },
            ),
        );
        // SAFETY: the bounds are pointers, the kernel takes nothing, and the list outlives its run.
        let mut run = || unsafe {
            queue.write_word(start, list.block().place().address)?;
            queue.write_word(end, list.block().end())?;
            queue.launch(&kernel, &Geometry::linear(1, 1), &[])
        };
        run().and_then(|()| queue.wait()).inspect_err(|_| queue.abandon())
    }
}

/// The number that ends a member's name.
fn priority(name: &[u8]) -> u32 {
    let digits = name.rsplit(|&byte| byte == b'_').next().unwrap_or_default();
    str::from_utf8(digits).ok().and_then(|digits| digits.parse().ok()).unwrap_or(u32::MAX)
}

fn run_alone<'d>(queue: &mut Queue<'d>, kernel: Entrypoint<'_, 'd>) -> Result<()> {
    let call = Call { request: Request::default(), fallback: Fallback::Abort, abi: Abi::OLDEST };
    // SAFETY: a constructor or destructor takes nothing. It is bare, so it gets one thread.
    unsafe { kernel.call(queue, &call, iter::empty::<usize>()) }?;
    queue.wait()
}
