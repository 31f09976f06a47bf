//! The executable and its libraries: where they lie, and their symbols.
//!
//! Nothing here allocates or takes the lock that `dlopen` and `dlsym` take. So it is safe in a
//! signal handler, and on a thread that a library's constructor is waiting for.

#![allow(unsafe_code, reason = "it reads the dynamic loader's tables")]

use core::ffi::{CStr, c_char, c_int, c_void};
use core::ops::Range;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Relaxed, Release};
use core::{iter, slice};

use libc::{Elf64_Sym, dl_phdr_info};

use crate::Text;
use crate::image::release_of_soname;

/// The executable, or a library.
#[derive(Clone, Debug)]
pub struct LoadedFile {
    /// All of its addresses.
    pub extent: Range<usize>,
    /// Its path, which is empty for the executable.
    pub path: Text,
}

/// A loaded file as `dl_iterate_phdr` describes it, valid during the callback.
#[derive(Clone, Copy)]
pub struct Listed<'a>(&'a dl_phdr_info);

impl LoadedFile {
    /// The file with a segment that contains `address`.
    pub fn at(address: usize) -> Option<Self> {
        Self::find_map(|file| {
            let extent =
                file.segments().reduce(|all, it| all.start.min(it.start)..all.end.max(it.end))?;
            file.holds(address).then(|| Self { extent, path: Text::new(file.0.dlpi_name) })
        })
    }

    /// Calls `ask` on each file in load order, and returns the first `Some`.
    pub fn find_map<T>(mut ask: impl FnMut(Listed<'_>) -> Option<T>) -> Option<T> {
        type Visit<'a> = &'a mut dyn FnMut(Listed<'_>) -> bool;
        unsafe extern "C" fn call(file: *mut dl_phdr_info, _: usize, visit: *mut c_void) -> c_int {
            // SAFETY: `file` is valid during this callback, and `visit` is the `Visit` that
            // `find_map` passed to `dl_iterate_phdr`.
            unsafe { (*visit.cast::<Visit<'_>>())(Listed(&*file)) }.into()
        }
        let mut answer = None;
        let mut visit: Visit<'_> = &mut |file| {
            answer = ask(file);
            answer.is_some()
        };
        // SAFETY: `call` casts its last argument back to `Visit`, and `visit` outlives the call.
        unsafe { libc::dl_iterate_phdr(Some(call), (&raw mut visit).cast()) };
        answer
    }

    /// The [release](Listed::llvm_release) of the file that holds `text`.
    pub(crate) fn llvm_release_at(text: Text) -> Option<u16> {
        Self::find_map(|file| file.holds(text.address()).then(|| file.llvm_release()))?
    }

    /// Whether the process runs under Valgrind.
    pub fn is_under_valgrind() -> bool {
        Self::find_map(|file| file.name().starts_with(b"vgpreload_").then_some(())).is_some()
    }

    /// The address of the first function or variable called `name` that any file exports.
    pub fn symbol(name: &CStr) -> Option<usize> {
        Self::find_map(|file| Some(file.symbols()?.find(name)?.start))
    }
}

impl<'a> Listed<'a> {
    fn headers(self) -> &'a [libc::Elf64_Phdr] {
        // SAFETY: `dlpi_phdr` points to `dlpi_phnum` headers, which stay mapped for `'a`.
        unsafe { slice::from_raw_parts(self.0.dlpi_phdr, self.0.dlpi_phnum.into()) }
    }

    fn range_of(self, header: &libc::Elf64_Phdr) -> Range<usize> {
        let start = self.0.dlpi_addr.wrapping_add(header.p_vaddr) as usize;
        start..start + header.p_memsz as usize
    }

    /// The address ranges of its `PT_LOAD` segments.
    pub fn segments(self) -> impl Iterator<Item = Range<usize>> {
        let loaded = self.headers().iter().filter(|it| it.p_type == libc::PT_LOAD);
        loaded.map(move |it| self.range_of(it))
    }

    /// Whether `address` is in one of its segments.
    pub fn holds(self, address: usize) -> bool {
        self.segments().any(|segment| segment.contains(&address))
    }

    /// Its path, which is empty for the executable.
    pub fn path(self) -> &'a CStr {
        // SAFETY: `dlpi_name` is a C string that stays valid for `'a`.
        unsafe { CStr::from_ptr(self.0.dlpi_name) }
    }

    /// The last part of its path.
    pub fn name(self) -> &'a [u8] {
        self.path().to_bytes().rsplit(|&byte| byte == b'/').next().unwrap_or_default()
    }

    /// Whether `address` is in a segment that is read-only, at least after relocation.
    pub fn is_constant(self, address: usize) -> bool {
        let is_read_only = |it: &&libc::Elf64_Phdr| {
            it.p_type == libc::PT_GNU_RELRO
                || it.p_type == libc::PT_LOAD && it.p_flags & libc::PF_W == 0
        };
        self.headers().iter().filter(is_read_only).any(|it| self.range_of(it).contains(&address))
    }

