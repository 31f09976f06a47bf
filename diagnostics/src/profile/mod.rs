//! `oxload profile` and `LIBOMPTARGET_PROFILE`: an account of the run at exit, and a trace.
//!
//! Each queue keeps a `log` of its own, and the logs are merged into a `summary` at exit. Memory
//! depends on the number of regions, never on the number of calls.

mod account;
mod advice;
mod contents;
mod data;
pub(crate) mod file;
mod fingerprint;
mod json;
mod label;
mod launches;
mod log;
mod publish;
mod repeats;
mod sampler;
mod shared;
mod start_up;
mod summary;
mod table;
mod tally;
mod timeline;
mod trace;
mod unused;
mod waste;

use std::cell::Cell;
use std::collections::{BTreeMap, HashMap};
use std::ffi::CStr;
use std::hash::BuildHasher;
use std::path::PathBuf;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;
use std::{array, env, ptr};

use oxload_core::base::loaded::LoadedFile;
use oxload_core::device::Device;
use oxload_core::device::activity::{Activity, Change, MappingActivity, QueueId};
use oxload_core::driver::Direction;
use oxload_process::cuda_users;
use rustc_hash::FxBuildHasher;

use self::account::Totals;
use self::data::DataWatch;
pub(crate) use self::label::{Key, Label};
use self::launches::Launch;
use self::log::Log;
use self::publish::{Format, publish};
use self::shared::Shared;
pub use self::start_up::StartUp;
use self::summary::Summary;
use self::tally::Tally;
use self::trace::Trace;
use crate::{registry, settings};

type FxHashMap<K, V> = HashMap<K, V, FxBuildHasher>;

const SHARDS: usize = 61;

/// Null unless a profile is wanted. What it points to is never freed.
static PROFILER: AtomicPtr<Profiler> = AtomicPtr::new(ptr::null_mut());

