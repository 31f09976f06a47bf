//! Finds mappings and uploads that no kernel could have used, and mappings that are made again.

use std::collections::{BTreeMap, HashSet};
use std::mem;
use std::ops::Range;

use oxload_core::{Text, Variable};
use rustc_hash::FxBuildHasher;

use super::label::Label;
use super::waste::{Evidence, Kind, Ledger};
use crate::report::name_of;

/// Beyond this many, ranges are not watched.
const MOST_WATCHED: usize = 4096;

struct Waiting {
    region: &'static Label,
    /// Without its name, whose library may be closed before the verdict.
    host: Variable,
    name: Option<String>,
}

/// What one device has been given since its last kernel, by device address.
#[derive(Default)]
pub struct Unused {
    waiting: BTreeMap<(usize, Kind), Waiting>,
    /// The address and size of each host range that has been mapped.
    mapped_before: HashSet<(usize, usize), FxBuildHasher>,
}

impl Unused {
    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    /// Notes a new mapping.
    pub fn mapped(&mut self, region: &'static Label, host: Variable, ledger: &mut Ledger) {
        if self.mapped_before.len() == MOST_WATCHED {
            self.mapped_before.clear();
        }
        if !self.mapped_before.insert((host.begin, host.bytes)) {
            ledger.add(Kind::MappedAgain, region, host, Evidence::Proven, None);
        }
    }

    /// Watches a mapping or an upload at `address`. An upload may overwrite one that was not used.
    pub fn watch(
        &mut self,
        kind: Kind,
        region: &'static Label,
        host: Variable,
        address: usize,
        ledger: &mut Ledger,
    ) {
        if self.waiting.len() < MOST_WATCHED {
            let name = name_of(host.name).map(|name| name.to_string());
            let new = Waiting { region, host: Variable { name: Text::NONE, ..host }, name };
            let old = self.waiting.insert((address, kind), new);
            old.filter(|old| old.host.bytes <= host.bytes)
                .into_iter()
                .for_each(|it| it.report(kind, ledger));
        }
    }

    /// A kernel, or something that we cannot see into, may have used all of it.
    pub fn forgive(&mut self) {
        self.waiting.clear();
    }

    /// Reports what is waiting in device memory that is freed.
    pub fn freed(&mut self, addresses: Range<usize>, ledger: &mut Ledger) {
        let keys = (addresses.start, Kind::FIRST)..(addresses.end, Kind::FIRST);
        while let Some(key) = self.waiting.range(keys.clone()).next().map(|(&key, _)| key) {
            self.waiting.remove(&key).into_iter().for_each(|it| it.report(key.1, ledger));
        }
    }

    /// Reports all that is waiting at the end of the run.
    pub fn finish(&mut self, ledger: &mut Ledger) {
        mem::take(&mut self.waiting)
            .into_iter()
            .for_each(|((_, kind), it)| it.report(kind, ledger));
    }
}

impl Waiting {
    fn report(self, kind: Kind, ledger: &mut Ledger) {
        if let Some(finding) = ledger.add(kind, self.region, self.host, Evidence::Proven, None) {
            finding.name = self.name;
        }
    }
}
