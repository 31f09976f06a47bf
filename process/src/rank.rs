//! Which process of an MPI or Slurm job this is.

use std::{env, fs};

use oxload_text::Escaped;

/// Where launchers put the rank. Slurm's comes last, because the ranks of an `mpirun` inside a job
/// all inherit the same one.
const VARIABLES: [&str; 7] = [
    "OMPI_COMM_WORLD_RANK",
    "MV2_COMM_WORLD_RANK",
    "PMIX_RANK",
    "PMI_RANK",
    "PALS_RANKID",
    "FLUX_TASK_RANK",
    "SLURM_PROCID",
];

/// The rank, under a launcher.
pub fn number() -> Option<u32> {
    VARIABLES.iter().find_map(|name| env::var(name).ok()?.trim().parse().ok())
}

/// `rank 2 on node17`, under a launcher.
pub fn describe() -> Option<String> {
    let (rank, host) = (number()?, fs::read("/proc/sys/kernel/hostname").unwrap_or_default());
    Some(format!("rank {rank} on {}", Escaped(host.trim_ascii())))
}
