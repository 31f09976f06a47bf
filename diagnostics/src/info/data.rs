//! The lines about constructs, their mappings and their copies.

use std::fmt::{self, Display, Formatter};

use oxload_core::device::activity::{Change, Counting, MappingActivity};
use oxload_core::driver::Direction;
use oxload_core::mapping::{Construct, Counts, MapType, Slot};
use oxload_core::region::DataEnvironment;
use oxload_core::{Text, Variable};
use oxload_text::{Escaped, Site};

use crate::report::{bytes_of, name_of};

/// The start of a construct, and then each of its items.
pub(super) fn arguments(construct: Construct, site: Text, slots: &[Slot]) -> Vec<String> {
    let action = match construct {
        Construct::Target => "Entering OpenMP kernel",
        // The misspelling is LLVM's, and scripts match it.
        Construct::Enter => "Entering OpenMP data region with being_mapper",
        Construct::Exit => "Exiting OpenMP data region with end_mapper",
        Construct::Update => "Updating data within the OpenMP data region with update_mapper",
    };
    let items = slots.iter().filter(|slot| !slot.is_component);
    let (place, count) = (Place(bytes_of(site).and_then(Site::parse)), items.clone().count());
    let heading = format!("{action} at {place} with {count} arguments:");
    [heading].into_iter().chain(items.map(argument)).collect()
}

fn argument(slot: &Slot) -> String {
    let (kind, name, bytes) = (slot.item.kind, name(slot.item.name), slot.declared_bytes);
    let clauses = [
        (MapType::TO | MapType::FROM, "tofrom"),
        (MapType::TO, "to"),
        (MapType::FROM, "from"),
        (MapType::PRIVATE, "private"),
        (MapType::LITERAL, "firstprivate"),
        (MapType::ATTACH, "attach"),
    ];
    let named =
        clauses.into_iter().find_map(|(bits, clause)| kind.contains(bits).then_some(clause));
    let clause = named.unwrap_or(if bytes > 0 { "alloc" } else { "use_address" });
    let implicit = if kind.contains(MapType::IMPLICIT) { "(implicit)" } else { "" };
    format!("{clause}({name})[{bytes}] {implicit}")
}

pub(super) fn mapping(activity: &MappingActivity) -> String {
    let MappingActivity { host, base, address, counts, kind, .. } = *activity;
    let (Variable { begin, bytes, .. }, name) = (host, name(host.name));
    let [dynamic, hold] = count_texts(counts);
    match activity.change {
        Change::Created => format!(
            "Creating new map entry with HstPtrBase={base:#018x}, HstPtrBegin={begin:#018x}, \
             TgtAllocBegin={address:#018x}, TgtPtrBegin={address:#018x}, Size={bytes}, \
             DynRefCount={dynamic}, HoldRefCount={hold}, Name={name}"
        ),
        Change::Removed => format!(
            "Removing map entry with HstPtrBegin={begin:#018x}, TgtPtrBegin={address:#018x}, \
             Size={bytes}, Name={name}"
        ),
        Change::Found => {
            let effect = match activity.counting {
                Counting::Added => " (incremented)",
                Counting::Dropped if counts == Counts::default() => {
                    " (decremented, delayed deletion)"
                }
                Counting::Dropped => " (decremented)",
                Counting::Unchanged => " (update suppressed)",
            };
            let (on_dynamic, on_hold) =
                if kind.contains(MapType::HOLD) { ("", effect) } else { (effect, "") };
            let implicit = if kind.contains(MapType::IMPLICIT) { " (implicit)" } else { "" };
            format!(
                "Mapping exists{implicit} with HstPtrBegin={begin:#018x}, \
                 TgtPtrBegin={address:#018x}, Size={bytes}, DynRefCount={dynamic}{on_dynamic}, \
                 HoldRefCount={hold}{on_hold}, Name={name}"
            )
        }
    }
}

/// A pointer to nothing that is mapped.
pub(super) fn no_counterpart(pointer: Variable) -> String {
    format!("variable {} does not have a valid device counterpart", name(pointer.name))
}

/// A range that the device uses where it is.
pub(super) fn shared(Variable { begin, bytes, .. }: Variable) -> String {
    format!("Return HstPtrBegin {begin:#018x} Size={bytes} for unified shared memory")
}

pub(super) fn transfer(direction: Direction, host: Variable, address: usize) -> String {
    let host_side = ("host", format!("HstPtr={:#018x}", host.begin));
    let device_side = ("device", format!("TgtPtr={address:#018x}"));
    let ((from, source), (to, target)) = if direction == Direction::Down {
        (device_side, host_side)
    } else {
        (host_side, device_side)
    };
    let (bytes, name) = (host.bytes, name(host.name));
    format!("Copying data from {from} to {to}, {source}, {target}, Size={bytes}, Name={name}")
}

/// Every mapping of one device, as it is after the construct at `site`.
pub(super) fn table(environment: &DataEnvironment<'_>, site: Text) -> Vec<String> {
    let mut mappings = environment.mappings().peekable();
    if mappings.peek().is_none() {
        return vec!["OpenMP Host-Device pointer mappings table empty".into()];
    }
    let place = Place(bytes_of(site).and_then(Site::parse));
    let headings = [
        format!("OpenMP Host-Device pointer mappings after block at {place}:"),
        "Host Ptr           Target Ptr         Size (B) DynRefCount HoldRefCount Declaration"
            .into(),
    ];
    let rows = mappings.map(|mapping| {
        let (Variable { begin, bytes, name: text }, address) =
            (mapping.host, mapping.copy.address());
        let [dynamic, hold] = count_texts(mapping.counts);
        let (declared, place) = bytes_of(text).and_then(Site::of_variable).unzip();
        let (name, place) = (declared.map_or_else(|| name(text), Escaped), Place(place));
        format!(
            "{begin:#018x} {address:#018x} {bytes:<8} {dynamic:<11} {hold:<12} {name} at {place}"
        )
    });
    headings.into_iter().chain(rows).collect()
}

fn count_texts(counts: Counts) -> [String; 2] {
    [counts.dynamic, counts.hold].map(|count| {
        if count == Counts::PERMANENT.dynamic { "INF".into() } else { count.to_string() }
    })
}

fn name(text: Text) -> Escaped<'static> {
    name_of(text).unwrap_or(Escaped(b"unknown"))
}

/// Displays as `file:line:column`, without the file's folder.
struct Place(Option<Site<'static>>);

impl Display for Place {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Some(site) = self.0 else { return f.write_str("unknown:0:0") };
        let file = site.file.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
        Site { file, ..site }.fmt(f)
    }
}