    /// The bytes of its segments that are not writable, which hold its string literals.
    pub fn constants(self) -> impl Iterator<Item = &'a [u8]> {
        let is_constant = |it: &&libc::Elf64_Phdr| {
            it.p_type == libc::PT_LOAD && it.p_flags & (libc::PF_R | libc::PF_W) == libc::PF_R
        };
        let ranges = self.headers().iter().filter(is_constant).map(move |it| self.range_of(it));
        // SAFETY: the segment stays mapped for `'a`, and nothing writes to it.
        ranges.map(|range| unsafe { slice::from_raw_parts(range.start as *const u8, range.len()) })
    }

    /// The release of LLVM whose libomptarget it was linked with.
    pub fn llvm_release(self) -> Option<u16> {
        self.symbols()?.needed().find_map(|name| release_of_soname(name.to_bytes()))
    }

    /// The load bias: the difference between its addresses in memory and in the file.
    pub fn bias(self) -> usize {
        self.0.dlpi_addr as usize
    }

    /// How many files the process has ever loaded.
    pub fn loads(self) -> u64 {
        self.0.dlpi_adds
    }

    /// Its dynamic symbols, unless it has no GNU hash table.
    pub fn symbols(self) -> Option<Symbols<'a>> {
        let dynamic = self.headers().iter().find(|header| header.p_type == libc::PT_DYNAMIC)?;
        // SAFETY: that is the file's dynamic section, and the loader keeps the file mapped.
        unsafe { Symbols::new(self.bias(), self.range_of(dynamic).start as _) }
    }
}

/// One of a file's two tables of relocations.
#[derive(Clone, Copy)]
enum Relocations {
    /// `DT_JMPREL`: the GOT entries of calls, which the loader may not have bound yet.
    Calls,
    /// `DT_RELA`: other GOT entries, and the first values of the program's own variables.
    Data,
}

impl Relocations {
    const ALL: &'static [Self] = &[Self::Calls, Self::Data];

    /// The dynamic tags of the table's address and size.
    fn tags(self) -> (usize, usize) {
        match self {
            Self::Calls => (23, 2),
            Self::Data => (7, 8),
        }
    }
}

/// A loaded file's dynamic symbols.
#[derive(Clone, Copy)]
pub struct Symbols<'a> {
    bias: usize,
    dynamic: *const [usize; 2],
    symbols: *const Elf64_Sym,
    names: *const c_char,
    buckets: &'a [u32],
    /// The symbols before this index are not in the hash table.
    first_hashed: usize,
    /// The hash of each symbol from there on, whose lowest bit ends a bucket's chain.
    hashes: *const u32,
}

impl<'a> Symbols<'a> {
    /// # Safety
    ///
    /// `dynamic` must be the dynamic section of a file that stays loaded at `bias` for `'a`.
    pub(crate) unsafe fn new(bias: usize, dynamic: *const [usize; 2]) -> Option<Self> {
        const DT_STRTAB: usize = 5;
        const DT_SYMTAB: usize = 6;
        const DT_GNU_HASH: usize = 0x6fff_fef5;
        // SAFETY: the section ends with a tag of zero, and names the tables that the loader uses.
        unsafe {
            let entries = entries_of(dynamic);
            let table = |wanted| {
                let [_, address] = entries.clone().find(|&[tag, _]| tag == wanted)?;
                // The loader cannot relocate a read-only section, such as the vDSO's.
                Some(if address < bias { bias + address } else { address })
            };
            let header = table(DT_GNU_HASH)? as *const u32;
            let [buckets, first_hashed, filter_words] =
                [0, 1, 2].map(|at| header.add(at).read() as usize);
            let buckets = slice::from_raw_parts(header.add(4 + 2 * filter_words), buckets);
            Some(Self {
                bias,
                dynamic,
                symbols: table(DT_SYMTAB)? as _,
                names: table(DT_STRTAB)? as _,
                buckets,
                first_hashed,
                hashes: buckets.as_ptr_range().end,
            })
        }
    }

    fn get(self, index: usize) -> (&'a CStr, &'a Elf64_Sym) {
        // SAFETY: `index` is from a relocation or a hash chain, so it is in the symbol table.
        unsafe {
            let symbol = &*self.symbols.add(index);
            (CStr::from_ptr(self.names.add(symbol.st_name as usize)), symbol)
        }
    }

