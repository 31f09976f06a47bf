//! The events of one traced construct or routine, which get the device's times when it ends.

use std::ops::Range;

use oxload_core::device::Device;
use oxload_core::device::activity::Work;
use oxload_core::driver::Stream;

use super::record::{self, Event, Record, device_time};
use super::tracer::Tracer;
use crate::stopwatch::{Lap, Stopwatch};

pub(super) struct Recording {
    tracer: &'static Tracer,
    thread: u64,
    entries: Vec<Entry>,
    stopwatch: Stopwatch,
}

struct Entry {
    event: Event,
    time: Range<u64>,
    /// The work of the device's that it is a part of, and the size of that part.
    part: Option<(Work, usize)>,
}

impl Recording {
    /// Begins one if the device is being traced.
    pub(super) fn begin(tracer: &'static Tracer) -> Option<Self> {
        let stopwatch = tracer.lend_stopwatch()?;
        // SAFETY: `gettid` has no preconditions. Older C libraries have no wrapper for it.
        let thread = unsafe { libc::syscall(libc::SYS_gettid) } as u64;
        Some(Self { tracer, thread, entries: Vec::new(), stopwatch })
    }

    pub(super) fn add(&mut self, event: Event, part: Option<(Work, usize)>) {
        let now = record::now();
        self.entries.push(Entry { event, time: now..now, part });
    }

    pub(super) fn start_work(&mut self, device: &Device, stream: Stream, work: Work) {
        self.stopwatch.start(device, stream, work);
    }

    pub(super) fn stop_work(&mut self, device: &Device, stream: Stream) {
        self.stopwatch.stop(device, stream);
    }

    /// Hands the records to the tracer. `target` is the construct's id, and `last` its end.
    pub(super) fn end(mut self, device: &Device, target: u64, last: Option<Event>) {
        if let Some(laps) = self.stopwatch.read(device) {
            Work::ALL.into_iter().for_each(|work| share_out(&mut self.entries, work, laps));
        }
        self.entries.sort_by_key(|entry| entry.time.start);
        last.into_iter().for_each(|event| self.add(event, None));
        let (thread, now) = (self.thread, record::now());
        let records = self.entries.iter().map(|Entry { event, time, .. }| {
            let (kinds, details) = event.describe(time.end.min(now));
            (kinds, Record { kind: 0, time: time.start.min(now), thread, target, details })
        });
        self.tracer.add(records, self.stopwatch);
    }
}

/// Copies that travelled together get the time of their `work` in turn, each by its size.
fn share_out(entries: &mut [Entry], work: Work, laps: &[Lap]) {
    let laps = laps.iter().filter(|lap| lap.work == work);
    let Some(mut time) = laps.clone().next().map(|lap| device_time(lap.start)) else { return };
    let length: u128 = laps.map(|lap| lap.length.as_nanos()).sum();
    let size = |entry: &Entry| entry.part.filter(|part| part.0 == work).map(|part| part.1 as u128);
    let whole: u128 = entries.iter().filter_map(size).sum();
    for entry in entries {
        if let Some(size) = size(entry) {
            entry.time = time..time + (length * size / whole.max(1)) as u64;
            time = entry.time.end;
        }
    }
}
