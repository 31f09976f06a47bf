//! Makes the files that no compiler would.

pub const PROGBITS: u32 = 1;
pub const SYMTAB: u32 = 2;
pub const STRTAB: u32 = 3;
pub const NOBITS: u32 = 8;
pub const SYMTAB_SHNDX: u32 = 18;

/// Overwrites the field at `offset`.
pub fn put(file: &mut [u8], offset: usize, field: impl AsRef<[u8]>) {
    file[offset..][..field.as_ref().len()].copy_from_slice(field.as_ref());
}

/// An sm_90 cubin with extended section numbering, and the section table last.
pub struct Cubin {
    file: Vec<u8>,
    sections: Vec<[u8; 64]>,
    section_names: Vec<u8>,
    symbols: Vec<[u8; 24]>,
    symbol_sections: Vec<u32>,
    symbol_names: Vec<u8>,
}

impl Cubin {
    pub fn new() -> Self {
        let mut file = vec![0; 64];
        put(&mut file, 0, b"\x7fELF\x02\x01\x01\x41\x08");
        put(&mut file, 18, [190, 0]);
        put(&mut file, 49, [90]);
        put(&mut file, 58, [64, 0, 0, 0, 0xff, 0xff]);
        Self {
            file,
            sections: vec![[0; 64]],
            section_names: vec![0],
            symbols: vec![[0; 24]],
            symbol_sections: vec![0],
            symbol_names: vec![0],
        }
    }

    /// Adds a section, and returns its index.
    pub fn section(&mut self, name: &str, kind: u32, link: u32, contents: &[u8]) -> u32 {
        let mut header = [0; 64];
        put(&mut header, 0, add_string(&mut self.section_names, name).to_le_bytes());
        put(&mut header, 4, kind.to_le_bytes());
        put(&mut header, 24, self.file.len().to_le_bytes());
        put(&mut header, 32, contents.len().to_le_bytes());
        put(&mut header, 40, link.to_le_bytes());
        self.file.extend(contents);
        self.sections.push(header);
        self.sections.len() as u32 - 1
    }

    /// Adds a variable at the start of a section.
    pub fn variable(&mut self, name: &str, section: u32, size: u64) {
        let mut symbol = [0; 24];
        put(&mut symbol, 0, add_string(&mut self.symbol_names, name).to_le_bytes());
        put(&mut symbol, 4, [0x11, 0, 0xff, 0xff]);
        put(&mut symbol, 16, size.to_le_bytes());
        self.symbols.push(symbol);
        self.symbol_sections.push(section);
    }

    /// Adds a variable whose name is the last one's without its first byte.
    pub fn variable_sharing_name(&mut self) {
        let mut symbol = *self.symbols.last().unwrap();
        let name = u32::from_le_bytes(*symbol.first_chunk().unwrap());
        put(&mut symbol, 0, (name + 1).to_le_bytes());
        self.symbols.push(symbol);
        self.symbol_sections.push(0);
    }

    pub fn finish(mut self) -> Vec<u8> {
        let strings = self.section(".strtab", STRTAB, 0, &self.symbol_names.clone());
        let symbols = self.section(".symtab", SYMTAB, strings, &self.symbols.concat());
        let indices: Vec<_> = self.symbol_sections.iter().flat_map(|i| i.to_le_bytes()).collect();
        self.section(".symtab_shndx", SYMTAB_SHNDX, symbols, &indices);
        let names = [&self.section_names[..], b".shstrtab\0"].concat();
        let names = self.section(".shstrtab", STRTAB, 0, &names);

        let (count, table) = (self.sections.len(), self.file.len());
        put(&mut self.sections[0], 32, count.to_le_bytes());
        put(&mut self.sections[0], 40, names.to_le_bytes());
        put(&mut self.file, 40, table.to_le_bytes());
        [self.file, self.sections.concat()].concat()
    }
}

fn add_string(table: &mut Vec<u8>, text: &str) -> u32 {
    let offset = table.len() as u32;
    table.extend(text.bytes().chain([0]));
    offset
}

/// A version 1 container with no strings.
pub fn container(payload: &[u8]) -> Vec<u8> {
    let mut header = [0; 72];
    put(&mut header, 0, b"\x10\xff\x10\xad\x01");
    for (offset, value) in
        [(8, 72 + payload.len()), (16, 32), (24, 40), (56, 72), (64, payload.len())]
    {
        put(&mut header, offset, value.to_le_bytes());
    }
    [&header, payload].concat()
}
