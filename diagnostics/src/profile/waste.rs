//! The record of data that need not have been mapped or copied.

use std::ptr;

use oxload_core::Variable;

use super::FxHashMap;
use super::label::Label;
use crate::report::name_of;

/// Beyond this many findings, only those that there are go on being counted. Small ranges get
/// half of the room, so that a deep copy's pieces leave some for the arrays.
const MOST_FINDINGS: usize = 4096;
const SMALL: usize = 64 << 10;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    UploadedAgain,
    DownloadedAgain,
    /// It crossed before in another host range, or in this one before that held something else.
    SameContent,
    /// It was downloaded, and is uploaded unchanged.
    RoundTrip,
    /// It was uploaded, and is downloaded unchanged.
    ReturnedUnchanged,
    UnusedUpload,
    UnusedMapping,
    MappedAgain,
}

impl Kind {
    pub const FIRST: Self = Self::UploadedAgain;

    /// Its name in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::UploadedAgain => "uploaded_again",
            Self::DownloadedAgain => "downloaded_again",
            Self::SameContent => "same_content",
            Self::RoundTrip => "round_trip",
            Self::ReturnedUnchanged => "returned_unchanged",
            Self::UnusedUpload => "unused_upload",
            Self::UnusedMapping => "unused_mapping",
            Self::MappedAgain => "mapped_again",
        }
    }
}

/// What is known of one copy whose sample matched an earlier one's.
#[derive(Clone, Copy)]
pub enum Evidence {
    Proven,
    Sampled,
    Refuted,
}

/// One kind of waste, of one host range by one region.
#[derive(Clone)]
pub struct Finding {
    pub kind: Kind,
    pub region: &'static Label,
    /// The region that last copied the same content.
    pub earlier: Option<&'static Label>,
    pub address: usize,
    pub bytes: usize,
    /// Known only in a program built with `-g`.
    pub name: Option<String>,
    /// How often there was each [`Evidence`].
    counts: [u64; 3],
}

impl Finding {
    /// How often it happened. Samples that have misled once do not count.
    pub fn times(&self) -> u64 {
        let [proven, sampled, refuted] = self.counts;
        if refuted == 0 { proven + sampled } else { proven }
    }

    /// Whether more than samples have shown it.
    pub fn is_proven(&self) -> bool {
        self.counts[Evidence::Proven as usize] != 0
    }
}

/// The findings by kind, region, host address and size.
#[derive(Default)]
pub struct Ledger(FxHashMap<(Kind, usize, usize, usize), Finding>);

impl Ledger {
    /// Counts one occurrence, unless there is no room. The name of `host` must be readable.
    pub fn add(
        &mut self,
        kind: Kind,
        region: &'static Label,
        host: Variable,
        evidence: Evidence,
        earlier: Option<&'static Label>,
    ) -> Option<&mut Finding> {
        let Variable { begin: address, bytes, name } = host;
        let key = (kind, ptr::from_ref(region) as usize, address, bytes);
        let room = if bytes < SMALL { MOST_FINDINGS / 2 } else { MOST_FINDINGS };
        if self.0.len() >= room && !self.0.contains_key(&key) {
            return None;
        }
        let finding = self.0.entry(key).or_insert_with(|| {
            let name = name_of(name).map(|name| name.to_string());
            Finding { kind, region, earlier, address, bytes, name, counts: [0; 3] }
        });
        finding.counts[evidence as usize] += 1;
        Some(finding)
    }

    /// The findings, those of most bytes first.
    pub fn findings(&self) -> Vec<Finding> {
        let mut all: Vec<_> = self.0.values().filter(|it| it.times() != 0).cloned().collect();
        all.sort_by_key(|it| (u64::MAX - it.times() * it.bytes as u64, it.kind, it.address));
        all
    }
}
