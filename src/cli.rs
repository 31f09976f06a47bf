//! The command line, from which the help, the completions and the manual are made.

use std::ffi::OsString;

use clap::{Args, Parser, Subcommand, ValueHint};

/// Runs unchanged OpenMP programs on NVIDIA GPUs, in place of LLVM's offload runtime
#[derive(Parser)]
#[command(version)]
pub struct Cli {
    #[command(subcommand)]
    pub action: Action,
}

#[derive(Subcommand)]
pub enum Action {
    /// Run a program with oxload as its offload runtime
    Run(Launch),
}

/// A program to start.
#[derive(Args)]
pub struct Launch {
    /// Give each MPI or Slurm rank on a node its own GPU, out of CUDA_VISIBLE_DEVICES
    #[arg(long)]
    pub gpu_per_rank: bool,

    /// The program or script, and its arguments
    #[arg(
        value_names = ["PROGRAM", "ARGS"],
        required = true,
        num_args = 1..,
        trailing_var_arg = true,
        value_hint = ValueHint::CommandWithArguments
    )]
    pub command: Vec<OsString>,
}
