//! Sees the host read a byte that it should not, with the processor's watchpoints.
//!
//! Unlike page protection, those need no signal handler and cannot make a system call fail. A thread
//! has four. x86 cannot watch for reads alone, so each byte takes two: for any access, and for writes.

use std::fs::File;
use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, LazyLock, Mutex};
use std::{io, mem};

use memmap2::{MmapOptions, MmapRaw};
use oxload_core::region::DataEnvironment;
use perf_event_open_sys::{bindings as perf, ioctls, perf_event_open};

use super::finding::{Finding, Place};
use super::{lock, log};
use crate::fault::{program_frame_before, read_host};

pub const MOST: usize = 2;

static WATCHES: Mutex<Vec<Watch>> = Mutex::new(Vec::new());
static HAS_ANY: AtomicBool = AtomicBool::new(false);
static DOWNLOADS: AtomicU64 = AtomicU64::new(0);

/// A byte that the host should not read.
pub struct Trap {
    pub address: usize,
    pub finding: Finding,
    /// If set, the finding is only a note once [`downloads`] has moved on from this. A program that
    /// has fetched other results may be reading its own old values on purpose, to check those.
    pub certain_at: Option<u64>,
}

pub fn count_download() {
    DOWNLOADS.fetch_add(1, Relaxed);
}

/// How many copies to the host there have been.
pub fn downloads() -> u64 {
    DOWNLOADS.load(Relaxed)
}

fn page_bytes() -> usize {
    // SAFETY: `sysconf` has no preconditions.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// Records the first access of one thread to one byte.
struct Watchpoint {
    samples: MmapRaw,
    _event: File,
}

impl Watchpoint {
    fn new(address: usize, access: u32, thread: libc::pid_t) -> io::Result<Self> {
        let mut attributes = perf::perf_event_attr {
            type_: perf::PERF_TYPE_BREAKPOINT,
            size: perf::PERF_ATTR_SIZE_VER1,
            sample_type: perf::PERF_SAMPLE_IP.into(),
            bp_type: access,
            ..Default::default()
        };
        (attributes.sample_period, attributes.bp_addr, attributes.bp_len) = (1, address as u64, 1);
        attributes.set_disabled(1);
        attributes.set_exclude_kernel(1);
        attributes.set_exclude_hv(1);
        let flags = perf::PERF_FLAG_FD_CLOEXEC.into();
        // SAFETY: the attributes are whole, and the descriptor is new.
        unsafe {
            let event = match perf_event_open(&raw mut attributes, thread, -1, -1, flags) {
                ..0 => return Err(io::Error::last_os_error()),
                descriptor => File::from_raw_fd(descriptor),
            };
            let samples = MmapOptions::new().len(2 * page_bytes()).map_raw(&event)?;
            // This enables it for one access.
            ioctls::REFRESH(event.as_raw_fd(), 1);
            Ok(Self { samples, _event: event })
        }
    }

    /// The address after the instruction that made the access.
    fn hit(&self) -> Option<usize> {
        // SAFETY: the second page starts with the first record: a header of one word, and the address.
        let address =
            unsafe { self.samples.as_ptr().add(page_bytes() + 8).cast::<usize>().read_volatile() };
        (address != 0).then_some(address)
    }
}

struct Watch {
    address: usize,
    value: Option<u8>,
    /// For each thread, any access and writes.
    points: Vec<[Watchpoint; 2]>,
    finding: Finding,
    certain_at: Option<u64>,
}

fn byte_at(address: usize) -> Option<u8> {
    let mut byte = [0];
    read_host(address, &mut byte).then_some(byte[0])
}

impl Watch {
    fn is_hit(&self) -> bool {
        self.points.iter().any(|[any, _]| any.hit().is_some())
    }

    /// Logs the finding, if the program's own code read the byte before anything wrote it.
    fn conclude(mut self) {
        let reader = self.points.iter().find_map(|[any, writes]| {
            // Other threads and system calls write unseen.
            let is_explained = || writes.hit().is_some() || byte_at(self.address) == self.value;
            any.hit().filter(|&first| writes.hit() != Some(first) && is_explained())
        });
        if let Some(frame) = reader.and_then(program_frame_before) {
            self.finding.places.insert(0, ("read", Arc::new(Place::of_frame(Some(&frame)))));
            self.finding.is_error &= self.certain_at.is_none_or(|count| count == downloads());
            log::add(self.finding);
        }
    }
}

/// Whether this system grants watchpoints. Containers and hardened kernels do not.
pub fn is_possible() -> bool {
    static IS_POSSIBLE: LazyLock<bool> = LazyLock::new(|| {
        let is_possible = Watchpoint::new(page_bytes(), perf::HW_BREAKPOINT_W, 0).is_ok();
        log::count(|coverage| coverage.lacks_watchpoints = !is_possible);
        is_possible
    });
    *IS_POSSIBLE
}

/// Logs `finding` if this thread or the main one reads `address`. This may end the oldest watch.
pub fn begin(Trap { address, finding, certain_at }: Trap) {
    if !is_possible() {
        return;
    }
    end_within(&(address..address + 1));
    let oldest = Some(lock(&WATCHES)).filter(|all| all.len() == MOST).map(|mut all| all.remove(0));
    oldest.into_iter().for_each(Watch::conclude);
    // SAFETY: neither call has preconditions.
    let mut threads = unsafe { vec![libc::getpid(), libc::syscall(libc::SYS_gettid) as _] };
    threads.dedup();
    let pair = |thread| {
        let point = |access| Watchpoint::new(address, access, thread);
        io::Result::Ok([point(perf::HW_BREAKPOINT_RW)?, point(perf::HW_BREAKPOINT_W)?])
    };
    if let Ok(points) = threads.into_iter().map(pair).collect() {
        lock(&WATCHES).push(Watch {
            address,
            value: byte_at(address),
            points,
            finding,
            certain_at,
        });
        HAS_ANY.store(true, Relaxed);
    } else {
        // A debugger may have taken them.
        log::count(|coverage| coverage.lacks_watchpoints = true);
    }
}

fn end_if(is_over: impl Fn(&Watch) -> bool) {
    if HAS_ANY.load(Relaxed) {
        let mut watches = lock(&WATCHES);
        let over: Vec<_>;
        (over, *watches) = mem::take(&mut *watches).into_iter().partition(is_over);
        HAS_ANY.store(!watches.is_empty(), Relaxed);
        drop(watches);
        over.into_iter().for_each(Watch::conclude);
    }
}

/// Ends the watches in memory that is about to be copied, freed or changed on the device.
pub fn end_within(range: &Range<usize>) {
    end_if(|watch| range.contains(&watch.address));
}

/// Ends the watches that have seen an access.
pub fn collect() {
    end_if(Watch::is_hit);
}

/// Ends the watches in memory that is mapped.
pub fn end_if_mapped(environment: &DataEnvironment<'_>) {
    end_if(|watch| environment.is_present(watch.address));
}
