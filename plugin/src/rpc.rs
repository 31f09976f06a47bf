//! Gives the server of LLVM's GPU libc its thread, device memory and reports.

use std::ffi::c_int;
use std::process;

use oxload_core::Error;
use oxload_diagnostics::registry;
use oxload_diagnostics::report::{self, Context};
use oxload_process::{flush, threads};
use oxload_rpc::{Host, Server, Stop};

/// The process's server.
pub static SERVER: Server = Server::new(&Process);

struct Process;

unsafe extern "C" {
    safe fn quick_exit(status: c_int) -> !;
}

impl Host for Process {
    fn start_thread(&self) -> bool {
        threads::spawn(c"oxload-rpc", || SERVER.run())
    }

    fn allocate(&self, device: usize, bytes: usize) -> Option<usize> {
        registry::devices(Some(device)).next()?.allocations.allocate_beside_kernels(bytes).ok()
    }

    fn free(&self, device: usize, address: usize) {
        for open in registry::devices(Some(device)) {
            // SAFETY: a kernel freed it, and none that could use it is running.
            Context::on(device).check(unsafe { open.allocations.free(address) });
        }
    }

    /// Exit handlers do not run: they would wait for the kernel, which waits for this thread.
    fn stop(&self, device: usize, reason: Stop) -> ! {
        flush::all();
        match reason {
            Stop::Exit(status) => quick_exit(status),
            Stop::Abort => {
                report::kernel_abort(device);
                process::abort()
            }
            Stop::UnknownOpcode(opcode) => {
                Context::on(device).abort(Error::UnknownRpcOpcode(opcode))
            }
        }
    }
}
