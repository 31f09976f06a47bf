//! Finds the data that a region moves again and again.

use oxload_core::Variable;

use crate::report::name_of;

/// Smaller copies are ignored, as their time is mostly the fixed cost of a copy.
const SMALLEST: usize = 4096;
const MOST_WATCHED: usize = 32;

/// A host range that was copied to or from the device.
#[derive(Clone)]
pub struct Repeat {
    pub address: usize,
    pub bytes: usize,
    /// Known only in a program built with `-g`.
    pub name: Option<String>,
    /// How many calls copied it.
    pub calls: u64,
    /// The bytes that it has moved, both ways together.
    pub moved: u64,
    last_call: u64,
}

/// The ranges that one region moves most often.
#[derive(Clone, Default)]
pub struct Repeats(Vec<Repeat>);

impl Repeats {
    /// Notes that the region's call with this number copied `host`.
    pub fn note(&mut self, host: Variable, call: u64) {
        if host.bytes < SMALLEST {
            return;
        }
        let Some(repeat) = self.find(host.begin, host.bytes) else {
            let (address, bytes, moved) = (host.begin, host.bytes, host.bytes as u64);
            let new = Repeat { address, bytes, name: None, calls: 1, moved, last_call: call };
            return self.admit(new);
        };
        repeat.moved += host.bytes as u64;
        if repeat.last_call != call {
            (repeat.calls, repeat.last_call) = (repeat.calls + 1, call);
            if repeat.calls == 2 {
                repeat.name = name_of(host.name).map(|name| name.to_string());
            }
        }
    }

    fn find(&mut self, address: usize, bytes: usize) -> Option<&mut Repeat> {
        self.0.iter_mut().find(|repeat| (repeat.address, repeat.bytes) == (address, bytes))
    }

    /// If the table is full, replaces a range that is no longer being copied.
    fn admit(&mut self, new: Repeat) {
        let is_stale = |old: &&mut Repeat| old.last_call + old.calls < new.last_call;
        if self.0.len() < MOST_WATCHED {
            self.0.push(new);
        } else if let Some(old) = self.0.iter_mut().find(is_stale) {
            *old = new;
        }
    }

    /// Adds what another queue saw of the same region.
    pub fn merge(&mut self, other: &Self) {
        for theirs in &other.0 {
            match self.find(theirs.address, theirs.bytes) {
                Some(ours) => {
                    ours.calls += theirs.calls;
                    ours.moved += theirs.moved;
                    ours.name = ours.name.take().or_else(|| theirs.name.clone());
                }
                None => self.0.push(theirs.clone()),
            }
        }
    }

    /// The ranges copied in at least half of the region's `calls`, which includes both halves of a
    /// double buffer. The most costly comes first.
    pub fn frequent(&self, calls: u64) -> Vec<&Repeat> {
        let mut found: Vec<_> = self.0.iter().filter(|it| it.calls >= (calls / 2).max(3)).collect();
        found.sort_by_key(|repeat| std::cmp::Reverse(repeat.moved));
        found
    }
}
