//! All of the driver's objects, under one lock that is never held while work runs.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};

use crate::device::{self, Device, Ordinal};
use crate::error::{INVALID_CONTEXT, INVALID_HANDLE, Result};
use crate::kernel::{Kernel, Launch};
use crate::memory::AddressSpace;
use crate::module::Module;
use crate::queue::{Event, Stream};

/// What a stream, event, module or function handle holds. None is used twice, so a stale one is
/// always noticed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Handle(pub usize);

impl Handle {
    /// Handles below this are the default streams'.
    pub const FIRST: usize = 0x10000;

    pub fn fresh() -> Self {
        static NEXT: AtomicUsize = AtomicUsize::new(Handle::FIRST);
        Self(NEXT.fetch_add(16, Relaxed))
    }
}

/// The driver's state.
pub struct Machine {
    pub devices: Vec<Device>,
    pub memory: AddressSpace,
    pub streams: BTreeMap<Handle, Stream>,
    pub events: BTreeMap<Handle, Event>,
    pub modules: BTreeMap<Handle, Arc<Module>>,
    pub kernels: BTreeMap<Handle, Arc<Kernel>>,
    pub graphs: BTreeMap<Handle, Vec<(Handle, Launch)>>,
    /// Each with the graph that it was made from.
    pub executables: BTreeMap<Handle, (Handle, Vec<(Handle, Launch)>)>,
}

pub fn machine() -> MutexGuard<'static, Machine> {
    static MACHINE: Mutex<Machine> = Mutex::new(Machine {
        devices: Vec::new(),
        memory: AddressSpace::new(),
        streams: BTreeMap::new(),
        events: BTreeMap::new(),
        modules: BTreeMap::new(),
        kernels: BTreeMap::new(),
        graphs: BTreeMap::new(),
        executables: BTreeMap::new(),
    });
    MACHINE.lock().expect("a panic aborts")
}

/// The calling thread's context, which must exist and be usable.
pub fn context() -> Result<Ordinal> {
    let device = device::current().ok_or(INVALID_CONTEXT)?;
    machine().devices[device].check_usable()?;
    Ok(device)
}

impl Machine {
    /// Forgets a module with its kernels and globals.
    ///
    /// Drop the result without the lock: that closes the twin, which takes the loader's lock.
    pub fn remove_module(&mut self, handle: Handle) -> Result<Arc<Module>> {
        let module = self.modules.remove(&handle).ok_or(INVALID_HANDLE)?;
        self.kernels.retain(|_, kernel| !Arc::ptr_eq(&kernel.module, &module));
        for global in module.globals.values() {
            self.memory.remove(global.start);
        }
        Ok(module)
    }

    /// Destroys a context with all that it owns. Drop the result without the lock.
    pub fn reset(&mut self, device: Ordinal) -> Vec<Arc<Module>> {
        self.devices[device] = Device::new(self.devices[device].physical);
        self.memory.clear(device);
        self.streams.retain(|_, stream| stream.device != device);
        self.events.retain(|_, event| event.device != device);
        let owned = self.modules.iter().filter(|(_, module)| module.device == device);
        let handles: Vec<_> = owned.map(|(&handle, _)| handle).collect();
        handles.into_iter().flat_map(|handle| self.remove_module(handle)).collect()
    }
}