    /// The memory of the function or variable `name`, if the file defines it.
    pub fn find(self, name: &CStr) -> Option<Range<usize>> {
        let add = |hash: u32, &byte: &u8| hash.wrapping_mul(33).wrapping_add(byte.into());
        let hash = name.to_bytes().iter().fold(5381, add);
        let first = self.buckets[(hash as usize).checked_rem(self.buckets.len())?] as usize;
        // SAFETY: each symbol of a chain has a hash.
        let is_last =
            |index: usize| unsafe { self.hashes.add(index - self.first_hashed).read() } & 1 != 0;
        let chain = iter::successors((first != 0).then_some(first), |&index| {
            (!is_last(index)).then_some(index + 1)
        });
        let (_, symbol) = chain
            .map(|index| self.get(index))
            .find(|(own, symbol)| *own == name && symbol.st_shndx != 0)?;
        let start = self.bias + symbol.st_value as usize;
        Some(start..start + symbol.st_size as usize)
    }

    /// The libraries that the file needs (`DT_NEEDED`).
    pub fn needed(self) -> impl Iterator<Item = &'a CStr> {
        const DT_NEEDED: usize = 1;
        // SAFETY: the dynamic section stays mapped for `'a`, and each `DT_NEEDED` value is an
        // offset into the string table.
        unsafe {
            let needed = entries_of(self.dynamic).filter(|&[tag, _]| tag == DT_NEEDED);
            needed.map(move |[_, offset]| CStr::from_ptr(self.names.add(offset)))
        }
    }

    /// How many functions the loader calls as it loads the file.
    pub fn constructor_count(self) -> usize {
        const DT_INIT_ARRAYSZ: usize = 27;
        self.value(DT_INIT_ARRAYSZ).unwrap_or(0) / size_of::<usize>()
    }

    fn value(self, wanted: usize) -> Option<usize> {
        // SAFETY: the dynamic section stays mapped for `'a`.
        unsafe { entries_of(self.dynamic) }.find(|&[tag, _]| tag == wanted).map(|[_, value]| value)
    }

    /// Each relocation in `tables` against an undefined symbol, with that symbol's name.
    fn relocations(
        self,
        tables: &'static [Relocations],
    ) -> impl Iterator<Item = (&'a libc::Elf64_Rela, &'a CStr)> {
        let tables = tables.iter().filter_map(move |&kind| {
            let (table, size) = kind.tags();
            let (table, bytes) = self.value(table).zip(self.value(size))?;
            let table = (if table < self.bias { self.bias + table } else { table })
                as *const libc::Elf64_Rela;
            // SAFETY: the loader itself used this table.
            Some(unsafe { slice::from_raw_parts(table, bytes / size_of::<libc::Elf64_Rela>()) })
        });
        let with_symbol = tables.flatten().filter(|it| it.r_info >> 32 != 0);
        with_symbol.filter_map(move |relocation| {
            let (name, symbol) = self.get((relocation.r_info >> 32) as usize);
            (symbol.st_shndx == 0).then_some((relocation, name))
        })
    }

    /// Points the file's uses of the import `name`, which is `original`, at `stand_in`.
    pub fn redirect(self, name: &CStr, original: usize, stand_in: usize) {
        self.slots(name, &[Relocations::Calls]).for_each(|slot| slot.store(stand_in, Release));
        // A variable that the program has given another value keeps it.
        for slot in self.slots(name, &[Relocations::Data]) {
            _ = slot.compare_exchange(original, stand_in, Release, Relaxed);
        }
    }

    /// The words that the loader points at the import `name`, made writable.
    pub fn import_slots(self, name: &CStr) -> impl Iterator<Item = &'a AtomicUsize> {
        self.slots(name, Relocations::ALL)
    }

    fn slots(
        self,
        name: &CStr,
        tables: &'static [Relocations],
    ) -> impl Iterator<Item = &'a AtomicUsize> {
        self.relocations(tables).filter(move |it| it.1 == name).filter_map(
            move |(relocation, _)| {
                let address = self.bias + relocation.r_offset as usize;
                // SAFETY: the entry is an aligned word of the file, and its page only gains a right.
                unsafe {
                    let page = super::pages::page_start(address);
                    let is_writable =
                        libc::mprotect(page as _, 1, libc::PROT_READ | libc::PROT_WRITE) == 0;
                    is_writable.then(|| AtomicUsize::from_ptr(address as *mut usize))
                }
            },
        )
    }

    /// The names of the undefined symbols that it uses. A name may come more than once.
    pub fn imports(self) -> impl Iterator<Item = &'a CStr> {
        self.relocations(Relocations::ALL).map(|(_, name)| name)
    }
}

/// The tag and value of each entry of a dynamic section.
///
/// # Safety
///
/// `dynamic` must be a dynamic section that outlives the result.
unsafe fn entries_of(dynamic: *const [usize; 2]) -> impl Iterator<Item = [usize; 2]> + Clone {
    // SAFETY: the section ends with a tag of zero.
    (0..).map(move |index| unsafe { dynamic.add(index).read() }).take_while(|&[tag, _]| tag != 0)
}
