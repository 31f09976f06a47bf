//! oxload's drop-in `libomptarget`, and its plugin for LLVM's.
//!
//! Each export checks and converts its arguments, calls the core, and has `oxload-diagnostics`
//! report any failure. The crate is linked twice, and the lists in `exports/` pick which front end
//! each library exports. A module imports only from the rows above it.
//!
//! | Module | Job |
//! | --- | --- |
//! | `kernel_arguments` | The compiler's `KernelArgsTy` |
//! | `rpc` | Hosts the RPC server of LLVM's GPU libc |
//! | `services` | The settings, threads and listeners that the core is given |
//! | `drop_in` | The exports of `libomptarget` |
//! | `rtl` | The `__tgt_rtl_*` exports, for LLVM's own `libomptarget` |

mod drop_in;
mod kernel_arguments;
mod rpc;
mod rtl;
mod services;
