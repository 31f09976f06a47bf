//! What one queue has done. A queue serves one call at a time, on whichever threads.

use std::time::Instant;

use oxload_core::device::Device;
use oxload_core::device::activity::QueueId;
use oxload_core::driver::Direction;
use oxload_core::driver::cuda::Gpu;
use oxload_core::{Result, Variable};

use super::FxHashMap;
use super::label::{Key, Label};
use super::sampler::Sampler;
use super::stopwatch::Stopwatch;
use super::tally::Tally;
use super::trace::{self, FinishedCall, Trace, Tracks};

pub struct Log {
    queue: QueueId,
    regions: Vec<RegionLog>,
    by_key: FxHashMap<Key, usize>,
    by_label: FxHashMap<Label, usize>,
    call: Option<OpenCall>,
    stopwatch: Stopwatch,
    random: fastrand::Rng,
    tracks: Tracks,
}

#[derive(Default)]
struct RegionLog {
    /// The region's label as a JSON string, for the trace.
    name: String,
    sampler: Sampler,
    tally: Tally,
}

/// The call in progress.
struct OpenCall {
    region: usize,
    maps: bool,
    start: Instant,
    /// How many calls its device times stand for; 0 if it is not timed.
    weight: u32,
    bytes: [u64; 2],
}

impl Log {
    pub fn new(queue: QueueId) -> Self {
        Self {
            queue,
            regions: Vec::new(),
            by_key: FxHashMap::default(),
            by_label: FxHashMap::default(),
            call: None,
            stopwatch: Stopwatch::default(),
            random: fastrand::Rng::with_seed(0),
            tracks: Tracks::default(),
        }
    }

    pub fn begin(&mut self, key: Key) {
        let index = self.by_key.get(&key).copied().unwrap_or_else(|| self.find_or_add(key));
        let RegionLog { sampler, tally, .. } = &mut self.regions[index];
        let weight = sampler.weigh(tally.calls, tally.wall, &mut self.random);
        self.stopwatch.reset();
        trace::note_start(self.queue);
        let (maps, start) = (key.maps(), Instant::now());
        self.call = Some(OpenCall { region: index, maps, start, weight, bytes: [0; 2] });
    }

    #[cold]
    fn find_or_add(&mut self, key: Key) -> usize {
        let index = *self.by_label.entry(Label::new(key)).or_insert_with_key(|label| {
            let name = serde_json::json!(label.to_string()).to_string();
            self.regions.push(RegionLog { name, ..RegionLog::default() });
            self.regions.len() - 1
        });
        self.by_key.insert(key, index);
        index
    }

    pub fn forget_addresses(&mut self) {
        self.by_key.clear();
    }

    /// Counts a transfer. One outside any construct starts the call of a routine.
    pub fn count(&mut self, direction: Direction, host: Variable) {
        if self.call.is_none() {
            self.begin(Key::ROUTINE);
        }
        let Some(call) = &mut self.call else { return };
        call.bytes[usize::from(direction == Direction::Down)] += host.bytes as u64;
        if call.maps {
            let tally = &mut self.regions[call.region].tally;
            tally.repeats.note(host, tally.calls);
        }
    }

    /// Starts or stops the stopwatch if this call is timed. A failure leaves the call untimed.
    pub fn time(
        &mut self,
        device: &Device,
        start_or_stop: impl FnOnce(&mut Stopwatch, Option<&Gpu>) -> Result<()>,
    ) {
        if let Some(call) = self.call.as_mut().filter(|call| call.weight != 0)
            && device.ok_or_record(start_or_stop(&mut self.stopwatch, device.gpu())).is_none()
        {
            call.weight = 0;
        }
    }

    pub fn end(&mut self, device: &Device, trace: Option<&Trace>) {
        let Some(OpenCall { region, start, weight, bytes, .. }) = self.call.take() else { return };
        let (wall, RegionLog { name, tally, .. }) = (start.elapsed(), &mut self.regions[region]);
        tally.calls += 1;
        tally.wall += wall;
        tally.bytes_up += bytes[0];
        tally.bytes_down += bytes[1];

        let laps = (weight != 0).then(|| self.stopwatch.read(device.gpu()));
        let laps = laps.and_then(|laps| device.ok_or_record(laps));
        if let Some(laps) = laps {
            tally.add_sample(laps, weight);
        }
        if let Some(trace) = trace {
            let (queue, device, number) = (self.queue, device.number(), tally.calls);
            let call = FinishedCall { name, queue, device, number, start, wall, bytes, laps };
            trace.add(&mut self.tracks, &call);
        }
    }

    pub fn tallies(&self) -> impl Iterator<Item = (&Label, &Tally)> {
        let all = self.by_label.iter().map(|(label, &index)| (label, &self.regions[index].tally));
        all.filter(|(_, tally)| tally.calls != 0)
    }
}
