//! Computes `y += a * x` through the Rust API, and checks the result.
//!
//! ```sh
//! cargo run -p saxpy gpu kernel.cubin
//! cargo run -p saxpy host kernel.so
//! ```

use std::{env, fs, process};

use oxload_core::Result;
use oxload_core::embed::{Capacities, Contents, Device, Failure, Geometry, Source};
use oxload_text::Described;

const COUNT: u32 = 100_000;
const THREADS: u32 = 256;

fn saxpy(device: &Device, image: &[u8], a: f32, x: &[f32], y: &mut [f32]) -> Result<()> {
    // SAFETY: the user asked for this image to be run.
    let module = unsafe { device.load(image) }?;
    let kernel = module.kernel(c"saxpy")?;
    let mut queue = device.queue()?;

    // One array goes through a buffer and the other through a mapping, to show both.
    let mut device_x = device.allocate(x.len())?;
    queue.upload(&mut device_x, x)?;
    let device_y = device.map(y, Contents::Copied)?;

    let geometry = Geometry::linear(COUNT.div_ceil(THREADS), THREADS);
    // SAFETY: these are the kernel's parameters, and it touches `COUNT` values of each array.
    unsafe { queue.launch(&kernel, &geometry, &[&COUNT, &a, &device_x, &device_y]) }?;
    device_y.unmap(Contents::Copied)
}

fn main() {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let (source, path) = match &arguments[..] {
        [device, path] if device == "gpu" => (Source::Gpu(0), path),
        [device, path] if device == "host" => (Source::Host, path),
        _ => quit("usage: saxpy gpu|host IMAGE"),
    };
    let mut image = fs::read(path).unwrap_or_else(|error| quit(format!("{path}: {error}")));
    // PTX needs a NUL, and no other image minds one.
    image.push(0);

    let capacities = Capacities::default();
    let mut arena = Box::new_uninit_slice(512 << 10);
    let device = Device::open(source, &capacities, &mut arena)
        .unwrap_or_else(|error| quit(Described(&Failure::from(error))));

    let x: Vec<_> = (0..COUNT).map(|i| i as f32).collect();
    let mut y = vec![1.0; x.len()];
    if let Err(error) = saxpy(&device, &image, 2.0, &x, &mut y) {
        quit(Described(&device.take_failure().unwrap_or(error.into())));
    }
    assert!(x.iter().zip(y).all(|(x, y)| y == 1.0 + 2.0 * x), "wrong result");
    println!("ok");
}

fn quit(reason: impl std::fmt::Display) -> ! {
    eprintln!("saxpy: {reason}");
    process::exit(1)
}
