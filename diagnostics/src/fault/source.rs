//! From a device address to a function, a file and a line.

use gimli::{DebugLine, DebugLineOffset, LineProgramHeader, LineRow, LittleEndian};
use oxload_core::image::{Elf, Symbol, SymbolKind};

type Reader<'a> = gimli::EndianSlice<'a, LittleEndian>;

/// A line of a source file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceLine {
    /// The file, with its directory.
    pub file: Vec<u8>,
    /// Counted from 1.
    pub line: u64,
}

/// The functions of `image` that hold `address`, smallest first. There can be two, as `ptxas`
/// may put a device function inside its kernel.
pub fn functions_at<'a>(image: &Elf<'a>, address: u64) -> Vec<Symbol<'a>> {
    let mut functions: Vec<_> = image
        .symbols()
        .filter(|symbol| matches!(symbol.kind(), SymbolKind::Kernel | SymbolKind::Function))
        .filter(|symbol| address.checked_sub(symbol.value()).is_some_and(|at| at < symbol.size()))
        .collect();
    functions.sort_by_key(Symbol::size);
    functions
}

/// A function's own name: one that lies inside a kernel is called `$<kernel>$<function>`.
pub fn own_name<'a>(function: &Symbol<'a>) -> &'a [u8] {
    let name = function.name();
    let nested = name.strip_prefix(b"$").and_then(|rest| rest.splitn(2, |&b| b == b'$').nth(1));
    nested.unwrap_or(name)
}

/// The line that `address` was compiled from, if `image` has line tables.
///
/// An optimised cubin has no `.debug_info` to list its line programs, so they are read in turn.
pub fn line_at(image: &Elf<'_>, address: u64) -> Option<SourceLine> {
    let programs = DebugLine::new(image.section(".debug_line")?, LittleEndian);
    let mut offset = 0;
    loop {
        let program = programs.program(DebugLineOffset(offset), 8, None, None).ok()?;
        let header = program.header();
        offset += usize::from(header.format().initial_length_size()) + header.unit_length();

        let mut rows = program.rows();
        let mut start: Option<LineRow> = None;
        while let Ok(Some((header, row))) = rows.next_row() {
            if let Some(start) = start.filter(|s| (s.address()..row.address()).contains(&address)) {
                return source_line(header, &start);
            }
            // Line 0 marks what the optimiser merged or made up: the line before is the best hint.
            start = match row.line() {
                _ if row.end_sequence() => None,
                None => start,
                Some(_) => Some(*row),
            };
        }
    }
}

fn source_line(header: &LineProgramHeader<Reader<'_>>, row: &LineRow) -> Option<SourceLine> {
    let text = |value| match value {
        gimli::AttributeValue::<Reader<'_>>::String(text) => Some(text.slice()),
        _ => None,
    };
    let entry = row.file(header)?;
    let name = text(entry.path_name())?;
    let file = match entry.directory(header).and_then(text) {
        Some(directory) if !name.starts_with(b"/") => [directory, name].join(&b'/'),
        _ => name.to_vec(),
    };
    Some(SourceLine { file, line: row.line()?.get() })
}
