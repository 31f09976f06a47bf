//! The command line, from which the help, the completions and the manual are made.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueHint};

const OVERVIEW: &str = "\
Examples:
  oxload run ./solver input.dat    run a program that clang or flang built for offloading
  oxload doctor ./solver           see whether it will offload, and where
  oxload check ./solver            find mistakes in its mappings
  oxload profile ./solver          see which regions cost the most
  oxload inspect ./solver          list its kernels";

const RUN: &str = "\
Examples:
  oxload run ./solver input.dat
  oxload run python3 train.py
  mpirun -n 4 oxload run --gpu-per-rank ./solver

Exit status:
  The program's own; or 125 if oxload could not take charge, 126 if the program could not be
  started, and 127 if it was not found.";

const CHECK: &str = "\
Examples:
  oxload check ./solver input.dat
  oxload check --suppress stale-on-host:work@solver.c ./solver
  mpirun -n 4 oxload check --json --output findings.json ./solver

A rule is KIND[:VARIABLE][@FILE[:LINE]], and * stands for any part. The kinds are out-of-bounds,
uninitialized, stale-on-device, stale-on-host, no-effect and host-range.

Exit status:
  66 if errors were found and the program's own status is 0; otherwise as for `oxload run`.";

const PROFILE: &str = "\
Examples:
  oxload profile ./solver input.dat
  oxload profile --trace solver.json ./solver
  mpirun -n 4 oxload profile --json --output regions.json ./solver

Under MPI or Slurm, each rank puts its number into the names of its files.

Exit status:
  As for `oxload run`.";

const DOCTOR: &str = "\
Examples:
  oxload doctor
  srun --gpus 1 oxload doctor ./solver

Exit status:
  0 if the program will offload (with no program: if there is a GPU to use), 1 if not, and 2 if
  that could not be found out.";

const INSPECT: &str = "\
Examples:
  oxload inspect ./solver
  oxload inspect --json libsolver.so | jq -r '.images[].architecture'

Exit status:
  0 if the file has device code, 1 if it has none, and 2 if it could not be read.";

const COMPLETIONS: &str = "\
Examples:
  source <(oxload completions bash)
  oxload completions fish > ~/.config/fish/completions/oxload.fish";

/// Runs unchanged OpenMP programs on NVIDIA GPUs, in place of LLVM's offload runtime
#[derive(Parser)]
#[command(version, after_help = OVERVIEW, max_term_width = 100)]
pub struct Cli {
    #[command(subcommand)]
    pub action: Action,
}

#[derive(Subcommand)]
pub enum Action {
    /// Run a program with oxload as its offload runtime
    #[command(after_help = RUN)]
    Run(Run),

    /// Run a program, and report mistakes in its mappings
    #[command(after_help = CHECK)]
    Check(Check),

    /// Run a program, and print what each of its regions cost
    #[command(after_help = PROFILE)]
    Profile(Profile),

    /// Show the driver and the GPUs, and whether a program will offload
    #[command(after_help = DOCTOR)]
    Doctor {
        /// A program or a shared library. It is not run
        #[arg(value_hint = ValueHint::FilePath)]
        program: Option<OsString>,

        #[command(flatten)]
        format: Format,
    },

    /// List the images, kernels, globals and requirements in a file
    #[command(after_help = INSPECT)]
    Inspect {
        /// A program, a shared or static library, an object or a cubin
        file: PathBuf,

        #[command(flatten)]
        format: Format,
    },

    /// Print a shell's completion script
    #[command(after_help = COMPLETIONS)]
    Completions {
        /// The shell to complete in
        shell: clap_complete::Shell,
    },

    /// Write the manual's pages into a folder
    #[command(hide = true)]
    Manual { folder: PathBuf },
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

/// When a construct returns.
#[derive(Args)]
pub struct Pace {
    /// Let a target region return before its kernel has ended
    #[arg(long = "async")]
    pub is_async: bool,
}

/// A program to run.
#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    pub pace: Pace,

    #[command(flatten)]
    pub launch: Launch,
}

/// A program to check.
#[derive(Args)]
pub struct Check {
    /// Examine every launch of a kernel, and not a sample. This can be very slow
    #[arg(long)]
    pub every_launch: bool,

    /// Leave out the findings that match a rule
    #[arg(long, value_name = "RULE")]
    pub suppress: Vec<String>,

    /// Read such rules from a file, one on each line
    #[arg(long, value_name = "FILE")]
    pub suppressions: Vec<PathBuf>,

    /// Write the findings to a file, and not to standard error
    #[arg(long, short, value_name = "FILE")]
    pub output: Option<PathBuf>,

    #[command(flatten)]
    pub format: Format,

    #[command(flatten)]
    pub launch: Launch,
}

/// A program to profile.
#[derive(Args)]
pub struct Profile {
    /// Also write a trace, in Chrome's format, which Perfetto opens
    #[arg(long, value_name = "FILE")]
    pub trace: Option<PathBuf>,

    /// Write the table to a file, and not to standard error
    #[arg(long, short, value_name = "FILE")]
    pub output: Option<PathBuf>,

    #[command(flatten)]
    pub format: Format,

    #[command(flatten)]
    pub pace: Pace,

    #[command(flatten)]
    pub launch: Launch,
}

/// How to print data.
#[derive(Args, Clone, Copy)]
pub struct Format {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}
