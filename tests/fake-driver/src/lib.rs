//! A stand-in for `libcuda.so.1`, which runs the CUDA back end where there is no GPU.
//!
//! It holds its callers to the driver's rules and is as late as those rules allow: queued work
//! happens only when someone waits for it, on the thread that waits. It cannot run a cubin, so it
//! runs the cubin's *twin*, built for the host. `README.md` lists the rules and the settings.
//!
//! `api` holds the exports. Each passes the `gate`, then works on the one `Machine`.

mod allocator;
mod api;
mod builtin;
mod coredump;
mod cpu;
mod device;
mod error;
mod gate;
mod image;
mod kernel;
mod machine;
mod memory;
mod model;
mod module;
mod queue;
mod record;
mod settings;
mod transfer;
mod twin;
mod version;
