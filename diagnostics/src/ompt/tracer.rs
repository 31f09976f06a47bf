//! One device's trace: which events a tool wants, and their delivery in its buffers.

use std::cell::Cell;
use std::{mem, ptr};

use oxload_core::base::sync::{Mutex, SleepLock};

use super::record::{Event, Record};
use crate::stopwatch::Stopwatch;

/// The tool is given this many records at a time, unless it flushes.
pub(super) const BATCH: usize = 512;

/// `ompt_callback_buffer_request_t`.
pub(super) type Request = unsafe extern "C" fn(i32, *mut *mut Record, *mut usize);
/// `ompt_callback_buffer_complete_t`. A cursor is a record's address.
pub(super) type Complete = unsafe extern "C" fn(i32, *mut Record, usize, u64, i32);

thread_local! {
    /// Whether this thread is in a buffer callback, from which a tool may flush or stop.
    static IS_DELIVERING: Cell<bool> = const { Cell::new(false) };
}

/// What a tool holds as `ompt_device_t`.
pub(super) struct Tracer {
    pub(super) number: usize,
    pub(super) processors: u32,
    state: Mutex<State>,
    /// Keeps buffers in order. Only a flush waits for it, and never a construct.
    delivery: SleepLock<()>,
}

#[derive(Default)]
struct State {
    /// A bit for each `ompt_callbacks_t` that is wanted.
    kinds: u64,
    /// Set from the start of a trace to its stop.
    callbacks: Option<(Request, Complete)>,
    is_paused: bool,
    records: Vec<Record>,
    idle_stopwatches: Vec<Stopwatch>,
}

impl Tracer {
    pub(super) fn new(number: usize, processors: u32) -> Self {
        Self { number, processors, state: Mutex::default(), delivery: SleepLock::new(()) }
    }

    /// Switches one kind of event, or with 0 all. Returns whether there is such a kind.
    pub(super) fn enable(&self, kind: u32, is_on: bool) -> bool {
        let named = Event::KINDS.as_flattened().iter().filter(|&&it| kind == 0 || kind == it);
        let bits = named.fold(0, |bits, kind| bits | 1 << kind);
        let kinds = &mut self.state.lock().kinds;
        *kinds = if is_on { *kinds | bits } else { *kinds & !bits };
        bits != 0
    }

    pub(super) fn start(&self, request: Request, complete: Complete) {
        let mut state = self.state.lock();
        (state.callbacks, state.is_paused) = (Some((request, complete)), false);
    }

    /// Returns whether a trace has been started.
    pub(super) fn pause(&self, is_paused: bool) -> bool {
        let mut state = self.state.lock();
        state.is_paused = is_paused;
        state.callbacks.is_some()
    }

    pub(super) fn stop(&self) {
        self.pause(true);
        self.flush();
        self.state.lock().callbacks = None;
    }

    /// A stopwatch for a construct that starts now, if it is to be recorded.
    pub(super) fn lend_stopwatch(&self) -> Option<Stopwatch> {
        let mut state = self.state.lock();
        let is_recording = state.callbacks.is_some() && !state.is_paused && state.kinds != 0;
        is_recording.then(|| state.idle_stopwatches.pop().unwrap_or_default())
    }

    /// Keeps the records of which a kind is wanted, and takes the stopwatch back.
    pub(super) fn add(
        &self,
        records: impl Iterator<Item = ([u32; 2], Record)>,
        mut stopwatch: Stopwatch,
    ) {
        stopwatch.reset();
        let mut state = self.state.lock();
        state.idle_stopwatches.push(stopwatch);
        let wanted = if state.callbacks.is_some() { state.kinds } else { 0 };
        state.records.extend(records.filter_map(|(kinds, record)| {
            Some(Record { kind: kinds.into_iter().find(|kind| wanted >> kind & 1 != 0)?, ..record })
        }));
        let is_full = state.records.len() >= BATCH;
        drop(state);
        if is_full && let Some(_turn) = self.delivery.try_lock() {
            self.deliver();
        }
    }

    /// Delivers the records of every construct that has ended.
    pub(super) fn flush(&self) {
        if !IS_DELIVERING.get() {
            let _turn = self.delivery.lock();
            self.deliver();
        }
    }

    fn deliver(&self) {
        let mut state = self.state.lock();
        let (records, callbacks) = (mem::take(&mut state.records), state.callbacks);
        drop(state);
        let Some((request, complete)) = callbacks else { return };
        let (number, mut rest) = (self.number as i32, &records[..]);
        let was_delivering = IS_DELIVERING.replace(true);
        while !rest.is_empty() {
            let (mut buffer, mut bytes) = (ptr::null_mut(), 0);
            // SAFETY: the arguments are OMPT's.
            unsafe { request(number, &raw mut buffer, &raw mut bytes) };
            let room = if buffer.is_null() { 0 } else { bytes / size_of::<Record>() };
            let batch;
            (batch, rest) = rest.split_at(room.min(rest.len()));
            if !buffer.is_null() && bytes != 0 {
                let used = size_of_val(batch);
                // SAFETY: the tool's buffer holds `used` bytes, and is the tool's again after this.
                unsafe {
                    buffer.cast::<u8>().copy_from_nonoverlapping(batch.as_ptr().cast(), used);
                    complete(number, buffer, used, buffer as u64, 1);
                }
            }
            // A tool that gives no room wants no more records until it starts the trace again.
            if room == 0 {
                self.state.lock().callbacks = None;
                break;
            }
        }
        IS_DELIVERING.set(was_delivering);
    }
}
