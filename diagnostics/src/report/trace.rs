//! `LIBOMPTARGET_DEBUG`: a line for each step, and for each that fails, the driver's reason.

use std::fmt;
use std::sync::LazyLock;

use oxload_core::Error;
use oxload_core::base::journal::Record;
use oxload_core::device::Device;
use oxload_core::device::activity::Activity;
use oxload_core::driver::Direction;
use oxload_text::{Readable, step_text};

use super::record::{name_of, place_of, reason};
use crate::output::Page;
use crate::settings;

static WANTED: LazyLock<bool> =
    LazyLock::new(|| settings::switch("LIBOMPTARGET_DEBUG").unwrap_or(false));

/// Whether the trace is on.
pub fn is_wanted() -> bool {
    *WANTED
}

fn line(device: Option<usize>, text: fmt::Arguments<'_>) {
    let (mut page, device) = (Page::new(), device.map(|number| format!("device {number}: ")));
    page.line(format_args!("oxload --> {}{text}", device.unwrap_or_default()));
    page.print();
}

/// Prints the line for one activity.
pub fn notify(device: &Device, activity: &Activity<'_>) {
    if !is_wanted() {
        return;
    }
    let line = |text: fmt::Arguments<'_>| line(Some(device.number()), text);
    let named = |name| name_of(name).map(|name| format!(" for {name}")).unwrap_or_default();
    match *activity {
        Activity::Opened => line(format_args!("opened")),
        Activity::Loaded(_) => line(format_args!("loaded an image")),
        Activity::Began { construct, site, .. } => {
            let place = place_of(site).map(|place| format!(" in {place}")).unwrap_or_default();
            line(format_args!("{construct:?} construct begins{place}"));
        }
        Activity::Ended { construct, .. } => {
            line(format_args!("{construct:?} construct is complete"));
        }
        Activity::Mapping(mapping) => {
            let (change, host, address) = (mapping.change, mapping.host, mapping.address);
            line(format_args!(
                "{change:?} a mapping of {} bytes at {:#x} to {address:#x}{}",
                host.bytes,
                host.begin,
                named(host.name),
            ));
        }
        Activity::Transfer { direction, host, address, .. } => {
            let way = if direction == Direction::Down { "from" } else { "to" };
            line(format_args!(
                "copying {} bytes at host {:#x} {way} device {address:#x}{}",
                host.bytes,
                host.begin,
                named(host.name),
            ));
        }
        Activity::Launch { kernel, geometry, .. } => line(format_args!(
            "launching '{}' with {:?} blocks of {:?} threads",
            Readable(kernel.name().to_bytes()),
            geometry.blocks,
            geometry.threads,
        )),
        Activity::Queueing { stream, work, .. } => {
            line(format_args!("queueing {work:?} work in stream {:p}", stream.as_raw::<()>()));
        }
        Activity::Exchange { target, span } => {
            let (bytes, from, to) = (span.bytes, span.from, span.to);
            line(format_args!("copying {bytes} bytes at {from:#x} to {to:#x} on device {target}"));
        }
        Activity::Allocated { address, bytes } => {
            line(format_args!("allocated {bytes} bytes at {address:#x}"));
        }
        Activity::Freed { address } => line(format_args!("freeing {address:#x}")),
        _ => {}
    }
}

/// Names the step in which a fault surfaced, which the report itself leaves out as misleading.
pub(super) fn failure(record: Record) {
    if let Error::Driver(step, _) = record.error
        && is_wanted()
        && let Some(reason) = reason(record.error)
    {
        line(record.device, format_args!("the driver failed to {}: {reason}", step_text(step)));
    }
}
