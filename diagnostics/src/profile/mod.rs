//! `oxload profile` and `LIBOMPTARGET_PROFILE`: a table of regions at exit, and a trace.
//!
//! Each queue keeps a log of its own, so threads share nothing but the trace file. The logs are
//! merged at exit. Their size depends on the number of regions, never on the number of calls.

mod file;
mod label;
mod log;
mod repeats;
mod sampler;
mod start_up;
mod stopwatch;
mod summary;
mod tally;
mod trace;

use std::collections::HashMap;
use std::hash::BuildHasher;
use std::path::PathBuf;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{array, env, ptr};

use oxload_core::device::Device;
use oxload_core::device::activity::{Activity, QueueId};
use rustc_hash::FxBuildHasher;

pub(crate) use self::label::{Key, Label};
use self::log::Log;
pub use self::start_up::StartUp;
use self::summary::{Format, Summary};
use self::trace::Trace;
use crate::settings;

type FxHashMap<K, V> = HashMap<K, V, FxBuildHasher>;

const SHARDS: usize = 61;

/// Null unless a profile is wanted. What it points to is never freed.
static PROFILER: AtomicPtr<Profiler> = AtomicPtr::new(ptr::null_mut());

/// What the user asked for.
#[derive(Clone)]
struct Outputs {
    format: Option<Format>,
    output: Option<PathBuf>,
    trace: Option<PathBuf>,
}

struct Profiler {
    outputs: Outputs,
    is_forked: bool,
    trace: Option<Trace>,
    logs: [Mutex<FxHashMap<QueueId, Log>>; SHARDS],
}

/// Starts profiling if the environment asks for it. Call `listeners::attach_if_wanted` afterwards.
pub fn start() {
    // The program may change its directory.
    let path = |name| std::path::absolute(env::var_os(name)?).ok();
    let outputs = Outputs {
        format: settings::read("OXLOAD_PROFILE", "table, json or off", Format::parse).flatten(),
        output: path("OXLOAD_PROFILE_OUTPUT"),
        trace: path("LIBOMPTARGET_PROFILE"),
    };
    if outputs.format.is_some() || outputs.trace.is_some() {
        Profiler::install(outputs, false);
        // SAFETY: our library is never unloaded, so the handler stays.
        unsafe { libc::pthread_atfork(None, None, Some(restart_in_child)) };
    }
}

/// A child counts only its own work, and leaves its parent's trace alone.
extern "C" fn restart_in_child() {
    if let Some(inherited) = profiler() {
        Profiler::install(inherited.outputs.clone(), true);
    }
}

fn profiler() -> Option<&'static Profiler> {
    // SAFETY: it is null, or was leaked by `install`.
    unsafe { PROFILER.load(Acquire).as_ref() }
}

pub(crate) fn is_wanted() -> bool {
    profiler().is_some()
}

pub(crate) fn notify(device: &Device, activity: &Activity<'_>) {
    let Some(profiler) = profiler() else { return };
    let trace = profiler.trace.as_ref();
    match *activity {
        Activity::Began { queue, construct, site, kernel, .. } => {
            profiler.with_log(queue, |log| log.begin(Key::new(construct, site, kernel)));
        }
        Activity::Transfer { queue, direction, host, .. } => {
            profiler.with_log(queue, |log| log.count(direction, host));
        }
        Activity::Queueing { queue, stream, work } => {
            profiler.with_log(queue, |log| {
                log.time(device, |watch, gpu| watch.start(gpu, stream, work));
            });
        }
        Activity::Queued { queue, stream } => {
            profiler.with_log(queue, |log| log.time(device, |watch, gpu| watch.stop(gpu, stream)));
        }
        Activity::Ended { queue, .. } | Activity::Returned { queue } => {
            profiler.with_log(queue, |log| log.end(device, trace));
        }
        // A new library may reuse the addresses of a closed one.
        Activity::Loaded(_) => profiler.for_each_log(Log::forget_addresses),
        _ => {}
    }
}

/// Writes the profile, if one was taken. Call it at exit, after every destructor that may offload.
pub fn finish() {
    let Some(profiler) = profiler() else { return };
    let mut summary = Summary::default();
    profiler.for_each_log(|log| log.tallies().for_each(|(label, tally)| summary.add(label, tally)));
    if profiler.is_forked && summary.is_empty() {
        return;
    }
    if let Some(trace) = &profiler.trace {
        trace.finish();
    }
    if let Some(format) = profiler.outputs.format {
        summary.publish(format, profiler.outputs.output.as_deref());
    }
}

impl Profiler {
    fn install(outputs: Outputs, is_forked: bool) {
        let trace = outputs.trace.clone().map(Trace::new);
        let profiler =
            Self { outputs, is_forked, trace, logs: array::from_fn(|_| Mutex::default()) };
        PROFILER.store(Box::into_raw(Box::new(profiler)), Release);
    }

    fn with_log(&self, queue: QueueId, work: impl FnOnce(&mut Log)) {
        let shard = &self.logs[FxBuildHasher.hash_one(queue) as usize % SHARDS];
        work(lock(shard).entry(queue).or_insert_with(|| Log::new(queue)));
    }

    fn for_each_log(&self, mut work: impl FnMut(&mut Log)) {
        self.logs.iter().for_each(|shard| lock(shard).values_mut().for_each(&mut work));
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
