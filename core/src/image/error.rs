//! Why bytes were refused.

/// Why an image, or a part of one, cannot be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ImageError {
    /// The bytes are not a container, an ELF file, PTX, a fatbin or bitcode.
    UnknownFormat,
    /// A container's header is cut short, or points outside the container.
    BrokenContainer,
    /// A container has this version, whose layout is unknown.
    ContainerVersion(u32),
    /// A fatbin is shorter than its header says.
    TruncatedFatbin,
    /// The bytes do not start as an ELF file does.
    NotElf,
    /// An ELF file is not 64-bit and little-endian.
    ElfEncoding,
    /// An ELF file ends before one of its headers or sections does.
    TruncatedElf,
    /// The section table has records of the wrong size, or refers to a section that it lacks.
    BrokenSectionTable,
    /// The symbol table is not made of whole records, or a name lies outside its string table.
    BrokenSymbolTable,
    /// The symbols' names overlap so much that reading them would not take linear time.
    OverlappingNames,
    /// A symbol is undefined, or does not lie inside its section.
    MisplacedSymbol,
    /// An ELF file is for this `e_machine`, which is neither an NVIDIA GPU nor the host.
    ForeignMachine(u16),
    /// A cubin has this ABI version, whose flags are unknown.
    CubinAbi(u8),
    /// An entry table's length fits neither format.
    BrokenEntryTable,
    /// A `<kernel>_kernel_environment` has this size, which no known compiler gives it. Saturates.
    EnvironmentSize(u32),
    /// A `<kernel>_exec_mode` has this size, not 1 byte. Saturates.
    ExecModeSize(u32),
    /// A kernel has this execution mode, which is unknown.
    ExecModeValue(u8),
}
