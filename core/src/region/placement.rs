//! Where a construct's new blocks go: to the pool, or to its lane's window if its [`Habit`] says
//! that it is faster without copies.
//!
//! [`Habit`]: super::habit::Habit

use core::time::Duration;
use core::{mem, ptr};

use super::habit::{Habits, Route};
use super::holds::Holds;
use super::inputs::Digest;
use super::{MapType, Slot};
use crate::Result;
use crate::device::Device;
use crate::kernel::Kernel;
use crate::lane::Lane;
use crate::mapping::{Lookup, Table};
use crate::memory::{Block, Window};
use crate::storage::List;
use crate::sync::now;

/// A region with more is not short, and would only pay for looking each one up twice.
const MOST_ITEMS: usize = 512;

/// A run that its region's habit will learn from.
#[derive(Clone, Copy)]
struct Run {
    habit: usize,
    route: Route,
    since: Duration,
    is_shared: bool,
}

pub(super) struct Placement {
    /// The kernel and the scale of a region that may use the window.
    candidate: Option<(usize, Option<u32>)>,
    run: Option<Run>,
    habits: Habits,
    digest: Digest,
    may_open_window: bool,
    /// The host and device address of each mapping that another construct has kept in the window.
    /// `None` if there was no memory to note one, which costs the window for good.
    tenants: Option<List<(usize, usize)>>,
}

/// Whether the window could save this item a copy.
fn suits_window(slot: &Slot) -> bool {
    let kind = slot.item.kind;
    kind.intersects(MapType::TO | MapType::FROM)
        && !kind.intersects(MapType::LITERAL | MapType::CLOSE | MapType::PRESENT | MapType::ATTACH)
        && slot.item.begin != 0
        && (1..=Window::BYTES).contains(&slot.item.bytes)
}

/// An implicit item may overhang a mapping, and is then used only as far as that goes.
fn may_be_clipped(slot: &Slot, earlier: &[Slot]) -> bool {
    let overlaps = |other: &Slot| other.item.begin < slot.end && slot.item.begin < other.end;
    slot.item.kind.contains(MapType::IMPLICIT) && earlier.iter().any(overlaps)
}

fn needs_block(slot: &Slot, table: &Table<'_>) -> bool {
    slot.item.kind.contains(MapType::PRIVATE) || matches!(table.find(slot.range()), Lookup::Absent)
}

impl Placement {
    pub(super) fn new(device: &Device) -> Result<Self> {
        let settings = &device.services().settings;
        // Those who bound the pool want each block to be an allocation that a checker can see.
        let may_open_window = settings.zero_copy.unwrap_or(settings.largest_pooled.is_none());
        let tenants = Some(List::new(device.services().heap, device.services().capacities.items)?);
        Ok(Self {
            candidate: None,
            run: None,
            habits: Habits::new(),
            digest: Digest::default(),
            may_open_window,
            tenants,
        })
    }

    pub(super) fn reset(&mut self) {
        (self.candidate, self.run) = (None, None);
    }

    /// Lets a blocking region use the window.
    #[inline]
    pub(super) fn allow_window(
        &mut self,
        lane: &mut Lane<'_>,
        slots: &[Slot],
        kernel: &Kernel,
        iterations: u64,
    ) {
        if slots.len() > MOST_ITEMS || !slots.iter().any(suits_window) {
            return;
        }
        if mem::take(&mut self.may_open_window) {
            lane.open_window();
        }
        if lane.has_window() {
            self.candidate = Some((ptr::from_ref(kernel) as usize, iterations.checked_ilog2()));
        }
    }

    /// Settles the route of a region that may use the window, before each pass that maps its items.
    #[inline]
    pub(super) fn choose_route(&mut self, device: &Device, slots: &[Slot], table: &Table<'_>) {
        let Some(region) = self.candidate else { return };
        self.digest = Digest::default();
        let mut new_bytes = 0_usize;
        for (index, slot) in slots.iter().enumerate() {
            let kind = slot.item.kind;
            if kind.contains(MapType::LITERAL) {
                self.digest.add_literal(&slot.item);
            } else if suits_window(slot) && !may_be_clipped(slot, &slots[..index]) {
                let is_new = needs_block(slot, table);
                new_bytes += if is_new { slot.item.bytes } else { 0 };
                let is_resent = kind.contains(MapType::ALWAYS) && !kind.contains(MapType::IMPLICIT);
                if kind.contains(MapType::TO) && (is_new || is_resent) {
                    // SAFETY: `push` had it vouched for, and it is about to be copied.
                    unsafe { self.digest.add_range(&slot.item) };
                }
            }
        }
        self.run = new_bytes.checked_ilog2().map(|size| {
            let habit = self.habits.find((region, size));
            let route = match device.services().settings.zero_copy {
                Some(true) => Route::ZeroCopy,
                _ => self.habits[habit].route(&self.digest.inputs),
            };
            Run { habit, route, since: now(), is_shared: false }
        });
    }

    /// A block of `bytes` for `slot`.
    #[inline]
    pub(super) fn allocate(
        &mut self,
        lane: &mut Lane<'_>,
        slot: &Slot,
        bytes: usize,
        align: usize,
    ) -> Result<Block> {
        let device = lane.device();
        if self.run.is_some_and(|run| run.route == Route::ZeroCopy)
            && suits_window(slot)
            && let Some(block) = lane.lend(bytes, align)
        {
            return Ok(block);
        }
        device.pool().allocate(device.backend(), bytes, align)
    }

    /// Whether no mapping is left in the window, now that a construct has released its `holds`.
    #[inline]
    pub(super) fn is_window_vacant(&mut self, holds: &Holds<'_>, table: &Table<'_>) -> bool {
        let Some(tenants) = &mut self.tenants else { return false };
        for mapping in holds.left_in_window() {
            if tenants.push((mapping.host.begin, mapping.place.address)).is_err() {
                self.tenants = None;
                return false;
            }
        }
        while let Some(&(host, address)) = tenants.last() {
            match table.find(host..host + 1) {
                Lookup::Inside(id) if table[id].mapping.place.address == address => return false,
                _ => tenants.pop(),
            };
        }
        true
    }

    /// Notes that another construct wanted a mapping that this one made.
    pub(super) fn note_sharing(&mut self) {
        self.run.iter_mut().for_each(|run| run.is_shared = true);
    }

    /// Learns from a region that has ended.
    #[inline]
    pub(super) fn conclude(&mut self) {
        if let Some(Run { habit, route, since, is_shared }) = self.run.take() {
            self.habits[habit].record(route, &self.digest.inputs, now().saturating_sub(since));
            if is_shared {
                self.habits[habit].give_way();
            }
        }
    }
}
