//! A trace in Chrome's JSON format, written as the program runs.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::process;
use std::sync::Mutex;
use std::time::{Duration, Instant, SystemTime};

use oxload_core::device::activity::{QueueId, Work};
use oxload_process::rank;
use serde_json::json;

use super::{file, lock};
use crate::settings;
use crate::stopwatch::Lap;

/// After this many calls of a region, only its timed calls are written.
const CALLS_IN_FULL: u64 = 100_000;
const BUFFER_BYTES: usize = 64 << 10;
const TAIL: &[u8] = b"\n]}\n";

thread_local! {
    static THREAD_TRACK: Cell<Option<u32>> = const { Cell::new(None) };
    static LATEST_QUEUE: Cell<Option<QueueId>> = const { Cell::new(None) };
}

/// Notes that this thread starts a call on `queue`.
pub fn note_start(queue: QueueId) {
    LATEST_QUEUE.set(Some(queue));
}

/// A queue's tracks, which are made when they first have something to show.
#[derive(Default)]
pub struct Tracks {
    device: Option<u32>,
    deferred: Option<u32>,
    /// When the last work on the device's track ended.
    busy_until: Option<Instant>,
}

pub struct FinishedCall<'a> {
    /// Its region's label, as a JSON string.
    pub name: &'a str,
    pub queue: QueueId,
    /// Which call of its region it is.
    pub number: u64,
    pub start: Instant,
    pub wall: Duration,
    /// To the device, and from it.
    pub bytes: [u64; 2],
    pub is_timed: bool,
}

pub struct Trace {
    shortest: Duration,
    writer: Mutex<Writer>,
}

impl Trace {
    pub fn new(path: PathBuf) -> Self {
        let shortest = settings::count("LIBOMPTARGET_PROFILE_GRANULARITY").unwrap_or(0);
        Self { shortest: Duration::from_micros(shortest), writer: Mutex::new(Writer::new(path)) }
    }

    pub fn add_call(&self, tracks: &mut Tracks, call: &FinishedCall<'_>) {
        if call.wall < self.shortest || call.number > CALLS_IN_FULL && !call.is_timed {
            return;
        }
        let mut writer = lock(&self.writer);
        // Spans on one track must nest, which those of `nowait` regions would not.
        let host = if LATEST_QUEUE.take() == Some(call.queue) {
            let host = THREAD_TRACK.get().unwrap_or_else(|| writer.track("host thread".into()));
            THREAD_TRACK.set(Some(host));
            host
        } else {
            *tracks.deferred.get_or_insert_with(|| writer.track("host nowait".into()))
        };
        writer.span(host, call.name, call.start, call.wall, call.bytes);
        if writer.buffer.len() >= BUFFER_BYTES {
            writer.flush();
        }
    }

    /// Adds a timed call's work on the device. `name` and `bytes` are as in [`FinishedCall`].
    pub fn add_laps(
        &self,
        tracks: &mut Tracks,
        device: usize,
        name: &str,
        laps: &[Lap],
        bytes: [u64; 2],
    ) {
        if laps.iter().map(|lap| lap.length).sum::<Duration>() < self.shortest {
            return;
        }
        let mut writer = lock(&self.writer);
        for lap in laps {
            let track = *tracks
                .device
                .get_or_insert_with(|| writer.track(format!("device {device} stream")));
            let is_alone = laps.iter().filter(|other| other.work == lap.work).count() == 1;
            let (name, bytes) = match lap.work {
                Work::Upload => (r#""copy to device""#, [bytes[0], 0]),
                Work::Kernel => (name, [0; 2]),
                Work::Download => (r#""copy from device""#, [0, bytes[1]]),
            };
            // Under `--async`, work may be queued long before its turn.
            let start = lap.start.max(tracks.busy_until.unwrap_or(lap.start));
            tracks.busy_until = Some(start + lap.length);
            writer.span(track, name, start, lap.length, if is_alone { bytes } else { [0; 2] });
        }
    }

    pub fn finish(&self) {
        lock(&self.writer).flush();
    }
}

struct Writer {
    path: PathBuf,
    file: Option<File>,
    has_failed: bool,
    /// Where [`TAIL`] starts in the file.
    length: u64,
    buffer: Vec<u8>,
    origin: Instant,
    process: u32,
    tracks: u32,
}

impl Writer {
    fn new(path: PathBuf) -> Self {
        let (origin, process) = (Instant::now(), process::id());
        let epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros();
        let name = rank::describe().unwrap_or("oxload".into());
        let title = json!({"ph": "M", "pid": process, "tid": 0, "name": "process_name", "args": {"name": name}});
        let buffer =
            format!("{{\"beginningOfTime\":{epoch},\"traceEvents\":[\n{title}").into_bytes();
        THREAD_TRACK.set(None);
        Self { path, file: None, has_failed: false, length: 0, buffer, origin, process, tracks: 0 }
    }

    fn track(&mut self, kind: String) -> u32 {
        self.tracks += 1;
        let name = json!({"name": kind});
        let title = json!({"ph": "M", "pid": self.process, "tid": self.tracks, "name": "thread_name", "args": name});
        _ = write!(self.buffer, ",\n{title}");
        self.tracks
    }

    /// This runs for every call, so it does without the formatting machinery.
    fn span(&mut self, track: u32, name: &str, start: Instant, length: Duration, bytes: [u64; 2]) {
        let (process, start) = (self.process, start - self.origin);
        self.text(",\n{\"ph\":\"X\",\"pid\":").number(process.into());
        self.text(",\"tid\":").number(track.into()).text(",\"name\":").text(name);
        self.text(",\"ts\":").microseconds(start);
        self.text(",\"dur\":").microseconds(length).text(",\"args\":{");
        let details = ["bytes_to_device", "bytes_from_device"].into_iter().zip(bytes);
        for (index, (key, value)) in details.filter(|detail| detail.1 != 0).enumerate() {
            self.text(if index == 0 { "\"" } else { ",\"" }).text(key).text("\":").number(value);
        }
        self.text("}}");
    }

    fn text(&mut self, text: &str) -> &mut Self {
        self.buffer.extend_from_slice(text.as_bytes());
        self
    }

    fn number(&mut self, number: u64) -> &mut Self {
        self.text(itoa::Buffer::new().format(number))
    }

    fn microseconds(&mut self, time: Duration) -> &mut Self {
        let (nanoseconds, mut fraction) = (time.as_nanos() as u64, itoa::Buffer::new());
        self.number(nanoseconds / 1000)
            .text(".")
            .text(&fraction.format(1000 + nanoseconds % 1000)[1..])
    }

    fn flush(&mut self) {
        if !self.has_failed
            && let Err(error) = self.write_out()
        {
            file::warn_unwritten(&self.path, &error);
            self.has_failed = true;
        }
        self.buffer.clear();
    }

    /// Each write ends the JSON and the next one overwrites that end, so a killed run leaves a
    /// valid trace.
    fn write_out(&mut self) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(file::create(&self.path)?),
        };
        let start = self.length;
        self.length += self.buffer.len() as u64;
        self.buffer.extend_from_slice(TAIL);
        file.write_all_at(&self.buffer, start)
    }
}
