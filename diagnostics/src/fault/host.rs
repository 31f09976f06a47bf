//! Looks at the program's memory without trusting that it is there.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::File;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::sync::{LazyLock, Mutex, PoisonError};

use memmap2::Mmap;
use oxload_core::base::loaded::LoadedFile;
use oxload_core::image::{Elf, SymbolKind};

/// Fills `buffer` from `address`, and returns whether it could. Watchpoints do not see this.
pub fn read_host(address: usize, buffer: &mut [u8]) -> bool {
    // One call moves less than 2 GiB.
    const MOST: usize = 1 << 30;
    buffer.chunks_mut(MOST).enumerate().all(|(index, part)| {
        let local = libc::iovec { iov_base: part.as_mut_ptr().cast(), iov_len: part.len() };
        let remote = libc::iovec { iov_base: (address + index * MOST) as _, ..local };
        // SAFETY: `part` is writable, and Linux checks the other range.
        let read = unsafe { libc::process_vm_readv(libc::getpid(), &local, 1, &remote, 1, 0) };
        read == part.len().cast_signed()
    })
}

/// A function, with its name, or a variable.
#[derive(Clone)]
struct Symbol {
    extent: Range<usize>,
    function: Option<Vec<u8>>,
}

/// The global or static variable that holds `address`, unless its file is stripped.
pub fn variable_at(address: usize) -> Option<Range<usize>> {
    symbol_at(address).filter(|symbol| symbol.function.is_none()).map(|symbol| symbol.extent)
}

/// The name of the function that starts at `address`, unless its file is stripped.
pub fn function_at(address: usize) -> Option<Vec<u8>> {
    symbol_at(address).filter(|symbol| symbol.extent.start == address)?.function
}

fn symbol_at(address: usize) -> Option<Symbol> {
    static BY_PATH: LazyLock<Mutex<HashMap<Vec<u8>, Vec<Symbol>>>> = LazyLock::new(Mutex::default);
    let (path, bias) = LoadedFile::find_map(|file| {
        file.holds(address).then(|| (file.path().to_bytes().to_vec(), file.bias()))
    })?;
    let mut by_path = BY_PATH.lock().unwrap_or_else(PoisonError::into_inner);
    let symbols =
        by_path.entry(path).or_insert_with_key(|path| symbols_of(path).unwrap_or_default());
    let next = symbols.partition_point(|symbol| bias + symbol.extent.start <= address);
    let Symbol { extent, function } = symbols[..next].last()?.clone();
    let extent = bias + extent.start..bias + extent.end;
    extent.contains(&address).then_some(Symbol { extent, function })
}

fn symbols_of(path: &[u8]) -> Option<Vec<Symbol>> {
    let file =
        File::open(OsStr::from_bytes(if path.is_empty() { b"/proc/self/exe" } else { path }));
    // SAFETY: the file is loaded already, so changing it would break the program as well.
    let bytes = unsafe { Mmap::map(&file.ok()?) }.ok()?;
    let all = Elf::parse(&bytes).ok()?.symbols();
    let sized = all.filter(|it| it.kind() != SymbolKind::Other && it.is_defined() && it.size() > 0);
    let mut symbols: Vec<_> = sized
        .map(|symbol| Symbol {
            extent: symbol.value() as usize..(symbol.value() + symbol.size()) as usize,
            function: (symbol.kind() != SymbolKind::Variable).then(|| symbol.name().into()),
        })
        .collect();
    symbols.sort_unstable_by_key(|symbol| (symbol.extent.start, symbol.extent.end));
    Some(symbols)
}
