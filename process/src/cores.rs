//! The cores that this process may use, which MPI launchers and containers limit.

use std::sync::LazyLock;
use std::{fs, thread};

use rustix::thread::{CpuSet, Pid, sched_getaffinity, sched_setaffinity};

/// The union of every thread's affinity mask, since `OMP_PROC_BIND` narrows each thread's own.
static ALLOWED: LazyLock<CpuSet> = LazyLock::new(|| {
    let threads = fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
    let threads = threads.filter_map(|thread| thread.file_name().to_str()?.parse().ok());
    let mut all = CpuSet::new();
    for own in threads.filter_map(|thread| sched_getaffinity(Pid::from_raw(thread)).ok()) {
        (0..CpuSet::MAX_CPU).filter(|&core| own.is_set(core)).for_each(|core| all.set(core));
    }
    all
});

/// How many threads can run at once. `available_parallelism` reads the calling thread's mask, so
/// that is widened for the call.
pub static COUNT: LazyLock<usize> = LazyLock::new(|| {
    let own = sched_getaffinity(None).inspect(|_| use_all());
    let count = thread::available_parallelism().map_or(1, usize::from);
    _ = own.and_then(|own| sched_setaffinity(None, &own));
    count
});

/// Lets the calling thread run on every allowed core. On failure it keeps its mask.
pub fn use_all() {
    _ = sched_setaffinity(None, &ALLOWED);
}
