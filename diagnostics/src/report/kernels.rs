//! Which kernel faulted, where, with which arguments, and what was launched before it.

use oxload_core::base::journal::{Argument, Launched, Launches, Passing};
use oxload_text::Readable;

use super::record::name_of;
use super::stacks::{self, Stacks};
use super::{bytes_of, causes};
use crate::fault::{FaultSite, NoSite, Thread};
use crate::output::Page;
use crate::registry::{self, journal};

/// The serials of the launches that may still be running on `device`, or on any.
pub(super) fn running(device: Option<usize>) -> Vec<u64> {
    registry::devices(device).flat_map(|open| open.device.running_launches()).collect()
}

fn symbol(launch: &Launched) -> &'static [u8] {
    bytes_of(launch.kernel).unwrap_or_default()
}

pub(super) fn write_fault(
    page: &mut Page,
    device: Option<usize>,
    is_trap: bool,
    site: Result<FaultSite, NoSite>,
) {
    // In this order: a kernel that ran ahead is entered in the journal again once it is asked for.
    let (running, launches) = (running(device), journal().launches());
    let is_on_device = |launch: &&Launched| device.is_none_or(|number| number == launch.device);
    let recent: Vec<_> = launches.iter().filter(is_on_device).collect();

    let named = site.as_ref().ok().and_then(|site| site.kernel.as_deref());
    let mut suspects = recent.clone();
    suspects.retain(|launch| running.contains(&launch.serial));
    suspects.retain(|launch| named.is_none_or(|name| name == symbol(launch)));
    // Launches that the journal has forgotten count as suspects too.
    let candidates = if named.is_some() { suspects.len() } else { running.len() };
    let is_one_kernel = suspects.len() == candidates
        && suspects.iter().all(|launch| launch.kernel == suspects[0].kernel);
    let culprit = named.or_else(|| suspects.first().copied().filter(|_| is_one_kernel).map(symbol));

    match (culprit.map(Readable), running.len()) {
        (Some(name), _) if is_trap => page.error(format_args!("OFFLOAD ERROR: Kernel '{name}'")),
        (Some(name), _) => page.heading(format_args!("Faulting kernel: '{name}'")),
        (None, 0) => page.line(
            "No target region was running: the fault is in a copy or in another library's kernel",
        ),
        (None, count) => {
            page.heading(format_args!("Any of {count} running kernels may have faulted:"));
            for launch in &suspects {
                page.detail(format_args!("'{}'", Readable(symbol(launch))));
            }
        }
    }
    if is_trap {
        page.error("OFFLOAD ERROR: execution interrupted by hardware trap instruction");
    }
    if let Ok(site) = &site {
        write_site(page, site);
    }
    let mut stacks = Stacks::recorded();
    if let (Some(_), Some(launch)) = (culprit, suspects.first()) {
        write_arguments(page, &launches, launch, candidates);
        causes::write_host_pointers(page, &launches, launch);
    }
    match suspects.first() {
        Some(launch) if is_trap && culprit.is_some() => stacks.write(page, launch),
        _ => write_recent(page, &recent[..recent.len().min(stacks::MOST)], &mut stacks),
    }
    if let (Some(_), Some(launch)) = (culprit, suspects.first()) {
        causes::write_limits(page, launch, is_trap);
    }
    match site {
        Ok(site) if site.frames.iter().any(|frame| frame.source.is_some()) => {}
        Ok(_) => page.hint("build with -g or -gline-tables-only to see the line"),
        Err(_) if running.is_empty() => {}
        Err(reason) => page.hint(reason),
    }
}

/// Names the kernels that may be running on `device`.
pub(super) fn write_running(page: &mut Page, device: usize) {
    let (launches, running) = (journal().launches(), running(Some(device)));
    for launch in launches.iter().filter(|launch| running.contains(&launch.serial)) {
        page.detail(format_args!("running: '{}'", Readable(symbol(launch))));
    }
}

fn write_site(page: &mut Page, site: &FaultSite) {
    if let Some(Thread { block, first, last }) = site.thread {
        let [block, first, last] = [block, first, last].map(coordinates);
        match first == last {
            true => page.detail(format_args!("block {block}, thread {first}")),
            false => page.detail(format_args!("block {block}, among threads {first} to {last}")),
        }
    }
    // The compiler wraps a region in several functions, of which the innermost has the line.
    let mut frames: Vec<_> = site.frames.iter().collect();
    frames.dedup_by(|outer, inner| outer.region().is_some() && outer.region() == inner.region());
    for (level, frame) in frames.into_iter().enumerate() {
        page.detail(format_args!("#{level} {frame}"));
    }
}

fn coordinates(index: [u32; 3]) -> String {
    match index {
        [x, 0, 0] => x.to_string(),
        [x, y, z] => format!("({x}, {y}, {z})"),
    }
}

fn write_arguments(page: &mut Page, launches: &Launches, launch: &Launched, running: usize) {
    let arguments: Vec<_> = launches.arguments(launch).into_iter().flatten().collect();
    match running {
        _ if arguments.is_empty() => {}
        1 => page.heading("Its arguments:"),
        _ => page.heading(format!("The arguments of the last of its {running} running launches:")),
    }
    for (position, argument) in arguments.into_iter().enumerate() {
        let name = name_of(argument.name).map_or(format!("#{position}"), |name| name.to_string());
        page.detail(format_args!("{name} = {}", value_of(argument)));
    }
}

fn value_of(&Argument { value, passing, bytes, .. }: &Argument) -> String {
    const WORD: usize = size_of::<usize>();
    match (passing, value, bytes) {
        (Passing::Unmapped, 0, _) => "0  <-- null".into(),
        (Passing::Unmapped, ..) => format!("{value:#x}  <-- not mapped"),
        (Passing::Mapped, _, 0) => format!("{value:#x} (mapped)"),
        (Passing::Mapped, ..) => format!("{value:#x} ({bytes} bytes mapped)"),
        (Passing::Named | Passing::Unknown, 0, WORD) => "0  <-- null, if it is a pointer".into(),
        // The rest of a smaller value's word holds whatever was there.
        (.., 1..WORD) => scalar(value & ((1 << (8 * bytes)) - 1)),
        _ => scalar(value),
    }
}

/// The type is unknown, so large values print in hex: they are probably addresses or floats.
fn scalar(bits: usize) -> String {
    if bits < 1 << 28 { bits.to_string() } else { format!("{bits:#x}") }
}

fn write_recent(page: &mut Page, recent: &[&Launched], stacks: &mut Stacks) {
    match (recent.len(), stacks::wanted().min(recent.len())) {
        (0, _) => {}
        (1, 0) => page.heading("Display only launched kernel:"),
        (1, _) => page.heading("Display kernel launch trace:"),
        (count, 0) => page.heading(format_args!("Display last {count} kernels launched:")),
        (count, traced) => {
            page.heading(format!("Display {traced} of the {count} last kernel launch traces:"));
        }
    }
    for (age, launch) in recent.iter().enumerate() {
        let number = if recent.len() == 1 { String::new() } else { format!("{age}: ") };
        page.line(format_args!("Kernel {number}'{}'", Readable(symbol(launch))));
        if age < stacks::wanted() {
            stacks.write(page, launch);
        }
    }
}
