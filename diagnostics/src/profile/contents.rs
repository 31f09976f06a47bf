//! Finds copies whose content has crossed the bus before.

use std::hash::BuildHasher;
use std::time::Instant;

use oxload_core::Variable;
use rustc_hash::FxBuildHasher;

use super::fingerprint::{self, Budget};
use super::label::Label;
use super::waste::{Evidence, Kind, Ledger};

/// A new copy takes the place of an older one whose sample falls in the same slot.
const SLOTS: usize = 2048;

/// The last copy of some content.
#[derive(Clone, Copy)]
struct Seen {
    sample: u64,
    /// The hash of the whole content, when it was last made.
    whole: Option<u64>,
    /// Whether `whole` is of the last copy.
    is_current: bool,
    is_download: bool,
    address: usize,
    region: &'static Label,
}

/// What has been copied to and from one device.
#[derive(Default)]
pub struct Contents {
    by_sample: Vec<Option<Seen>>,
    /// The sample of the last copy of each host range, by a hash of its address.
    by_address: Vec<u64>,
}

/// One copy between the host and a device.
pub struct Copied<'a> {
    pub region: &'static Label,
    pub host: Variable,
    pub content: &'a [u8],
    pub is_download: bool,
}

impl Contents {
    /// `origin` is when the run began.
    pub fn note(
        &mut self,
        copy: &Copied<'_>,
        budget: &mut Budget,
        origin: Instant,
        ledger: &mut Ledger,
    ) {
        let Copied { region, host, content, is_download } = *copy;
        let sample = fingerprint::sample(content);
        self.by_sample.resize(SLOTS, None);
        self.by_address.resize(SLOTS, 0);
        let slot = &mut self.by_sample[sample as usize % SLOTS];
        let earlier = slot.filter(|seen| seen.sample == sample);
        let whole = match earlier {
            _ if fingerprint::is_sampled_whole(content.len()) => Some(sample),
            Some(earlier) => budget.hash_match(content, earlier.is_current, origin.elapsed()),
            None => budget.hash_new(content),
        };
        let kept = whole.or(earlier.and_then(|earlier| earlier.whole));
        let (is_current, address) = (whole.is_some(), host.begin);
        *slot = Some(Seen { sample, whole: kept, is_current, is_download, address, region });

        let slot_of = |address| FxBuildHasher.hash_one(address) as usize % SLOTS;
        let has_changed_since =
            earlier.is_some_and(|it| self.by_address[slot_of(it.address)] != sample);
        self.by_address[slot_of(address)] = sample;

        let Some(earlier) = earlier else { return };
        let kind = match (earlier.is_download, is_download) {
            _ if has_changed_since => Kind::SameContent,
            (true, false) => Kind::RoundTrip,
            _ if earlier.address != address => Kind::SameContent,
            (false, true) => Kind::ReturnedUnchanged,
            (false, false) => Kind::UploadedAgain,
            (true, true) => Kind::DownloadedAgain,
        };
        let evidence = match whole.zip(earlier.whole) {
            Some((now, then)) if now == then => Evidence::Proven,
            Some(_) if earlier.is_current => Evidence::Refuted,
            _ => Evidence::Sampled,
        };
        ledger.add(kind, region, host, evidence, Some(earlier.region));
    }
}
