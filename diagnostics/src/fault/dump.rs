//! The driver's GPU core dump: which instruction faulted, and in which thread.
//!
//! A dump is an ELF file whose sections are tables, laid out as in cuda-gdb's `cudacoredump.h`.
//! Each table describes one row of its parent: SM, block, warp, thread, call stack. Newer drivers
//! lengthen the rows, so a field past a row's end is simply absent.

use object::LittleEndian as LE;
use object::elf::{FileHeader64, SectionHeader64};
use object::read::elf::{FileHeader, SectionHeader};

/// Section types.
mod kind {
    pub const IMAGE: u32 = 0x8000_0007;
    pub const CALL_STACK: u32 = 0x8000_0008;
    pub const SMS: u32 = 0x8000_000b;
    pub const GRIDS: u32 = 0x8000_000c;
    pub const WARPS: u32 = 0x8000_000e;
    pub const THREADS: u32 = 0x8000_000f;
}

/// The offsets of the fields that are read, named after their table.
mod field {
    pub const SM_HAS_ERROR_PC: usize = 12;
    pub const SM_ERROR_PC: usize = 16;
    pub const GRID_ID: usize = 0;
    pub const GRID_ENTRY: usize = 24;
    pub const BLOCK_GRID_ID: usize = 0;
    pub const BLOCK_INDEX: usize = 8;
    pub const WARP_ERROR_PC: usize = 0;
    pub const WARP_ACTIVE_LANES: usize = 16;
    pub const WARP_TRAPPED: usize = 20;
    pub const WARP_HAS_ERROR_PC: usize = 24;
    pub const THREAD_PC: usize = 0;
    pub const THREAD_LANE: usize = 16;
    pub const THREAD_INDEX: usize = 20;
    pub const THREAD_EXCEPTION: usize = 32;
    pub const FRAME_RETURN_ADDRESS: usize = 8;
}

/// Where in its grid the faulting thread stands. The hardware blames every active thread of a warp.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Thread {
    /// The block's index.
    pub block: [u32; 3],
    /// The lowest index in the block that it may have.
    pub first: [u32; 3],
    /// The highest.
    pub last: [u32; 3],
}

/// A fault, in device addresses.
pub struct Exception {
    /// An address inside the faulting instruction, then one inside each call that led there.
    pub stack: Vec<u64>,
    /// The start of the kernel that was running.
    pub entry: Option<u64>,
    /// A store faults after it was issued, by when its thread may have ended.
    pub thread: Option<Thread>,
}

/// A core dump.
pub struct Dump<'a> {
    file: &'a [u8],
    sections: &'a [SectionHeader64<LE>],
}

/// One row of one table.
#[derive(Clone, Copy)]
struct Row<'a> {
    section: usize,
    index: usize,
    bytes: &'a [u8],
}

impl Row<'_> {
    fn u32(&self, at: usize) -> Option<u32> {
        self.bytes.get(at..)?.first_chunk().copied().map(u32::from_le_bytes)
    }

    fn u64(&self, at: usize) -> Option<u64> {
        self.bytes.get(at..)?.first_chunk().copied().map(u64::from_le_bytes)
    }

    fn is_set(&self, at: usize) -> bool {
        self.u32(at).is_some_and(|flag| flag != 0)
    }

    fn xyz(&self, at: usize) -> Option<[u32; 3]> {
        Some([self.u32(at)?, self.u32(at + 4)?, self.u32(at + 8)?])
    }
}

impl<'a> Dump<'a> {
    /// Reads the section table, which the driver writes last.
    pub fn parse(file: &'a [u8]) -> Option<Self> {
        let sections = FileHeader64::<LE>::parse(file).ok()?.section_headers(LE, file).ok()?;
        Some(Self { file, sections })
    }

