//! The process that the drop-in or the plugin is loaded into: its threads, cores and files.
//!
//! Nothing here prints. A module imports only from the rows above it.
//!
//! | Module | Job |
//! | --- | --- |
//! | `cores` | The CPU cores that the process may use |
//! | `threads` | Starts the runtime's own threads |
//! | `thread_count` | Whether the program is single-threaded |
//! | `workers` | The thread pool for large copies |
//! | `loaded` | The loaded files, and their sections and symbols |
//! | `cuda_users` | Whether another library can call the CUDA driver |
//! | `early_start` | Whether the driver can or must start before its first use |
//! | `timers` | Makes the program's timers wait for work that has run ahead |
//! | `driver` | The process's one handle on the CUDA driver |
//! | `flush` | Flushes the program's C, C++ and Fortran output |
//! | `rank` | The MPI or Slurm rank |
//! | `shutdown` | Holds other threads back while one exits |

mod cores;
pub mod cuda_users;
pub mod driver;
pub mod early_start;
pub mod flush;
pub mod loaded;
pub mod rank;
pub mod shutdown;
pub mod thread_count;
pub mod threads;
pub mod timers;
pub mod workers;
