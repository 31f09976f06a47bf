//! The host's end of LLVM's GPU libc: `printf`, files, `exit` and host calls from a kernel.
//!
//! A warp makes a call through a *port* in pinned memory, and one thread serves them all. Each call
//! is a future, so that the thread turns to other ports while a packet crosses the link.

mod calls;
mod port;
mod printf;
mod server;
mod stream;

pub use server::Server;

/// What the server needs from the runtime around it.
pub trait Host: Sync {
    /// Runs [`Server::run`] on a new thread, and returns whether it could.
    fn start_thread(&self) -> bool;

    /// Memory on a device for a kernel's `malloc`, or `None` if there is none.
    fn allocate(&self, device: usize, bytes: usize) -> Option<usize>;

    /// Frees such memory. No kernel that needs the server is running.
    fn free(&self, device: usize, address: usize);

    /// Ends the process.
    fn stop(&self, device: usize, reason: Stop) -> !;
}

/// Why a kernel ends the process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// It called `exit` with this status.
    Exit(i32),
    /// It called `abort`, or an assertion failed.
    Abort,
    /// It made a call with this opcode, which is unknown, and would wait for ever.
    UnknownOpcode(u32),
}
