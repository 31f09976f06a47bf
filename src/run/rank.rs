//! `--gpu-per-rank`: shares a node's GPUs out among the ranks on it.

use std::env;

use anyhow::{Context, Result};
use oxload_core::driver::cuda::Cuda;

use crate::file::shown;
use crate::say;

pub const VISIBLE_DEVICES: &str = "CUDA_VISIBLE_DEVICES";

/// Where launchers put a rank's number on its node. Slurm's comes last, because the ranks of an
/// `mpirun` inside a job all inherit the same one.
const LOCAL_RANK: [&str; 6] = [
    "OMPI_COMM_WORLD_LOCAL_RANK",
    "MV2_COMM_WORLD_LOCAL_RANK",
    "MPI_LOCALRANKID",
    "PALS_LOCAL_RANKID",
    "FLUX_TASK_LOCAL_ID",
    "SLURM_LOCALID",
];

/// This rank's GPU, as [`VISIBLE_DEVICES`] names it. Warns if it has to share one or gets none.
pub fn own_gpu() -> Result<Option<String>> {
    let rank = local_rank()?;
    let mut gpus = visible_gpus();
    let count = gpus.len();
    if count == 0 {
        say(format_args!("local rank {rank} sees no GPU; `oxload doctor` says why"));
        return Ok(None);
    }
    let gpu = gpus.swap_remove(rank % count);
    if rank >= count {
        say(format_args!(
            "local rank {rank} may share GPU {}, as it sees only {count}",
            shown(&gpu)
        ));
    }
    Ok(Some(gpu))
}

fn local_rank() -> Result<usize> {
    let (name, value) =
        LOCAL_RANK.iter().find_map(|name| Some((name, env::var_os(name)?))).with_context(|| {
            format!(
                "--gpu-per-rank needs a launcher in front, as in `mpirun -n 4 oxload run \
                 --gpu-per-rank PROGRAM`: none of {} is set",
                LOCAL_RANK.join(", "),
            )
        })?;
    let rank = value.to_str().and_then(|text| text.trim().parse().ok());
    rank.with_context(|| format!("{name} is '{}', which is not a rank", shown(&value)))
}

fn visible_gpus() -> Vec<String> {
    let Some(list) = env::var_os(VISIBLE_DEVICES) else {
        return (0..gpu_count().unwrap_or(0)).map(|index| index.to_string()).collect();
    };
    // The driver too stops at the first entry that can name no GPU, such as -1.
    let names_a_gpu = |entry: &&str| {
        entry.parse::<u32>().is_ok() || entry.starts_with("GPU-") || entry.starts_with("MIG-")
    };
    let list = list.to_string_lossy();
    list.split(',').map(str::trim).take_while(names_a_gpu).map(String::from).collect()
}

fn gpu_count() -> oxload_core::Result<usize> {
    let cuda = Cuda::open()?;
    cuda.start()?;
    cuda.device_count()
}
