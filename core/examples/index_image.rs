//! Times what a loader asks of an ELF image: parsing it, listing its kernels and globals, and
//! reading every kernel's metadata.
//!
//! `cargo run --release -p oxload-core --example index_image -- FILE`
//!
//! The script `many-kernels`, beside this file, makes a large cubin to try it on.

use std::error::Error;
use std::time::Instant;
use std::{env, fs, hint};

use oxload_core::image::{Image, ImageError, Symbol, described_kernel};

const RUNS: usize = 51;

fn main() -> Result<(), Box<dyn Error>> {
    let file = fs::read(env::args_os().nth(1).ok_or("usage: index_image FILE")?)?;
    let [kernels, globals, described] = index(&file).map_err(|error| format!("{error:?}"))?;
    println!("{kernels} kernels, {described} with metadata, {globals} globals");

    let mut times = [(); RUNS].map(|()| {
        let start = Instant::now();
        hint::black_box(index(hint::black_box(&file)).is_ok());
        start.elapsed()
    });
    times.sort_unstable();
    println!("{RUNS} runs: fastest {:.2?}, median {:.2?}", times[0], times[RUNS / 2]);
    Ok(())
}

fn index(file: &[u8]) -> Result<[usize; 3], ImageError> {
    let elf = Image::parse(file)?.elf().ok_or(ImageError::NotElf)?;
    let mut described = 0;
    for symbol in elf.symbols() {
        if let Some((_, description)) = described_kernel(symbol.name()) {
            hint::black_box(elf.kernel_info(&symbol, description)?);
            described += 1;
        }
    }
    let read_name = |symbol: &Symbol<'_>| _ = hint::black_box(symbol.name());
    Ok([
        elf.kernels().inspect(read_name).count(),
        elf.globals().inspect(read_name).count(),
        described,
    ])
}
