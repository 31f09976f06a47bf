//! The thread that watches every port, for as long as a kernel may use one.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};
use std::{hint, iter, thread};

use oxload_core::device::{Device, Ports, RpcServer};
use oxload_core::{Error, Result};

use crate::port::{Port, is_servers_turn};
use crate::{Host, Stop, calls};

/// A warp answers within this time, so the thread polls through it.
const POLL: Duration = Duration::from_micros(100);
/// The longest that a later call waits to be noticed.
const NAP: Duration = Duration::from_micros(100);
/// The thread naps this long after the last kernel, so that a loop of launches need not wake it.
const LINGER: Duration = Duration::from_millis(5);

/// The ports of all devices. They are never freed, so the thread reads them with no lock.
struct Registry {
    has_thread: bool,
    /// With their device's number: those that the thread has yet to see.
    new: Vec<(usize, Ports)>,
    /// Those whose image was unloaded.
    unused: Vec<(usize, Ports)>,
}

/// The process's RPC server. Its thread starts when an image first needs it.
pub struct Server {
    host: &'static dyn Host,
    registry: Mutex<Registry>,
    has_new_ports: AtomicBool,
    running_kernels: AtomicUsize,
    is_asleep: AtomicBool,
    wake: Condvar,
}

impl Server {
    /// A server with no ports and no thread.
    pub const fn new(host: &'static dyn Host) -> Self {
        let registry = Registry { has_thread: false, new: Vec::new(), unused: Vec::new() };
        Self {
            host,
            registry: Mutex::new(registry),
            has_new_ports: AtomicBool::new(false),
            running_kernels: AtomicUsize::new(0),
            is_asleep: AtomicBool::new(false),
            wake: Condvar::new(),
        }
    }

    fn registry(&self) -> MutexGuard<'_, Registry> {
        self.registry.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The body of the thread.
    pub fn run(&self) -> ! {
        let (mut images, mut heaps) = (Vec::new(), BTreeMap::new());
        let [mut last_call, mut last_kernel] = [Instant::now(); 2];
        loop {
            // Read before the sweep, which then sees the calls that the last kernel did not wait for.
            let is_needed = self.running_kernels.load(SeqCst) > 0;
            if self.has_new_ports.swap(false, SeqCst) {
                let arrivals = std::mem::take(&mut self.registry().new);
                for (device, ports) in arrivals {
                    let heap = heaps.entry(device).or_insert(DeviceHeap::new(self.host, device));
                    let calls = iter::repeat_with(|| None).take(Ports::COUNT).collect();
                    images.push(ImagePorts { ports, calls, heap: Rc::clone(heap) });
                }
            }
            let served = images.iter_mut().map(ImagePorts::sweep).sum::<usize>();
            let now = Instant::now();
            if served > 0 {
                last_call = now;
            }
            if is_needed {
                last_kernel = now;
            }
            if now - last_call < POLL {
                hint::spin_loop();
            } else if now - last_kernel < LINGER {
                thread::sleep(NAP);
            } else {
                self.sleep_until_needed(&images);
            }
        }
    }

    fn sleep_until_needed(&self, images: &[ImagePorts]) {
        let registry = self.registry();
        self.is_asleep.store(true, SeqCst);
        // A launch now waits for the lock, so the driver's wait for all kernels cannot include one
        // that needs this thread.
        if self.running_kernels.load(SeqCst) == 0 {
            images.iter().for_each(|image| image.heap.release_freed());
        }
        drop(self.wake.wait_while(registry, |_| self.running_kernels.load(SeqCst) == 0));
        self.is_asleep.store(false, Relaxed);
    }
}

impl RpcServer for Server {
    fn open(&self, device: &Device) -> Result<Ports> {
        let mut registry = self.registry();
        registry.has_thread = registry.has_thread || self.host.start_thread();
        if !registry.has_thread {
            return Err(Error::NoThread);
        }
        if let Some(index) = registry.unused.iter().position(|it| it.0 == device.number()) {
            return Ok(registry.unused.swap_remove(index).1);
        }
        drop(registry);
        let ports = Ports::allocate(device)?;
        self.registry().new.push((device.number(), ports));
        self.has_new_ports.store(true, SeqCst);
        Ok(ports)
    }

    fn close(&self, device: &Device, ports: Ports) {
        self.registry().unused.push((device.number(), ports));
    }

    fn begin_kernels(&self) {
        self.running_kernels.fetch_add(1, SeqCst);
        if self.is_asleep.load(SeqCst) {
            drop(self.registry());
            self.wake.notify_one();
        }
    }

    fn end_kernels(&self) {
        // A kernel that exits or aborts ends before it is served, and the program must not go on.
        while calls::IS_ENDING.load(SeqCst) {
            thread::park();
        }
        self.running_kernels.fetch_sub(1, SeqCst);
    }
}

type PendingCall = Pin<Box<dyn Future<Output = Result<(), Stop>>>>;

/// The ports of one image, and the call in progress at each.
struct ImagePorts {
    ports: Ports,
    calls: Vec<Option<PendingCall>>,
    heap: Rc<DeviceHeap>,
}

impl ImagePorts {
    /// Takes each call as far as it goes without a wait, and returns how many moved.
    fn sweep(&mut self) -> usize {
        let mut served = 0;
        for (index, slot) in self.calls.iter_mut().enumerate() {
            if !is_servers_turn(self.ports, index) {
                continue;
            }
            served += 1;
            let call = slot.get_or_insert_with(|| {
                let (port, heap) = (Port::accept(self.ports, index), Rc::clone(&self.heap));
                // SAFETY: the call is the program's own, as a call of libc on the host would be.
                Box::pin(async move { unsafe { calls::serve(port, &heap) }.await })
            });
            match call.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
                Poll::Pending => {}
                Poll::Ready(Ok(())) => *slot = None,
                Poll::Ready(Err(reason)) => self.heap.host.stop(self.heap.device, reason),
            }
        }
        served
    }
}

/// The memory that one device's kernels have asked for.
///
/// The driver waits for every kernel before it frees memory, and they may be waiting for the server.
/// So a freed block is kept for reuse until none is running.
pub struct DeviceHeap {
    host: &'static dyn Host,
    device: usize,
    /// The size of each block, by address.
    live: RefCell<BTreeMap<usize, usize>>,
    /// The addresses of freed blocks, by size.
    freed: RefCell<BTreeMap<usize, Vec<usize>>>,
}

impl DeviceHeap {
    fn new(host: &'static dyn Host, device: usize) -> Rc<Self> {
        Rc::new(Self { host, device, live: RefCell::default(), freed: RefCell::default() })
    }

    pub fn allocate(&self, bytes: usize) -> Option<usize> {
        // Eight sizes to each power of two, so that freed blocks are likely to fit again.
        let bytes = bytes.max(1).checked_next_multiple_of(1 << ((bytes | 8).ilog2() - 3))?;
        let reused = self.freed.borrow_mut().get_mut(&bytes).and_then(Vec::pop);
        let address = reused.or_else(|| self.host.allocate(self.device, bytes))?;
        self.live.borrow_mut().insert(address, bytes);
        Some(address)
    }

    pub fn free(&self, address: usize) {
        if let Some(bytes) = self.live.borrow_mut().remove(&address) {
            self.freed.borrow_mut().entry(bytes).or_default().push(address);
        }
    }

    fn release_freed(&self) {
        for address in self.freed.take().into_values().flatten() {
            self.host.free(self.device, address);
        }
    }
}
