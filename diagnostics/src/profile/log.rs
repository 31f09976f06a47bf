//! What one queue has done. A queue serves one call at a time, on whichever threads.

use std::collections::VecDeque;
use std::mem;
use std::time::{Duration, Instant};

use oxload_core::Variable;
use oxload_core::base::HostRange;
use oxload_core::device::Device;
use oxload_core::device::activity::{QueueId, Work};
use oxload_core::driver::Stream;
use oxload_core::kernel::Kernel;

use super::label::{Key, Label};
use super::launches::{Launch, Launches, Shape};
use super::sampler::Sampler;
use super::shared::Shared;
use super::tally::Tally;
use super::trace::{self, FinishedCall, Tracks};
use super::{FxHashMap, lock};
use crate::stopwatch::Stopwatch;

/// Under `--async`, so many timed calls are left to run before the oldest one's timers are read.
const MOST_UNREAD: usize = 256;

pub struct Log {
    shared: &'static Shared,
    queue: QueueId,
    device: usize,
    regions: Vec<RegionLog>,
    by_key: FxHashMap<Key, usize>,
    call: Option<OpenCall>,
    /// The downloads of that call, whose content is there when it ends.
    downloads: Vec<(Variable, HostRange)>,
    stopwatch: Stopwatch,
    unread: VecDeque<(OpenCall, Stopwatch)>,
    random: fastrand::Rng,
    tracks: Tracks,
}

struct RegionLog {
    label: &'static Label,
    /// The label as a JSON string, for the trace.
    name: String,
    sampler: Sampler,
    tally: Tally,
    /// The last launch, which the next is most often the same as.
    last_launch: Option<(Launch, Shape)>,
}

/// The call in progress.
#[derive(Clone, Copy)]
struct OpenCall {
    region: usize,
    maps: bool,
    has_launched: bool,
    start: Instant,
    /// What the timeline gave at its start.
    charge: u64,
    /// How many calls its device times stand for; 0 if it is not timed.
    weight: u32,
    bytes: [u64; 2],
}

impl Log {
    pub fn new(shared: &'static Shared, queue: QueueId, device: usize) -> Self {
        Self {
            shared,
            queue,
            device,
            regions: Vec::new(),
            by_key: FxHashMap::default(),
            call: None,
            downloads: Vec::new(),
            stopwatch: Stopwatch::default(),
            unread: VecDeque::new(),
            random: fastrand::Rng::with_seed(0),
            tracks: Tracks::default(),
        }
    }

