//! What both front ends give the core.

use std::env;
use std::sync::LazyLock;

use allocator_api2::alloc::Global;
use oxload_core::base::loaded::LoadedFile;
use oxload_core::base::storage::Heap;
use oxload_core::device::{Process, Services, Settings};
use oxload_core::driver::cuda::{Cuda, Gpu};
use oxload_core::kernel::Limits;
use oxload_diagnostics::settings::{count, mask, size, switch};
use oxload_diagnostics::{crash, fault, info, listeners, printf, registry, report};
use oxload_process::workers::WorkerPool;
use oxload_process::{cuda_users, flush, thread_count, timers};

use crate::rpc;

/// Tables grow on the process's own heap, so that there is no limit that LLVM lacks.
pub static SERVICES: LazyLock<&Services> = LazyLock::new(|| {
    let services = Box::leak(Box::new(Services {
        settings: read_settings(),
        workers: Some(&WorkerPool),
        rpc_server: Some(&rpc::SERVER),
        process: Some(&ThisProcess),
        ..Services::new(Heap::growing(&Global))
    }));
    registry::set_journal(&services.journal);
    listeners::attach_if_wanted(services);
    services
});

/// Enables GPU core dumps if the user asked for them. Call it before any GPU is opened.
pub fn arm_core_dumps(cuda: &Cuda) {
    if let Some(dump) = fault::arm(cuda) {
        SERVICES.armed_dump.call_once(|| dump);
        crash::watch_dumper();
    }
}

/// Overrides `LIBOMPTARGET_INFO`.
pub fn set_info_mask(mask: u32) {
    info::set_mask(mask);
    listeners::attach_if_wanted(&SERVICES);
}

struct ThisProcess;

impl Process for ThisProcess {
    fn has_other_cuda_users(&self) -> bool {
        cuda_users::exist()
    }

    fn has_other_threads(&self) -> bool {
        !thread_count::is_single_threaded()
    }

    fn set_in_construct(&self, is_inside: bool) {
        timers::set_in_construct(is_inside);
    }

    fn handles_memory_faults(&self) -> bool {
        crash::is_handled_by_program(libc::SIGSEGV)
    }

    fn prepare_printf(&self, gpu: &Gpu) {
        printf::prepare(gpu);
    }

    fn show_records(&self) {
        flush::standard_output();
        report::drain();
    }
}

fn read_settings() -> Settings {
    let team_limits = ["OMP_NUM_TEAMS", "OMP_TEAM_LIMIT"].into_iter().filter_map(count::<u32>);
    Settings {
        launch: Limits {
            max_teams: team_limits.filter(|&teams| teams > 0).min().unwrap_or(0),
            max_threads: count("OMP_TEAMS_THREAD_LIMIT").unwrap_or(0),
            min_shared_bytes: size("LIBOMPTARGET_SHARED_MEMORY_SIZE").unwrap_or(0),
            short_loop_threads: count("LIBOMPTARGET_MIN_THREADS_FOR_LOW_TRIP_COUNT").unwrap_or(0),
            covers_loops: switch("LIBOMPTARGET_REUSE_BLOCKS_FOR_HIGH_TRIP_COUNT") == Some(false),
        },
        stack_bytes: size("LIBOMPTARGET_STACK_SIZE").unwrap_or(0),
        heap_bytes: size("LIBOMPTARGET_HEAP_SIZE").unwrap_or(0),
        device_debug: mask("LIBOMPTARGET_DEVICE_RTL_DEBUG").unwrap_or(0),
        largest_pooled: size("LIBOMPTARGET_MEMORY_MANAGER_THRESHOLD"),
        attaches_always: switch("LIBOMPTARGET_TREAT_ATTACH_AUTO_AS_ALWAYS").unwrap_or(false),
        // Valgrind makes a better check, and would take ours for a use of undefined values.
        checks_host_ranges: !LoadedFile::is_under_valgrind(),
        zeroes_host_device: false,
        runs_ahead: switch("OXLOAD_ASYNC").unwrap_or(false),
        // NVIDIA's profilers come in by these variables, and would show a graph in a kernel's place.
        uses_graphs: switch("OXLOAD_GRAPHS").unwrap_or(
            ["CUDA_INJECTION64_PATH", "NVTX_INJECTION64_PATH"].map(env::var_os) == [None, None],
        ),
    }
}
