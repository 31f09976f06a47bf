//! Words for the core's errors.

use core::fmt::{self, Write};

use oxload_core::Requirements;
use oxload_core::image::Abi;
use oxload_core::{Error, Obstruction, Step, Text, Variable};
use oxload_cuda_sys::OpenError;

use crate::failure::write_misuse;
use crate::{Escaped, ImageProblem, NewerCompiler};

/// What the words of an error need from the front end.
pub trait Names {
    /// The bytes of a string that an error refers to, if it can still be read.
    fn resolve(&self, text: Text) -> Option<&[u8]>;

    /// Writes a kernel's name.
    fn write_kernel(&self, out: &mut dyn Write, name: &[u8]) -> fmt::Result;
}

/// Writes one line about `error`, with no newline. The driver's own reason is not part of it.
pub fn write_error(out: &mut dyn Write, error: Error, names: &dyn Names) -> fmt::Result {
    let symbol = |text| Escaped(names.resolve(text).unwrap_or(b"unknown"));
    let kernel = |out: &mut dyn Write, before, text, after: fmt::Arguments<'_>| {
        out.write_str(before)?;
        names.write_kernel(out, symbol(text).0)?;
        out.write_fmt(after)
    };
    match error {
        Error::NoDriver(OpenError::MissingLibrary) => out.write_str("the NVIDIA driver's libcuda.so.1 cannot be loaded"),
        Error::NoDriver(OpenError::MissingSymbol(name)) => {
            write!(out, "the NVIDIA driver is too old: it lacks {}", Escaped(name.to_bytes()))
        }
        Error::NoGpu => out.write_str("the NVIDIA driver offers no GPU"),
        Error::Faulted => out.write_str("a kernel faulted"),
        Error::Driver(..) if error.is_fault() => write_error(out, Error::Faulted, names),
        Error::Driver(step, _) => write!(out, "the driver failed to {}", step_text(step)),
        Error::HostLoader(_) => out.write_str("the host device cannot load an image"),
        Error::HeapExhausted => out.write_str("there is no host memory left for a table"),
        Error::TableFull => out.write_str("a table of fixed capacity is full"),
        Error::OutOfMemory(bytes) => write!(out, "out of device memory: cannot allocate {bytes} bytes"),
        Error::Image(cause) => write!(out, "a device image cannot be read: {}", ImageProblem(cause)),
        Error::NoFittingImage { gpu, built_for } => {
            match built_for {
                Some(arch) => write!(out, "the code is for sm_{}{}", arch.sm, if arch.specific { "a" } else { "" })?,
                None => out.write_str("the code is not for NVIDIA GPUs")?,
            }
            write!(out, ", but the GPU is sm_{gpu}: rebuild with --offload-arch=sm_{gpu}")
        }
        Error::NoImage => out.write_str("the program has no code for NVIDIA GPUs or for the host device"),
        Error::NeedsJit => out.write_str("the device code is LLVM bitcode: rebuild without -fopenmp-target-jit"),
        Error::NoLibLlvm(release) => {
            out.write_str("the device code is LLVM bitcode, and compiling it needs ")?;
            match release {
                Some(release) => write!(out, "libLLVM.so.{release}.1 or a newer one")?,
                None => out.write_str("libLLVM")?,
            }
            out.write_str(": put that on LD_LIBRARY_PATH, or rebuild without -fopenmp-target-jit")
        }
        Error::Jit(reason) => write!(out, "the device code cannot be compiled: {}", symbol(reason)),
        Error::UnknownRpcClient => write!(
            out,
            "the device code uses a GPU libc that is not of LLVM 20 to {}: rebuild with one of those, or without the GPU libc",
            Abi::NEWEST_RELEASE,
        ),
        Error::UnknownRpcOpcode(opcode) => write!(out, "a kernel called the host with the unknown RPC opcode {opcode} ({opcode:#x})"),
        Error::NoThread => out.write_str("no thread can be started to serve the GPU libc"),
        Error::Prohibited(ordinal) => {
            write!(out, "GPU {ordinal} is in the prohibited compute mode: see `nvidia-smi --compute-mode`")
        }
        Error::MissingKernel(name) => kernel(out, "the image has no kernel '", name, format_args!("'")),
        Error::MissingGlobal(name) => write!(out, "the image has no global '{}'", symbol(name)),
        Error::GlobalSize { name, host, device } => {
            write!(out, "global '{}' has {host} bytes on the host and {device} on the device", symbol(name))
        }
        Error::KernelDescription(name, cause) => kernel(out, "kernel '", name, format_args!("': {}", ImageProblem(cause))),
        Error::MissingExecMode(name) => kernel(out, "kernel '", name, format_args!("' has no exec mode, so it runs in generic mode")),
        Error::DeviceEnvironmentSize(bytes) => write!(out, "the device environment has {bytes} bytes, not 4, 16, 24 or 48"),
        Error::SharedGlobal { name, files } => {
            let file = |text| Escaped(names.resolve(text).filter(|path| !path.is_empty()).unwrap_or(b"the program"));
            write!(out, "'{}' is declared target in both {} and {}, and each has its own device copy", symbol(name), file(files[0]), file(files[1]))
        }
        Error::Parameters { kernel: name, taken, passed } => kernel(out, "kernel '", name, format_args!(
            "' takes {taken} parameters, but the host passes {passed}: \
             look for a variable that the region uses only under an #ifdef, such as __NVPTX__",
        )),
        Error::UnknownRegion(address) => write!(out, "no loaded library has the target region {address:#018x}"),
        Error::ArgumentsVersion(version) => {
            write!(out, "kernel arguments of version {version} are unknown: {NewerCompiler}")
        }
        Error::NoSuchDevice { number, count } => write!(out, "there is no device {number}: the device count is {count}"),
        Error::InconsistentRequirements(clauses) => {
            write!(out, "'#pragma omp requires {}' not used consistently!", clause_text(clauses))
        }
        Error::BadRange(item) => write!(out, "{} bytes at {:#018x} are not a valid range", item.bytes as isize, item.begin),
        Error::Inaccessible { item, obstruction: Obstruction::ReadOnly, .. } => {
            write!(out, "cannot copy back into read-only host memory at {}", HostRange(item))
        }
        Error::Inaccessible { item, address, obstruction: Obstruction::Unmapped } => write!(
            out,
            "invalid host range {}: the process has no accessible memory {} bytes into it",
            HostRange(item),
            address - item.begin,
        ),
        Error::Overlap { item, mapped, .. } => write!(
            out,
            "explicit extension not allowed: host address specified is {}, \
             but device allocation maps to host at {}",
            HostRange(item),
            HostRange(mapped),
        ),
        Error::NotPresent { item, motion } => {
            let modifier = if motion { "motion" } else { "map type" };
            write!(out, "device mapping required by 'present' {modifier} modifier does not exist for host address {}", HostRange(item))
        }
        Error::UnreadableSection(_) => out.write_str(
            "a strided section is not updated, as the compiler does not say where it is: \
             name its array through a local pointer",
        ),
        Error::NotAllocated(address) => write!(out, "{address:#018x} is not the start of a live allocation on this device"),
        Error::NotAssociated(address) => write!(out, "{address:#018x} is not an associated host address that can be released"),
        Error::Misuse(misuse) => write_misuse(out, misuse),
        Error::Held(_) => out.write_str("Trying to disassociate a pointer with a non-zero hold reference count"),
        Error::NotLocked(address) => write!(out, "{address:#018x} is not in host memory that was locked for this device"),
        Error::NoUnifiedMemory => out.write_str(
            "the program requires unified_shared_memory, but the GPU cannot reach ordinary host memory: \
             a kernel that touches any will fault",
        ),
        Error::SharedMemory(bytes) => write!(out, "the GPU cannot give a team {bytes} bytes of dynamic shared memory"),
        Error::Forked => out.write_str("a process that was forked after its parent used a device cannot offload: fork earlier, or exec"),
        Error::FailedElsewhere => out.write_str("an upload that this construct needs failed on another thread"),
    }
}

