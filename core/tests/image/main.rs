//! `image` against what real compilers emit (`samples/remake` made it), and against broken files.

mod broken;
mod builder;
mod cubins;
mod entries;
mod formats;
mod large;
mod metadata;
mod names;
mod programs;

use std::path::{Path, PathBuf};

use oxload_core::image::{Elf, Symbol};

fn sample_path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/image/samples").join(name)
}

fn sample(name: &str) -> Vec<u8> {
    std::fs::read(sample_path(name)).unwrap()
}

fn names<'a>(symbols: impl Iterator<Item = Symbol<'a>>) -> Vec<&'a str> {
    symbols.map(|symbol| symbol.c_name().to_str().unwrap()).collect()
}

fn symbol<'a>(elf: &Elf<'a>, name: &str) -> Symbol<'a> {
    elf.symbols().find(|symbol| symbol.name() == name.as_bytes()).expect(name)
}
