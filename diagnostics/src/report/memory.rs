//! What fills a device that has run out of memory.

use std::cmp::Reverse;

use oxload_core::mapping::Backing;

use super::record::write_variable;
use crate::output::Page;
use crate::registry;

/// How many mappings are listed.
const LARGEST: usize = 5;

pub(super) fn write_usage(page: &mut Page, device: Option<usize>) {
    for open in registry::devices(device) {
        let (number, device) = (open.device.number(), open.device);
        if let (Some(_), Ok(free)) = (device.gpu(), device.available_memory()) {
            let total = device.properties().memory;
            page.detail(format_args!("free on device {number}: {} of {}", size(free), size(total)));
        }
        if let (count @ 1.., bytes) = open.allocations.usage() {
            page.detail(format_args!("live allocations: {count}, with {}", size(bytes)));
        }
        let mappings = open.environment.into_iter().flat_map(|environment| environment.mappings());
        let mut mappings: Vec<_> =
            mappings.filter(|mapping| mapping.backing != Backing::Associated).collect();
        if mappings.is_empty() {
            continue;
        }
        let (count, total) = (mappings.len(), size(mappings.iter().map(|it| it.host.bytes).sum()));
        page.detail(format_args!("live mappings: {count}, with {total}; the largest:"));
        mappings.sort_by_key(|mapping| Reverse(mapping.host.bytes));
        for mapping in mappings.iter().take(LARGEST) {
            let indented_size = format!("    {}", size(mapping.host.bytes));
            write_variable(page, &indented_size, mapping.host, mapping.site);
        }
    }
}

fn size(bytes: usize) -> bytesize::Display {
    bytesize::ByteSize(bytes as u64).display().iec()
}
