//! What both front ends give the core.

use std::sync::LazyLock;

use allocator_api2::alloc::Global;
use oxload_core::base::storage::Heap;
use oxload_core::device::Services;

use crate::workers::WorkerPool;
use crate::{listeners, process, rpc, settings};

/// Tables grow on the process's own heap, so that there is no limit that LLVM lacks.
pub static SERVICES: LazyLock<Services> = LazyLock::new(|| {
    let services = Services {
        settings: settings::for_core(),
        workers: Some(&WorkerPool),
        rpc_server: Some(&rpc::SERVER),
        process: Some(&process::Current),
        ..Services::new(Heap::growing(&Global))
    };
    listeners::attach_if_wanted(&services);
    services
});
