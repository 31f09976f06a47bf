//! A process for each test, and short forms of the calls that most tests make.

use std::ffi::{CStr, c_void};
use std::process::Command;
use std::ptr::null_mut;
use std::sync::LazyLock;

use oxload_cuda_sys::{CUcontext, CUevent, CUfunction, CUmodule, CUstream, Driver};

pub static DRIVER: LazyLock<Driver> = LazyLock::new(|| Driver::open().unwrap());

/// Real PTX, so that the real driver loads it too.
pub const PTX: &CStr = c".version 7.0\n.target sm_70\n.address_size 64
.visible .entry store(.param .u64 to, .param .u32 value) .maxntid 128, 1, 1 {
    .reg .u64 %to;
    .reg .u32 %value;
    ld.param.u64 %to, [to];
    ld.param.u32 %value, [value];
    st.u32 [%to], %value;
    ret;
}";

/// The code that a driver call returns.
macro_rules! code {
    ($function:ident($($argument:expr),*)) => {
        unsafe { ($crate::support::DRIVER.$function)($($argument),*) }.0
    };
}

/// Makes a driver call that must succeed.
macro_rules! call {
    ($($call:tt)*) => { assert_eq!(code!($($call)*), 0, stringify!($($call)*)) };
}

/// Makes a driver call that must succeed, and gives the result in its first parameter.
macro_rules! get {
    ($function:ident($($argument:expr),*)) => {{
        let mut result = Default::default();
        call!($function(&mut result $(, $argument)*));
        result
    }};
}

/// Runs the calling test again in a process that has the fake and `settings`, and runs `body` there.
///
/// With `DRIVER_TEST_CHILD` set by hand, `body` runs against the system's driver instead.
pub fn isolated(settings: &[(&str, &str)], body: impl FnOnce()) {
    if std::env::var_os("DRIVER_TEST_CHILD").is_some() {
        return body();
    }
    let tests = std::env::current_exe().unwrap();
    let output = Command::new(&tests)
        .args(["--exact", std::thread::current().name().unwrap(), "--nocapture"])
        .env_clear()
        .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
        .env("DRIVER_TEST_CHILD", "1")
        .env("LD_PRELOAD", tests.with_file_name("liboxload_fake_driver.so"))
        .envs(settings.iter().copied())
        .output()
        .unwrap();
    let passed = output.status.success() && output.stdout.windows(8).any(|it| it == b"1 passed");
    assert!(passed, "{}: {}", output.status, String::from_utf8_lossy(&output.stderr));
}

/// Starts the driver, and makes a device's context current.
pub fn enter(device: i32) -> CUcontext {
    call!(cuInit(0));
    let context = get!(cuDevicePrimaryCtxRetain(device));
    call!(cuCtxSetCurrent(context));
    context
}

pub fn new_stream() -> CUstream {
    get!(cuStreamCreate(1))
}

pub fn allocate(bytes: usize) -> u64 {
    get!(cuMemAlloc_v2(bytes))
}

/// A word of pinned memory, with the same address on the host and on the device.
pub fn pinned(value: u32) -> u64 {
    let word: *mut c_void = get!(cuMemHostAlloc(4, 0));
    poke(word as u64, value);
    word as u64
}

/// Reads a word without asking the driver, and so without waiting.
pub fn peek(address: u64) -> u32 {
    unsafe { (address as *const u32).read_volatile() }
}

pub fn poke(address: u64, value: u32) {
    unsafe { (address as *mut u32).write_volatile(value) }
}

/// A new event, recorded at the end of `stream`.
pub fn record(stream: CUstream) -> CUevent {
    let event = get!(cuEventCreate(0));
    call!(cuEventRecord(event, stream));
    event
}

pub fn load(image: &CStr, name: &CStr) -> CUfunction {
    let module: CUmodule = get!(cuModuleLoadData(image.as_ptr().cast()));
    get!(cuModuleGetFunction(module, name.as_ptr()))
}

/// One launch, with its parameters given by pointer.
#[derive(Clone, Copy)]
pub struct Launch {
    pub kernel: CUfunction,
    pub stream: CUstream,
    pub blocks: u32,
    pub threads: u32,
    pub shared: u32,
}

impl Launch {
    /// One thread of `kernel`, on a new stream.
    pub fn of(kernel: CUfunction) -> Self {
        Self { kernel, stream: new_stream(), blocks: 1, threads: 1, shared: 0 }
    }

    pub fn run(self, arguments: &[u64]) -> u32 {
        let mut pointers: Vec<_> = arguments.iter().map(std::ptr::from_ref).collect();
        self.call(pointers.as_mut_ptr().cast(), null_mut())
    }

    /// Gives the parameters as one buffer instead.
    pub fn run_packed(self, buffer: &[u64], bytes: usize) -> u32 {
        let mut extra = [1, buffer.as_ptr() as usize, 2, &raw const bytes as usize, 0];
        self.call(null_mut(), extra.as_mut_ptr().cast())
    }

    fn call(self, pointers: *mut *mut c_void, extra: *mut *mut c_void) -> u32 {
        let Self { kernel, stream, blocks, threads, shared } = self;
        code!(cuLaunchKernel(kernel, blocks, 1, 1, threads, 1, 1, shared, stream, pointers, extra))
    }
}
