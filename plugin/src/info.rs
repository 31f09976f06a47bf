//! The lines of `LIBOMPTARGET_INFO`, in the wording that scripts match.

use std::fmt;
use std::sync::LazyLock;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use oxload_core::device::Device;
use oxload_core::event::Event;
use oxload_core::image::ExecMode;
use oxload_text::Escaped;

use crate::services::SERVICES;
use crate::{listeners, report, settings};

const LAUNCHES: u32 = 0x10;

static MASK: LazyLock<AtomicU32> =
    LazyLock::new(|| AtomicU32::new(settings::mask("LIBOMPTARGET_INFO").unwrap_or(0)));

/// Whether any line is asked for.
pub fn is_wanted() -> bool {
    MASK.load(Relaxed) != 0
}

/// Replaces the variable's value.
pub fn set_mask(mask: u32) {
    MASK.store(mask, Relaxed);
    listeners::attach_if_wanted(&SERVICES);
}

fn line(device: &Device, kind: u32, text: fmt::Arguments<'_>) {
    if MASK.load(Relaxed) & kind != 0 {
        report::print(format_args!("omptarget device {} info: {text}\n", device.number()));
    }
}

/// Prints the lines for one event.
pub fn hear(device: &Device, event: &Event<'_>) {
    match *event {
        Event::Opened if device.backend().gpu().is_some() => {
            let gpu = device.backend().properties();
            let (blocks, threads, warp) = (gpu.max_blocks, gpu.max_threads, gpu.warp_size);
            line(
                device,
                LAUNCHES,
                format_args!(
                    "Device supports up to {blocks} CUDA blocks and {threads} threads with a warp size of {warp}"
                ),
            );
        }
        Event::Launch { kernel, mode, geometry } => {
            let (name, mode) = (Escaped(kernel.name().to_bytes()), mode_text(mode));
            let [blocks, threads] = [geometry.blocks, geometry.threads]
                .map(|sizes| sizes.map(u64::from).iter().product::<u64>());
            line(
                device,
                LAUNCHES,
                format_args!(
                    "Launching kernel {name} with {blocks} blocks and {threads} threads in {mode} mode"
                ),
            );
        }
        _ => {}
    }
}

/// Prints what `device` is.
pub fn print_device(device: &Device) {
    let properties = device.backend().properties();
    let rows = [
        ("OpenMP Device Number", device.number()),
        ("Global Memory Size", properties.memory),
        ("Number of Multiprocessors", properties.multiprocessors as usize),
        ("Warp Size", properties.warp_size as usize),
        ("Maximum Threads per Block", properties.max_threads as usize),
        ("Max Threads Per SMP", properties.threads_per_multiprocessor as usize),
    ];
    for (name, value) in rows {
        println!("    {name:<32}{value}");
    }
    if let Some(sm) = properties.sm {
        println!("    {:<32}sm_{sm}", "Compute Capabilities");
    }
}

fn mode_text(mode: ExecMode) -> &'static str {
    match mode {
        ExecMode::Bare => "BARE",
        ExecMode::Generic => "Generic",
        ExecMode::Spmd => "SPMD",
        ExecMode::GenericSpmd => "Generic-SPMD",
        ExecMode::SpmdNoLoop => "SPMD-No-Loop",
    }
}
