//! Call stacks on the host.

use std::ffi::c_void;
use std::os::unix::ffi::OsStrExt;

use oxload_core::base::loaded::LoadedFile;

use super::{Frame, SourceLine};

/// The most frames that are kept.
const DEPTH: usize = 48;

/// The addresses of a thread's calls, innermost first. Symbols are looked up only for a report.
#[derive(Clone)]
pub struct HostStack(heapless::Vec<usize, DEPTH>);

/// The path of the loaded file that holds `address`.
fn file_at(address: usize) -> &'static [u8] {
    // SAFETY: a file that has a frame on a stack stays loaded.
    let path = LoadedFile::at(address).and_then(|file| unsafe { file.path.get() });
    path.map_or(b"", |path| if path.is_empty() { b"the program" } else { path.to_bytes() })
}

pub fn file_name_at(address: usize) -> &'static [u8] {
    file_at(address).rsplit(|&byte| byte == b'/').next().unwrap_or_default()
}

/// The host device loads its images through descriptors.
fn is_device_code(address: usize) -> bool {
    file_at(address).starts_with(b"/proc/")
}

/// Our own frames, LLVM's above the plugin, and the C library's below `main` tell a user nothing.
fn is_runtime(address: usize) -> bool {
    let name = file_name_at(address);
    name.starts_with(b"libomp") || name.starts_with(b"libc.so")
}

impl HostStack {
    /// The calling thread's stack. This allocates nothing.
    pub fn capture() -> Self {
        let mut addresses = heapless::Vec::new();
        // SAFETY: on Linux the unwinder is thread-safe. Taking no lock suits a signal handler.
        unsafe {
            backtrace::trace_unsynchronized(|frame| {
                frame.ip().is_null() || addresses.push(frame.ip() as usize).is_ok()
            });
        }
        Self(addresses)
    }

    /// The program's own frames, down to `main`.
    pub fn callers(&self) -> Vec<Frame> {
        let addresses = self.0.iter().copied().filter(|&address| !is_runtime(address));
        addresses.flat_map(frames_before).filter(|frame| frame.function != b"_start").collect()
    }

    /// Whether the thread is inside a kernel of the host device.
    pub fn is_in_kernel(&self) -> bool {
        self.0.iter().copied().any(is_device_code)
    }

    /// That kernel's frames, of a thread that a signal has stopped at `instruction`.
    pub fn kernel_frames(&self, instruction: usize) -> Vec<Frame> {
        let addresses = self.0.iter().copied().filter(|&address| is_device_code(address));
        addresses.flat_map(|at| frames_before(at + usize::from(at == instruction))).collect()
    }
}

/// The frame of the instruction that ends at `address`, unless it is a runtime's or a kernel's.
pub fn program_frame_before(address: usize) -> Option<Frame> {
    let is_own = !is_runtime(address) && !is_device_code(address);
    is_own.then(|| frames_before(address).into_iter().next())?
}

/// The frames of the instruction that ends at `address`: several, if calls were inlined.
fn frames_before(address: usize) -> Vec<Frame> {
    let mut frames = Vec::new();
    backtrace::resolve(address as *mut c_void, |symbol| {
        let Some(name) = symbol.name() else { return };
        let source = symbol.filename().zip(symbol.lineno());
        let source = source.map(|(file, line)| SourceLine {
            file: file.as_os_str().as_bytes().into(),
            line: line.into(),
        });
        frames.push(Frame { function: name.as_bytes().into(), source });
    });
    if frames.is_empty() {
        frames.push(Frame { function: [b"?? in ", file_at(address)].concat(), source: None });
    }
    frames
}