    /// The loaded cubins, relocated to their device addresses.
    pub fn images(&self) -> impl Iterator<Item = &'a [u8]> {
        self.sections_of(kind::IMAGE).filter_map(|at| self.sections[at].data(LE, self.file).ok())
    }

    /// The fault that the dump was written for; one of them, if there were several.
    pub fn exception(&self) -> Option<Exception> {
        self.all(kind::WARPS).find_map(|warp| self.in_warp(warp)).or_else(|| {
            let sm = self.all(kind::SMS).find(|sm| sm.is_set(field::SM_HAS_ERROR_PC))?;
            Some(Exception { stack: vec![sm.u64(field::SM_ERROR_PC)?], entry: None, thread: None })
        })
    }

    fn in_warp(&self, warp: Row<'a>) -> Option<Exception> {
        let faulted = warp.is_set(field::WARP_HAS_ERROR_PC);
        if !faulted && !warp.is_set(field::WARP_TRAPPED) {
            return None;
        }
        let active = warp.u32(field::WARP_ACTIVE_LANES)?;
        let is_active = |lane| active.checked_shr(lane).is_some_and(|lanes| lanes & 1 == 1);
        let is_blamed = |thread: &Row<'_>| match faulted {
            true => thread.is_set(field::THREAD_EXCEPTION),
            false => thread.u32(field::THREAD_LANE).is_some_and(is_active),
        };
        let mut threads = self.children(warp, kind::THREADS).filter(is_blamed);
        let thread = threads.next()?;
        let last = threads.last().unwrap_or(thread);

        // A trapped thread and a return address both point just past their instruction.
        let instruction = match faulted {
            true => warp.u64(field::WARP_ERROR_PC)?,
            false => thread.u64(field::THREAD_PC)?.checked_sub(1)?,
        };
        let calls = self.children(thread, kind::CALL_STACK);
        let calls = calls.filter_map(|call| call.u64(field::FRAME_RETURN_ADDRESS)?.checked_sub(1));

        let block = self.parent(warp)?;
        let grid_id = block.u64(field::BLOCK_GRID_ID);
        let grid = self.all(kind::GRIDS).find(|grid| grid.u64(field::GRID_ID) == grid_id);
        Some(Exception {
            stack: [instruction].into_iter().chain(calls).collect(),
            entry: grid.and_then(|grid| grid.u64(field::GRID_ENTRY)),
            thread: Some(Thread {
                block: block.xyz(field::BLOCK_INDEX)?,
                first: thread.xyz(field::THREAD_INDEX)?,
                last: last.xyz(field::THREAD_INDEX)?,
            }),
        })
    }

    fn sections_of(&self, kind: u32) -> impl Iterator<Item = usize> {
        (0..self.sections.len()).filter(move |&at| self.sections[at].sh_type(LE).0 == kind)
    }

    fn rows(&self, section: usize) -> impl Iterator<Item = Row<'a>> + use<'a> {
        let table = self.sections.get(section).and_then(|header| {
            let row_size = usize::try_from(header.sh_entsize(LE)).ok().filter(|&size| size > 0)?;
            Some(header.data(LE, self.file).ok()?.chunks_exact(row_size))
        });
        let rows = table.into_iter().flatten().enumerate();
        rows.map(move |(index, bytes)| Row { section, index, bytes })
    }

    fn all(&self, kind: u32) -> impl Iterator<Item = Row<'a>> {
        self.sections_of(kind).flat_map(|section| self.rows(section))
    }

    /// The section and the row that the table `section` describes.
    fn owner(&self, section: usize) -> (usize, usize) {
        let header = &self.sections[section];
        (header.sh_link(LE) as usize, header.sh_info(LE) as usize)
    }

    fn parent(&self, row: Row<'a>) -> Option<Row<'a>> {
        let (section, index) = self.owner(row.section);
        self.rows(section).nth(index)
    }

    fn children(&self, row: Row<'a>, kind: u32) -> impl Iterator<Item = Row<'a>> {
        let table = self.sections_of(kind).find(|&at| self.owner(at) == (row.section, row.index));
        table.into_iter().flat_map(|section| self.rows(section))
    }
}
