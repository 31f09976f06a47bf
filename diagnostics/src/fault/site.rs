//! Where a kernel faulted, in the terms of its source.

use std::fmt::{self, Display, Formatter};

use oxload_core::image::{Elf, KernelName, RegionName, SymbolKind};
use oxload_text::{Demangled, Escaped, Readable};

use super::dump::{Dump, Thread};
use super::source::{self, SourceLine};

/// One level of a call stack.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame {
    /// The function's mangled name. On a GPU, code that was inlined counts as its caller's.
    pub function: Vec<u8>,
    /// Known if the image has line tables.
    pub source: Option<SourceLine>,
}

impl Frame {
    /// The `target` region that the function is, or was outlined from.
    pub fn region(&self) -> Option<RegionName<'_>> {
        region_of(&self.function)
    }
}

pub fn region_of(function: &[u8]) -> Option<RegionName<'_>> {
    match KernelName::split(function) {
        KernelName::Region(region) => Some(RegionName { suffix: b"", ..region }),
        _ => None,
    }
}

impl Display for Frame {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match KernelName::split(&self.function) {
            KernelName::Region(RegionName { parent, line, .. }) => {
                write!(f, "omp target in {} @ {line}", Demangled(parent))
            }
            KernelName::Internalized(_) => Readable(&self.function).fmt(f),
            KernelName::Other(name) => Demangled(name).fmt(f),
        }?;
        let Some(SourceLine { file, line }) = &self.source else { return Ok(()) };
        write!(f, " at {}:{line}", Escaped(file))
    }
}

/// Where a kernel faulted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FaultSite {
    /// The kernel's name, unless the thread has ended and several kernels share the function.
    pub kernel: Option<Vec<u8>>,
    /// The thread, unless it has ended.
    pub thread: Option<Thread>,
    /// The faulting instruction, then its callers.
    pub frames: Vec<Frame>,
}

impl FaultSite {
    /// Reads a core dump. An incomplete one gives `None`.
    pub fn read(dump: &[u8]) -> Option<Self> {
        let dump = Dump::parse(dump)?;
        let exception = dump.exception()?;
        let images: Vec<_> = dump.images().filter_map(|image| Elf::parse(image).ok()).collect();

        let in_kernel = exception.entry.or(exception.stack.last().copied())?;
        let kernel = images
            .iter()
            .flat_map(|image| source::functions_at(image, in_kernel))
            .find(|function| function.kind() == SymbolKind::Kernel);
        let frame = |&address| {
            images.iter().find_map(|image| {
                let function = source::own_name(source::functions_at(image, address).first()?);
                Some(Frame { function: function.to_vec(), source: source::line_at(image, address) })
            })
        };
        Some(Self {
            kernel: kernel.map(|kernel| kernel.name().to_vec()),
            thread: exception.thread,
            frames: exception.stack.iter().filter_map(frame).collect(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    // From an H200 with driver 580, less the registers and the driver's own cubins.
    const LOAD: &[u8] = include_bytes!("samples/load.dump");
    const LAST_STORE: &[u8] = include_bytes!("samples/last-store.dump");
    const TRAP: &[u8] = include_bytes!("samples/trap.dump");

    fn site(kernel: &str, file: &str, line: u64, thread: Option<(u32, u32)>) -> Option<FaultSite> {
        let source = SourceLine { file: format!("/home/user/fault-demo/{file}").into(), line };
        Some(FaultSite {
            kernel: Some(kernel.into()),
            thread: thread.map(|(block, x)| Thread {
                block: [block, 0, 0],
                first: [x, 0, 0],
                last: [x, 0, 0],
            }),
            frames: vec![Frame { function: kernel.into(), source: Some(source) }],
        })
    }

    #[test]
    fn a_load_has_its_line_and_thread() {
        assert_eq!(FaultSite::read(LOAD), site("load", "k.cu", 3, Some((2, 5))));
    }

    #[test]
    fn a_store_that_outlived_its_thread_keeps_its_line() {
        assert_eq!(FaultSite::read(LAST_STORE), site("store", "k.cu", 2, None));
    }

    #[test]
    fn a_trap_has_its_own_line_and_not_the_next_instructions() {
        let kernel = "__omp_offloading_fe00_5102f7_main_l10";
        assert_eq!(FaultSite::read(TRAP), site(kernel, "fault.c", 14, Some((5, 28))));
    }

    #[test]
    fn several_active_threads_give_a_range() {
        // The warp's masks of valid and of active lanes, and its mark of a trap.
        let warp = [u32::MAX, 1 << 28, 1].map(u32::to_le_bytes).concat();
        let at = TRAP.windows(warp.len()).position(|fields| fields == warp).unwrap();
        let mut dump = TRAP.to_vec();
        dump[at + 4] = 0b100;
        let thread = Thread { block: [5, 0, 0], first: [2, 0, 0], last: [28, 0, 0] };
        assert_eq!(FaultSite::read(&dump).unwrap().thread, Some(thread));
    }

    #[test]
    fn an_unfinished_dump_has_no_site() {
        for length in (0..TRAP.len()).step_by(61) {
            assert_eq!(FaultSite::read(&TRAP[..length]), None);
        }
    }

    #[test]
    fn a_damaged_dump_causes_no_panic() {
        let mut unreadable = 0;
        for at in (0..LOAD.len()).step_by(7) {
            let mut dump = LOAD.to_vec();
            dump[at] = !dump[at];
            unreadable += usize::from(FaultSite::read(&dump).is_none());
        }
        assert!(unreadable > 0);
    }
}
