//! What could make a run faster, and by how much. The savings are estimates, made to rank by.

use std::collections::{BTreeMap, BTreeSet};

use bytesize::ByteSize;
use oxload_core::image::ExecMode;

use super::label::Label;
use super::launches::Launches;
use super::summary::{Region, Summary};
use super::waste::{Finding, Kind};

/// Advice matters if it could save this share of the run, and this many seconds.
const LEAST_SHARE: f64 = 0.01;
const LEAST_SECONDS: f64 = 1e-3;

// What things cost on an H100, in seconds.
const IDLE_TEAM: f64 = 0.4e-9;
const REDUCING_TEAM: f64 = 4e-9;
const QUEUED_LAUNCH: f64 = 3e-6;
const WAIT: f64 = 10e-6;
const MAPPING: f64 = 0.2e-6;

/// Copies of this size are slow below the first rate, and can have the second, in bytes per second.
const LARGE_COPY: u64 = 1 << 20;
const SLOW_RATE: f64 = 4e9;
const USUAL_RATE: f64 = 12e9;
/// A copy of up to this size takes little longer than an empty one.
const TINY_COPY: u64 = 64 << 10;
const MANY_CALLS: u64 = 100;
const MOST_NAMES: usize = 3;

pub struct Advice {
    /// Its name in JSON.
    pub kind: &'static str,
    /// What it could save.
    pub seconds: f64,
    /// `None` if it is about the whole program.
    pub region: Option<&'static Label>,
    pub text: String,
}

impl Advice {
    pub fn matters(&self, summary: &Summary) -> bool {
        self.seconds >= LEAST_SECONDS.max(LEAST_SHARE * summary.account.wall)
    }
}

/// All that applies, with the greatest saving first.
pub fn advise(summary: &Summary) -> Vec<Advice> {
    let byte_costs = summary.regions.iter().map(|it| (it.label, seconds_per_byte(it))).collect();
    let mut all = Vec::from_iter(launch_bound(summary));
    for region in &summary.regions {
        let about_kernel = region.tally.launches.iter().flat_map(|launches| {
            [team_count, generic_mode, spills].map(|judge| judge(region, launches))
        });
        if region.tally.is_on_gpu {
            all.extend(about_kernel.chain([slow_copies(region), tiny_copies(region)]).flatten());
        }
        let kinds = BTreeSet::from_iter(region.waste.iter().map(|finding| finding.kind));
        all.extend(kinds.into_iter().map(|kind| waste(region, kind, &byte_costs)));
    }
    all.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
    all
}

fn about(region: &Region, kind: &'static str, seconds: f64, text: String) -> Advice {
    Advice { kind, seconds, region: Some(region.label), text }
}

fn team_count(region: &Region, launches: &Launches) -> Option<Advice> {
    let shape = launches.largest_unsuited?;
    let (asked, suited) = (shape.teams, u64::from(shape.suited_teams?));
    let time = region.device.kernel * launches.unsuited as f64 / region.tally.calls as f64;
    let (kind, seconds, effect) = if asked > suited {
        let each = if shape.has_reduction { REDUCING_TEAM } else { IDLE_TEAM };
        let excess = (asked - suited) as f64 * launches.unsuited as f64 * each;
        ("too_many_teams", excess.min(0.8 * time), "each of which takes time to start")
    } else {
        // Half of the teams that fill a GPU get most of its speed.
        let idle = 1.0 - 2.0 * asked as f64 / suited as f64;
        ("too_few_teams", time * idle, "which leave most of the GPU idle")
    };
    let text = format!(
        "`num_teams` asks for {asked} teams, {effect}. Remove the clause, and the loop gets {suited}."
    );
    Some(about(region, kind, seconds, text))
}

fn generic_mode(region: &Region, launches: &Launches) -> Option<Advice> {
    let text = "The kernel is in generic mode: one thread of each team runs it, and wakes the others for \
        parallel parts. Use the combined `target teams distribute parallel for`; -Rpass-analysis=openmp-opt \
        says what is in the way.";
    let is_generic = launches.largest.mode == ExecMode::Generic;
    is_generic.then(|| about(region, "generic_mode", region.device.kernel / 2.0, text.into()))
}

fn spills(region: &Region, launches: &Launches) -> Option<Advice> {
    let resources = launches.largest.resources.filter(|it| it.spills != 0)?;
    let text = format!(
        "The kernel needs more than its {} registers, and spills them to memory in {} places. A lower \
         `thread_limit` allows each thread more; otherwise split the loop.",
        resources.registers, resources.spills
    );
    let share = (f64::from(resources.spills) / 500.0).min(0.3);
    Some(about(region, "spills", region.device.kernel * share, text))
}

fn slow_copies(region: &Region) -> Option<Advice> {
    let tally = &region.tally;
    let ways = [("to", tally.bytes_up), ("from", tally.bytes_down)].into_iter().zip(region.rates());
    let slow = ways.filter_map(|((way, bytes), rate)| {
        let rate = rate.filter(|&rate| rate < SLOW_RATE && bytes / tally.calls >= LARGE_COPY)?;
        Some((bytes as f64 * (1.0 / rate - 1.0 / USUAL_RATE), way, rate / 1e9))
    });
    let (seconds, way, rate) = slow.max_by(|a, b| a.0.total_cmp(&b.0))?;
    let text = format!(
        "Copies {way} the device run at {rate:.1} GB/s. The usual causes are host pages that were never \
         touched, and many short pieces. Reuse one contiguous buffer, or allocate it with \
         `llvm_omp_target_alloc_host`."
    );
    Some(about(region, "slow_copies", seconds, text))
}