thread_local! {
    /// The construct that this thread is starting, for the activities that name no queue.
    static CURRENT: Cell<Option<(QueueId, &'static Label)>> = const { Cell::new(None) };
}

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
    /// When the program loaded us.
    origin: Instant,
    shared: Shared,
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

/// Whether the call in progress on `queue` is one of those that are timed on the device.
pub(crate) fn times(device: &Device, queue: QueueId) -> bool {
    profiler()
        .is_some_and(|it| it.with_log(queue, device.number(), |log| log.stopwatch().is_some()))
}

pub(crate) fn notify(device: &Device, activity: &Activity<'_>) {
    let Some(profiler) = profiler() else { return };
    let (number, data) = (device.number(), profiler.shared.data.as_ref());
    match *activity {
        Activity::Began { queue, construct, site, kernel, .. } => {
            let key = Key::new(construct, site, kernel);
            CURRENT.set(Some((queue, profiler.with_log(queue, number, |log| log.begin(key)))));
        }
        Activity::Transfer { queue, direction, host, address, content } => {
            let is_download = direction == Direction::Down;
            let region =
                profiler.with_log(queue, number, |log| log.count(is_download, host, content));
            if !is_download
                && let (Some(data), Some(region), Some(content)) = (data, region, content)
            {
                data.copied(number, region, host, content, false);
                data.uploaded(number, region, host, address);
            }
        }
        Activity::Launch { kernel, mode, geometry, teams, trip_count } => {
            let Some((queue, _)) = CURRENT.take() else { return };
            let launch = Launch { mode, geometry, teams, trip_count };
            profiler.with_log(queue, number, |log| log.launch(device, kernel, launch));
            data.inspect(|data| data.used(number));
        }
        Activity::Queueing { queue, stream, work } => {
            profiler.with_log(queue, number, |log| log.start_work(device, stream, work));
        }
        Activity::Queued { queue, stream } => {
            profiler
                .with_log(queue, number, |log| log.stopwatch().map(|it| it.stop(device, stream)));
        }
        Activity::Ended { queue, .. } | Activity::Returned { queue } => {
            CURRENT.set(None);
            profiler.with_log(queue, number, |log| log.end(device));
        }
        Activity::Loaded(image) => {
            // A new library may reuse the addresses of a closed one.
            profiler.for_each_log(Log::forget_addresses);
            profiler.shared.add_image(number, &image);
        }
        _ => data.into_iter().for_each(|data| notify_data(data, number, activity)),
    }
}

fn notify_data(data: &DataWatch, device: usize, activity: &Activity<'_>) {
    match *activity {
        Activity::Mapping(MappingActivity { change, host, address, .. }) => match change {
            Change::Created => {
                CURRENT.get().inspect(|it| data.mapped(device, it.1, host, address));
            }
            Change::Removed => data.freed(device, address..address + host.bytes),
            Change::Found => {}
        },
        Activity::Freed { address } => data.freed(device, address..address + 1),
        Activity::Exchange { .. } => data.used(device),
        _ => {}
    }
}

/// Writes the profile, if one was taken. Call it at exit, after every destructor that may offload.
pub fn finish() {
    write_out(|| {});
}

/// As [`finish`], but closes the GPUs as the end of the process would, so that the account can
/// include the time that takes. They stay open if a `nowait` task or another library may yet use
/// them.
///
/// # Safety
///
/// No construct may be in progress, and none but that of a task may start from now on.
pub unsafe fn finish_and_close_devices() {
    let makes_task = |name: &CStr| {
        [
            c"__kmpc_omp_target_task_alloc",
            c"omp_target_memcpy_async",
            c"omp_target_memcpy_rect_async",
            c"omp_target_memset_async",
        ]
        .contains(&name)
    };
    write_out(|| {
        let tasks =
            LoadedFile::find_map(|file| file.symbols()?.imports().any(makes_task).then_some(()));
        if tasks.is_some() || cuda_users::exist() {
            return;
        }
        for gpu in registry::devices(None).filter_map(|open| open.device.gpu()) {
            // SAFETY: this gives up the reference of a `Gpu` that is never used or dropped again.
            _ = unsafe { (gpu.cuda().driver().cuDevicePrimaryCtxRelease_v2)(gpu.device()) };
        }
    });
}

fn write_out(close_devices: impl FnOnce()) {
    let Some(profiler @ Profiler { outputs, is_forked, origin, shared, .. }) = profiler() else {
        return;
    };
    let mut tallies = BTreeMap::<_, Tally>::new();
    profiler.for_each_log(|log| {
        registry::devices(Some(log.device())).for_each(|open| log.read_timers(open.device, 0));
        log.tallies().for_each(|(label, tally)| tallies.entry(label).or_default().merge(tally));
    });
    if *is_forked && tallies.is_empty() {
        return;
    }
    shared.trace.iter().for_each(Trace::finish);
    if let Some((format, data)) = outputs.format.zip(shared.data.as_ref()) {
        let (findings, wall) = (data.finish(), origin.elapsed());
        close_devices();
        let totals = Totals {
            busy: lock(&shared.timeline).busy().as_secs_f64(),
            start_up: StartUp::total().as_secs_f64(),
            wall: wall.as_secs_f64(),
            shut_down: (origin.elapsed() - wall).as_secs_f64(),
            is_async: shared.is_async,
        };
        publish(&Summary::new(totals, tallies, findings), format, outputs.output.as_deref());
    }
}

impl Profiler {
    fn install(outputs: Outputs, is_forked: bool) {
        let (origin, trace) = (Instant::now(), outputs.trace.clone().map(Trace::new));
        let is_async = settings::switch("OXLOAD_ASYNC") == Some(true);
        let shared = Shared::new(is_async, trace, outputs.format.map(|_| DataWatch::new(origin)));
        let logs = array::from_fn(|_| Mutex::default());
        let profiler = Self { outputs, is_forked, origin, shared, logs };
        PROFILER.store(Box::into_raw(Box::new(profiler)), Release);
    }

    fn with_log<T>(
        &'static self,
        queue: QueueId,
        device: usize,
        work: impl FnOnce(&mut Log) -> T,
    ) -> T {
        let shard = &self.logs[FxBuildHasher.hash_one(queue) as usize % SHARDS];
        work(lock(shard).entry(queue).or_insert_with(|| Log::new(&self.shared, queue, device)))
    }

    fn for_each_log(&self, mut work: impl FnMut(&mut Log)) {
        self.logs.iter().for_each(|shard| lock(shard).values_mut().for_each(&mut work));
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
