//! The `FAKE_CUDA_*` variables, read once. `README.md` describes each.

use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

use oxload_cuda_sys::{CUDA_VERSION, CUresult};

use crate::error::UNKNOWN;

/// What the test asked of the fake.
pub struct Settings {
    pub devices: usize,
    /// One for each device. The last serves the rest.
    pub architectures: Vec<u32>,
    pub device_bytes: usize,
    pub pinned_bytes: usize,
    pub version: u32,
    pub max_threads: u32,
    pub peer_access: bool,
    pub pageable_access: bool,
    pub host_page_tables: bool,
    pub concurrent_managed_access: bool,
    pub is_mig: bool,
    pub compute_mode: u32,
    pub not_ready_answers: u32,
    pub kernel_time: Duration,
    pub faulting_kernel: Option<String>,
    pub trapping_kernel: Option<String>,
    pub failures: Vec<Failure>,
    pub twin: TwinSource,
    pub ptxas: Option<PathBuf>,
    pub dump: Option<PathBuf>,
    pub log: Option<PathBuf>,
}

/// Where the code that stands in for a module's kernels comes from.
pub enum TwinSource {
    BesideCubin,
    File(PathBuf),
    /// Kernels do nothing.
    None,
}

/// A call that is to fail: `[function:]N[+][=code]`.
pub struct Failure {
    /// The function whose calls are counted, or else all are.
    pub function: Option<String>,
    pub calls: std::ops::RangeInclusive<u64>,
    pub code: CUresult,
}

pub static SETTINGS: LazyLock<Settings> = LazyLock::new(|| Settings {
    devices: read("DEVICES", parse).unwrap_or(1),
    architectures: read("SM", |text| list(text, parse)).unwrap_or(vec![90]),
    device_bytes: read("MEMORY", size).unwrap_or(80 << 30),
    pinned_bytes: read("PINNED", size).unwrap_or(usize::MAX),
    version: read("VERSION", parse).unwrap_or(CUDA_VERSION),
    max_threads: read("MAX_THREADS", parse).unwrap_or(1024),
    peer_access: read("PEER_ACCESS", switch).unwrap_or(true),
    pageable_access: read("PAGEABLE_ACCESS", switch).unwrap_or(false),
    host_page_tables: read("HOST_PAGE_TABLES", switch).unwrap_or(false),
    concurrent_managed_access: read("CONCURRENT_MANAGED_ACCESS", switch).unwrap_or(true),
    is_mig: read("MIG", switch).unwrap_or(false),
    compute_mode: read("COMPUTE_MODE", parse).unwrap_or(0),
    not_ready_answers: read("NOT_READY", parse).unwrap_or(2),
    kernel_time: Duration::from_millis(read("KERNEL_MS", parse).unwrap_or(0)),
    faulting_kernel: read("FAULT_KERNEL", parse),
    trapping_kernel: read("TRAP_KERNEL", parse),
    failures: read("FAIL", |text| list(text, failure)).unwrap_or_default(),
    twin: match read::<PathBuf>("TWIN", parse) {
        None => TwinSource::BesideCubin,
        Some(word) if word.as_os_str() == "none" => TwinSource::None,
        Some(path) => TwinSource::File(path),
    },
    ptxas: read("PTXAS", parse),
    dump: read("DUMP", parse),
    log: read("LOG", parse),
});

/// A mistyped setting stops the program: a test must not pass without the failure it asked for.
fn read<T>(name: &str, parse: impl Fn(&str) -> Option<T>) -> Option<T> {
    let text = std::env::var(format!("FAKE_CUDA_{name}")).ok().filter(|text| !text.is_empty())?;
    Some(parse(&text).unwrap_or_else(|| panic!("cannot read FAKE_CUDA_{name}={text:?}")))
}

fn parse<T: std::str::FromStr>(text: &str) -> Option<T> {
    text.parse().ok()
}

fn switch(text: &str) -> Option<bool> {
    parse::<u8>(text).map(|value| value != 0)
}

fn list<T>(text: &str, item: impl Fn(&str) -> Option<T>) -> Option<Vec<T>> {
    text.split(',').map(item).collect()
}

fn size(text: &str) -> Option<usize> {
    let (digits, shift) = [('K', 10), ('M', 20), ('G', 30)]
        .into_iter()
        .find_map(|(unit, shift)| Some((text.strip_suffix(unit)?, shift)))
        .unwrap_or((text, 0));
    parse::<usize>(digits)?.checked_mul(1 << shift)
}

fn failure(text: &str) -> Option<Failure> {
    let (function, text) = match text.split_once(':') {
        Some((function, rest)) => (Some(function.to_owned()), rest),
        None => (None, text),
    };
    let (calls, code) = match text.split_once('=') {
        Some((calls, code)) => (calls, CUresult(parse(code)?)),
        None => (text, UNKNOWN),
    };
    let calls = match calls.strip_suffix('+') {
        Some(first) => parse(first)?..=u64::MAX,
        None => parse(calls)?..=parse(calls)?,
    };
    Some(Failure { function, calls, code })
}
