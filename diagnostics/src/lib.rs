//! Everything in oxload that listens to the core or prints. It knows no front end: each one
//! registers its journal and its devices in [`registry`].
//!
//! A module imports only from the rows above it.
//!
//! | Module | Job |
//! | --- | --- |
//! | `output` | Writes to stderr, with colour and the MPI rank |
//! | `settings` | Parses environment variables, and warns of bad values |
//! | `registry` | The front end's journal and open devices |
//! | `fault` | Finds the faulting line in a GPU core dump or a host stack |
//! | `report` | Error reports, and `LIBOMPTARGET_DEBUG` |
//! | `crash` | Signal handlers that report a crash in a host kernel or in the driver |
//! | `printf` | Enlarges the GPU's `printf` buffer, and warns when it fills |
//! | `device_info` | `__tgt_print_device_info` |
//! | `info` | `LIBOMPTARGET_INFO` |
//! | `stopwatch` | Times a stream's work on the device |
//! | `ompt` | OMPT's device and target callbacks, and device tracing |
//! | `profile` | `oxload profile` and `LIBOMPTARGET_PROFILE` |
//! | `nvtx` | Ranges for NVIDIA's profilers |
//! | `check` | `oxload check` |
//! | `listeners` | Passes the core's events to the modules above |

pub mod check;
pub mod crash;
pub mod device_info;
pub mod fault;
pub mod info;
pub mod listeners;
mod nvtx;
pub mod ompt;
pub mod output;
pub mod printf;
pub mod profile;
pub mod registry;
pub mod report;
pub mod settings;
mod stopwatch;
