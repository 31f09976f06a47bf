//! The constructors and destructors of an image's globals.
//!
//! Clang 16 lists one kernel for each in the offload entries. Later compilers emit one global per
//! function, holding its address, and one kernel that calls an array of those, which the runtime
//! must build. Their host images need nothing: the dynamic loader runs the constructors.

use core::ffi::CStr;

use super::program::upload;
use super::{Descriptor, Entrypoint, Program, Symbol};
use crate::Result;
use crate::base::storage::List;
use crate::image::{Entry, EntryFlags, Image};
use crate::kernel::{Calls, Kernel};
use crate::queue::Queue;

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

impl Descriptor {
    /// Whether loading or unloading one of its images may run code of the program's.
    pub(super) fn may_have_structors(&self) -> bool {
        let flags = EntryFlags::CONSTRUCTOR | EntryFlags::DESTRUCTOR;
        let is_structor = |entry: Entry| entry.size == 0 && entry.flags.intersects(flags);
        let is_member =
            |name: &[u8]| [INIT, FINI].iter().any(|array| name.starts_with(array.member_prefix));
        let has_array = |image: Image<'_>| {
            image.is_nvptx_bitcode()
                || image.elf().is_some_and(|elf| elf.symbols().any(|it| is_member(it.name())))
        };
        self.entries().is_ok_and(|mut entries| entries.any(is_structor))
            || self.images().flatten().any(has_array)
    }
}

impl<'d> Program<'d> {
    /// Runs the constructors.
    pub fn construct(&self, queue: &mut Queue<'d>) -> Result<()> {
        self.run_array(queue, &INIT)?;
        self.flagged(EntryFlags::CONSTRUCTOR).try_for_each(|kernel| kernel.run_structor(queue))
    }

    /// Runs the destructors.
    pub fn destruct(&self, queue: &mut Queue<'d>) -> Result<()> {
        let mut destructors = List::new(self.device.services().heap, 0)?;
        for kernel in self.flagged(EntryFlags::DESTRUCTOR) {
            destructors.push(kernel)?;
        }
        destructors.iter().rev().try_for_each(|&kernel| kernel.run_structor(queue))?;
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
        let mut members = List::new(heap, 0)?;
        for symbol in elf.symbols().filter(|symbol| symbol.name().starts_with(array.member_prefix))
        {
            // Only the device's copy of the pointer is relocated.
            let function = queue.read_word(self.global(symbol.c_name())?)?;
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

        let (list, calls) =
            (upload(queue, &functions)?, Calls { printf: true, rpc: self.ports.is_some() });
        let kernel = Kernel::structor(*self.module, array.kernel, calls);
        let mut run = || {
            for (bound, address) in
                array.bounds.into_iter().zip([list.range().address(), list.range().end()])
            {
                queue.write_bytes(self.global(bound)?, &address.to_ne_bytes())?;
            }
            Entrypoint::new(self, &kernel).run_structor(queue)
        };
        run().inspect_err(|_| queue.abandon())
    }
}

/// The number that ends a member's name.
fn priority(name: &[u8]) -> u32 {
    let digits = name.rsplit(|&byte| byte == b'_').next().unwrap_or_default();
    str::from_utf8(digits).ok().and_then(|digits| digits.parse().ok()).unwrap_or(u32::MAX)
}