    pub fn begin(&mut self, key: Key) -> &'static Label {
        let region = self.by_key.get(&key).copied().unwrap_or_else(|| self.find_or_add(key));
        let RegionLog { label, sampler, tally, .. } = &mut self.regions[region];
        let spent = || tally.wall.max(Duration::from_secs_f64(tally.device_time().total()));
        let weight = sampler.weigh(tally.calls, spent, &mut self.random);
        self.stopwatch.reset();
        self.downloads.clear();
        trace::note_start(self.queue);
        let (maps, start, mut timeline) = (key.maps(), Instant::now(), lock(&self.shared.timeline));
        // A routine that failed never said that it had ended.
        self.call.inspect(|failed| _ = timeline.end(self.device, failed.start, 0));
        let charge = timeline.begin(self.device, start);
        self.call = Some(OpenCall {
            region,
            maps,
            has_launched: false,
            start,
            charge,
            weight,
            bytes: [0; 2],
        });
        label
    }

    #[cold]
    fn find_or_add(&mut self, key: Key) -> usize {
        let label = self.shared.intern(Label::new(key));
        let known = self.regions.iter().position(|region| std::ptr::eq(region.label, label));
        let index = known.unwrap_or_else(|| {
            let name = serde_json::json!(label.to_string()).to_string();
            let (sampler, tally) = Default::default();
            self.regions.push(RegionLog { label, name, sampler, tally, last_launch: None });
            self.regions.len() - 1
        });
        self.by_key.insert(key, index);
        index
    }

    pub fn forget_addresses(&mut self) {
        self.by_key.clear();
    }

    /// Counts a transfer, and gives its region. One outside any construct starts the call of a
    /// routine.
    pub fn count(
        &mut self,
        is_download: bool,
        host: Variable,
        content: Option<HostRange>,
    ) -> Option<&'static Label> {
        if self.call.is_none() {
            self.begin(Key::ROUTINE);
        }
        let call = self.call.as_mut()?;
        call.bytes[usize::from(is_download)] += host.bytes as u64;
        let RegionLog { label, tally, .. } = &mut self.regions[call.region];
        if call.maps {
            tally.repeats.note(host, tally.calls);
        }
        self.downloads.extend(content.filter(|_| is_download).map(|content| (host, content)));
        Some(label)
    }

    pub fn launch(&mut self, device: &Device, kernel: &Kernel, launch: Launch) {
        let Some(call) = &mut self.call else { return };
        call.has_launched = true;
        let RegionLog { tally, last_launch, .. } = &mut self.regions[call.region];
        let shape = match *last_launch {
            Some((last, shape)) if last == launch => shape,
            last => {
                let resources = last.map_or_else(
                    || self.shared.resources_of(self.device, kernel),
                    |it| it.1.resources,
                );
                last_launch
                    .insert((launch, Shape::new(device.properties(), kernel, resources, launch)))
                    .1
            }
        };
        tally.add_launches(&Launches::of(shape));
    }

    /// The stopwatch, if this call is timed.
    pub fn stopwatch(&mut self) -> Option<&mut Stopwatch> {
        self.call.is_some_and(|call| call.weight != 0).then_some(&mut self.stopwatch)
    }

    /// Starts timing `work`, unless it is kernels that earlier calls held back under `--async`.
    pub fn start_work(&mut self, device: &Device, stream: Stream, work: Work) {
        if work != Work::Kernel || self.call.is_some_and(|call| call.has_launched) {
            self.stopwatch().into_iter().for_each(|it| it.start(device, stream, work));
        }
    }

    pub fn end(&mut self, device: &Device) {
        let Some(call) = self.call.take() else { return };
        let (OpenCall { start, weight, bytes, .. }, now) = (call, Instant::now());
        let RegionLog { label, name, tally, .. } = &mut self.regions[call.region];
        let wall = now - start;
        tally.calls += 1;
        tally.is_on_gpu = device.gpu().is_some();
        tally.wall += wall;
        tally.elapsed += lock(&self.shared.timeline).end(self.device, now, call.charge);
        tally.bytes_up += bytes[0];
        tally.bytes_down += bytes[1];
        if let Some(data) = &self.shared.data {
            self.downloads
                .iter()
                .for_each(|&(host, content)| data.copied(self.device, label, host, content, true));
        }
        if let Some(trace) = &self.shared.trace {
            let (queue, number, is_timed) = (self.queue, tally.calls, weight != 0);
            trace.add_call(
                &mut self.tracks,
                &FinishedCall { name, queue, number, is_timed, start, wall, bytes },
            );
        }
        if weight != 0 {
            self.unread.push_back((call, mem::take(&mut self.stopwatch)));
            self.read_timers(device, if self.shared.is_async { MOST_UNREAD } else { 0 });
        }
    }

    /// Reads the timers of all timed calls but the `newest`.
    pub fn read_timers(&mut self, device: &Device, newest: usize) {
        for (call, mut stopwatch) in self.unread.drain(..self.unread.len().saturating_sub(newest)) {
            let RegionLog { name, tally, .. } = &mut self.regions[call.region];
            if let Some(laps) = stopwatch.read(device) {
                tally.add_sample(laps, call.weight);
                if let Some(trace) = &self.shared.trace {
                    trace.add_laps(&mut self.tracks, self.device, name, laps, call.bytes);
                }
            }
            // Its timestamps serve the next call.
            self.stopwatch = stopwatch;
        }
    }

    pub fn device(&self) -> usize {
        self.device
    }

    pub fn tallies(&self) -> impl Iterator<Item = (&'static Label, &Tally)> {
        self.regions.iter().map(|it| (it.label, &it.tally)).filter(|(_, tally)| tally.calls != 0)
    }
}