fn tiny_copies(region: &Region) -> Option<Advice> {
    let (calls, each) = (region.tally.calls, region.tally.bytes() / region.tally.calls);
    let is_tiny =
        region.label.kernel.is_none() && calls >= MANY_CALLS && (1..=TINY_COPY).contains(&each);
    let text = format!(
        "{calls} calls copy {} each, and every one costs a wait. Copy more at a time, or move the code \
         that needs the data to the device.",
        ByteSize(each)
    );
    let seconds = copying_time(region) - region.tally.bytes() as f64 / USUAL_RATE;
    is_tiny.then(|| about(region, "tiny_copies", seconds.max(0.0), text))
}

fn launch_bound(summary: &Summary) -> Option<Advice> {
    let can_run_ahead =
        |it: &&Region| it.tally.is_on_gpu && it.label.kernel.is_some() && it.tally.bytes_down == 0;
    let (mut calls, mut seconds) = (0, 0.0);
    for region in summary.regions.iter().filter(can_run_ahead) {
        calls += region.tally.calls;
        let floor = region.device.total().max(region.tally.calls as f64 * QUEUED_LAUNCH);
        seconds += (region.elapsed() - floor).max(0.0);
    }
    let text = format!(
        "The host waits for each of {calls} kernels that copy nothing back. `oxload run --async` \
         queues them without waiting."
    );
    (!summary.is_async && calls >= MANY_CALLS).then_some(Advice {
        kind: "launch_bound",
        seconds,
        region: None,
        text,
    })
}

/// A data construct is there only for its copies, so its time goes with them, unless it also waited
/// for a kernel.
fn copying_time(region: &Region) -> f64 {
    let overhead =
        if region.label.kernel.is_some() { 0.0 } else { region.tally.calls as f64 * WAIT };
    region.elapsed().min(region.device.transfer + overhead)
}

fn seconds_per_byte(region: &Region) -> f64 {
    copying_time(region) / region.tally.bytes().max(1) as f64
}

fn waste(region: &Region, kind: Kind, byte_costs: &BTreeMap<&Label, f64>) -> Advice {
    let findings: Vec<_> = region.waste.iter().filter(|it| it.kind == kind).collect();
    let cost = |label| byte_costs.get(label).copied().unwrap_or(0.0);
    let each = |it: &Finding| match kind {
        Kind::UnusedMapping | Kind::MappedAgain => MAPPING,
        Kind::RoundTrip => it.bytes as f64 * (cost(region.label) + it.earlier.map_or(0.0, cost)),
        _ => it.bytes as f64 * cost(region.label),
    };
    let seconds = findings.iter().map(|it| it.times() as f64 * each(it)).sum();
    let (problem, remedy) = match kind {
        Kind::UploadedAgain => (
            "Uploaded again unchanged",
            "Map it once, with `target data` around the loop; if a kernel overwrites it, reset it on the device.",
        ),
        Kind::DownloadedAgain => {
            ("Copied back again unchanged", "Copy it back only after a kernel has changed it.")
        }
        Kind::SameContent => (
            "Holds what an earlier copy held",
            "Make or keep the values on the side that needs them.",
        ),
        Kind::RoundTrip => (
            "Copied back only to be uploaded again",
            "Keep it on the device, with `target data` around both constructs.",
        ),
        Kind::ReturnedUnchanged => {
            ("Copied back as it was uploaded", "If no kernel writes it, map it with `to`.")
        }
        Kind::UnusedUpload => (
            "Uploaded, and then overwritten or dropped before any kernel ran",
            "Map it with `alloc`, or remove the copy.",
        ),
        Kind::UnusedMapping => ("Mapped while no kernel ran", "Remove the map."),
        Kind::MappedAgain => (
            "Mapped and unmapped again and again",
            "Map it once, with `target data` around the loop.",
        ),
    };
    let bytes = ByteSize(findings.iter().map(|it| it.times() * it.bytes as u64).sum());
    let doubt = if findings.iter().all(|it| it.is_proven()) {
        ""
    } else {
        ", going by samples of its bytes"
    };
    let text = format!("{problem}: {} ({bytes} in all{doubt}). {remedy}", names(&findings));
    about(region, kind.name(), seconds, text)
}

fn names(findings: &[&Finding]) -> String {
    let mut seen = BTreeSet::new();
    let all =
        findings.iter().map(|it| it.name.clone().unwrap_or_else(|| format!("{:#x}", it.address)));
    let all: Vec<_> = all.filter(|name| seen.insert(name.clone())).collect();
    match all.split_at(all.len().min(MOST_NAMES)) {
        (all, []) => all.join(", "),
        (first, rest) => format!("{} and {} more", first.join(", "), rest.len()),
    }
}
