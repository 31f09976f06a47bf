//! `LIBOMPTARGET_DEBUG`: a line for each step, and for each that fails, the driver's reason.

use std::sync::LazyLock;

use oxload_core::Error;
use oxload_core::base::journal::Record;
use oxload_core::device::Device;
use oxload_core::device::activity::{Activity, MappingActivity};
use oxload_core::driver::{Direction, Geometry, Span};
use oxload_text::{Readable, step_text};

use super::record::{name_of, place_of, reason};
use crate::output::Page;
use crate::settings;

static WANTED: LazyLock<bool> =
    LazyLock::new(|| settings::switch("LIBOMPTARGET_DEBUG").unwrap_or(false));

pub fn is_wanted() -> bool {
    *WANTED
}

fn print(device: Option<usize>, text: &str) {
    let (mut page, device) = (Page::new(), device.map(|number| format!("device {number}: ")));
    page.line(format_args!("oxload --> {}{text}", device.unwrap_or_default()));
    page.print();
}

/// Prints the line for one activity.
pub fn notify(device: &Device, activity: &Activity<'_>) {
    if !is_wanted() {
        return;
    }
    let named = |name| name_of(name).map(|name| format!(" for {name}")).unwrap_or_default();
    let text = match *activity {
        Activity::Opened => "opened".into(),
        Activity::Loaded(_) => "loaded an image".into(),
        Activity::Began { construct, site, .. } => {
            let place = place_of(site).map(|place| format!(" in {place}")).unwrap_or_default();
            format!("{construct:?} construct begins{place}")
        }
        Activity::Ended { construct, .. } => format!("{construct:?} construct is complete"),
        Activity::Mapping(MappingActivity { change, host, address, .. }) => {
            let (bytes, begin, name) = (host.bytes, host.begin, named(host.name));
            format!("{change:?} a mapping of {bytes} bytes at {begin:#x} to {address:#x}{name}")
        }
        Activity::Transfer { direction, host, address, .. } => {
            let (bytes, begin, name) = (host.bytes, host.begin, named(host.name));
            let way = if direction == Direction::Down { "from" } else { "to" };
            format!("copying {bytes} bytes at host {begin:#x} {way} device {address:#x}{name}")
        }
        Activity::Launch { kernel, geometry: Geometry { blocks, threads, .. }, .. } => {
            let name = Readable(kernel.name().to_bytes());
            format!("launching '{name}' with {blocks:?} blocks of {threads:?} threads")
        }
        Activity::Queueing { stream, work, .. } => {
            format!("queueing {work:?} work in stream {:p}", stream.as_raw::<()>())
        }
        Activity::Exchange { target, span: Span { to, from, bytes } } => {
            format!("copying {bytes} bytes at {from:#x} to {to:#x} on device {target}")
        }
        Activity::Allocated { address, bytes } => {
            format!("allocated {bytes} bytes at {address:#x}")
        }
        Activity::Freed { address } => format!("freeing {address:#x}"),
        _ => return,
    };
    print(Some(device.number()), &text);
}

/// Names the step in which a fault surfaced, which the report itself leaves out as misleading.
pub(super) fn failure(record: Record) {
    if let Error::Driver(step, _) = record.error
        && is_wanted()
        && let Some(reason) = reason(record.error)
    {
        print(record.device, &format!("the driver failed to {}: {reason}", step_text(step)));
    }
}
