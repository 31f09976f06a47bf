//! The lines of `LIBOMPTARGET_INFO`, in the wording that scripts match.

mod data;

use std::ffi::CString;
use std::sync::LazyLock;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use oxload_core::Text;
use oxload_core::base::loaded::LoadedFile;
use oxload_core::device::Device;
use oxload_core::device::activity::{Activity, Change};
use oxload_core::driver::Geometry;
use oxload_core::image::ExecMode;
use oxload_core::kernel::Kernel;
use oxload_text::Escaped;

use crate::{output, registry, settings};

const ARGUMENTS: u32 = 0x01;
const MAPPINGS_FOUND: u32 = 0x02;
const TABLE: u32 = 0x04;
const MAPPINGS_CHANGED: u32 = 0x08;
const LAUNCHES: u32 = 0x10;
const TRANSFERS: u32 = 0x20;
const NO_COUNTERPART: u32 = 0x40;

static MASK: LazyLock<AtomicU32> =
    LazyLock::new(|| AtomicU32::new(settings::mask("LIBOMPTARGET_INFO").unwrap_or(0)));

/// Whether the program uses LLVM 19 or older, which prints no dimensions and no bare mode.
#[expect(clippy::redundant_closure_for_method_calls, reason = "the method is of one lifetime")]
static HAS_OLD_WORDING: LazyLock<bool> = LazyLock::new(|| {
    LoadedFile::find_map(|file| file.llvm_release()).is_some_and(|release| release < 20)
});

pub(crate) fn is_wanted() -> bool {
    MASK.load(Relaxed) != 0
}

/// Overrides `LIBOMPTARGET_INFO`. Call `listeners::attach_if_wanted` afterwards.
pub fn set_mask(mask: u32) {
    MASK.store(mask, Relaxed);
}

/// Prints the lines for one activity.
pub(crate) fn notify(device: &Device, activity: &Activity<'_>) {
    let (number, mask) = (device.number(), MASK.load(Relaxed));
    let wants = |bit| mask & bit != 0;
    let lines = match *activity {
        Activity::Began { construct, site, items, .. } if wants(ARGUMENTS) => {
            data::arguments(construct, site, items)
        }
        Activity::Ended { site, .. } if wants(TABLE) => table(number, site),
        Activity::Mapping(mapping) => match mapping.change {
            Change::Found if wants(MAPPINGS_FOUND) => vec![data::mapping(&mapping)],
            Change::Created | Change::Removed if wants(MAPPINGS_CHANGED) => {
                vec![data::mapping(&mapping)]
            }
            _ => return,
        },
        Activity::Unmapped(host) => match host.bytes {
            0 if wants(NO_COUNTERPART) => vec![data::no_counterpart(host)],
            1.. if wants(MAPPINGS_CHANGED) => vec![data::shared(host)],
            _ => return,
        },
        Activity::Transfer { direction, host, address, .. } if wants(TRANSFERS) => {
            vec![data::transfer(direction, host, address)]
        }
        Activity::Opened if wants(LAUNCHES) && device.gpu().is_some() => vec![limits(device)],
        Activity::Launch { kernel, mode, geometry, .. } if wants(LAUNCHES) => {
            vec![launch(device, kernel, mode, geometry)]
        }
        _ => return,
    };
    // Each part of LLVM has a prefix of its own.
    let prefix = match activity {
        Activity::Opened => "CUDA",
        Activity::Launch { .. } => "\"PluginInterface\"",
        _ => "omptarget",
    };
    output::print(format_args!("{}", labelled(prefix, number, &lines)));
}

/// Prints the mappings of every open device on C's standard output.
pub fn print_tables() {
    for number in registry::devices(None).map(|open| open.device.number()) {
        let text = labelled("omptarget", number, &table(number, Text::NONE));
        // SAFETY: the format takes one C string.
        unsafe { libc::printf(c"%s".as_ptr(), CString::new(text).unwrap_or_default().as_ptr()) };
    }
}

fn labelled(prefix: &str, device: usize, lines: &[String]) -> String {
    lines.iter().map(|line| format!("{prefix} device {device} info: {line}\n")).collect()
}

fn table(device: usize, site: Text) -> Vec<String> {
    let environments = registry::devices(Some(device)).filter_map(|open| open.environment);
    environments.flat_map(|environment| data::table(environment, site)).collect()
}

fn limits(device: &Device) -> String {
    let gpu = device.properties();
    let (blocks, threads, warp) = (gpu.max_blocks, gpu.max_threads, gpu.warp_size);
    format!(
        "Device supports up to {blocks} CUDA blocks and {threads} threads with a warp size of {warp}"
    )
}

fn launch(device: &Device, kernel: &Kernel, mode: ExecMode, geometry: Geometry) -> String {
    // The host device calls every kernel on one thread, which starts the others.
    let mode = if device.gpu().is_some() { mode } else { ExecMode::Generic };
    let (name, mode) = (Escaped(kernel.name().to_bytes()), mode_text(mode));
    let [blocks, threads] = [geometry.blocks, geometry.threads].map(|[x, y, z]| {
        if *HAS_OLD_WORDING {
            (u64::from(x) * u64::from(y * z)).to_string()
        } else {
            format!("[{x},{y},{z}]")
        }
    });
    format!("Launching kernel {name} with {blocks} blocks and {threads} threads in {mode} mode")
}

fn mode_text(mode: ExecMode) -> &'static str {
    match mode {
        ExecMode::Bare if *HAS_OLD_WORDING => "SPMD",
        ExecMode::Bare => "BARE",
        ExecMode::Generic => "Generic",
        ExecMode::Spmd => "SPMD",
        ExecMode::GenericSpmd => "Generic-SPMD",
        ExecMode::SpmdNoLoop => "SPMD-No-Loop",
    }
}