struct HostRange(Variable);

impl fmt::Display for HostRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#018x} ({} bytes)", self.0.begin, self.0.bytes)
    }
}

fn clause_text(clauses: Requirements) -> &'static str {
    if clauses.contains(Requirements::REVERSE_OFFLOAD) {
        "reverse_offload"
    } else if clauses.contains(Requirements::UNIFIED_ADDRESS) {
        "unified_address"
    } else {
        "unified_shared_memory"
    }
}

/// What the driver was asked to do, to follow "failed to".
pub fn step_text(step: Step) -> &'static str {
    match step {
        Step::Start => "start",
        Step::QueryDevice => "describe a device",
        Step::Context => "open the device's context",
        Step::SetLimit => "set the stack or heap size",
        Step::Allocate => "allocate memory",
        Step::Free => "free memory",
        Step::Pin => "pin or unpin host memory",
        Step::Stream => "make or destroy a stream or an event",
        Step::Order => "order two streams",
        Step::Wait => "complete the queued work",
        Step::Upload => "copy to the device",
        Step::Download => "copy from the device",
        Step::Copy => "copy within device memory",
        Step::Fill => "fill device memory",
        Step::PeerQuery => "say whether two devices can be peers",
        Step::PeerSetup => "make two devices peers",
        Step::PeerCopy => "copy between peers",
        Step::Load => "load an image",
        Step::Assemble => "compile PTX",
        Step::Unload => "unload an image",
        Step::FindSymbol => "look up a kernel or a global",
        Step::KernelLimits => "give or set a kernel's limits",
        Step::Launch => "launch a kernel",
        Step::Time => "time work for the profile",
    }
}
