//! Opening and closing a device.

use core::ffi::{c_int, c_void};
use core::mem::MaybeUninit;
use core::{ptr, slice};

use oxload_core::Error;
use oxload_core::base::storage::Box;
use oxload_core::embed::{Capacities, Context, Source, gpu_count};

use crate::check::{given, range};
use crate::instance::{self, Instance};
use crate::journal::oxload_record;
use crate::status::*;
use crate::workers::oxload_workers;

/// As `device` in a config: the host device, which runs the functions of shared objects.
pub const OXLOAD_HOST_DEVICE: c_int = -1;

/// How many devices can be open at once.
pub const OXLOAD_MAX_DEVICES: usize = 64;

/// An open device. All zeros is the null handle, here and for every other kind.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct oxload_device {
    pub id: u64,
}

/// How many of each thing a device can have at once: up to 1024 queues, and 4194304 of the rest.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct oxload_capacities {
    /// Each takes a stream and 1 MiB of the driver's pinned memory.
    pub queues: usize,
    pub events: usize,
    pub modules: usize,
    /// And prepared launches.
    pub kernels: usize,
    /// Of device memory and of pinned memory together.
    pub allocations: usize,
    /// Unless this is 0, mappings take a queue of their own.
    pub mappings: usize,
    /// Of one launch.
    pub arguments: usize,
}

impl oxload_capacities {
    pub fn for_core(&self) -> Capacities {
        let Self { queues, allocations, mappings, arguments, .. } = *self;
        Capacities { queues, allocations, mappings, arguments }
    }
}

/// An allocator of the caller's. It is asked once, by oxload_open, for a block of any alignment.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct oxload_hooks {
    /// Returns null if it has no memory.
    pub allocate: Option<unsafe extern "C" fn(user: *mut c_void, bytes: usize) -> *mut c_void>,
    /// Gets the block back when the device is closed, or cannot be opened. It may be null.
    pub release: Option<unsafe extern "C" fn(user: *mut c_void, block: *mut c_void, bytes: usize)>,
    pub user: *mut c_void,
}

/// A block from the hooks, which goes back to them on drop.
pub struct HookBlock(oxload_hooks, *mut c_void, usize);

impl Drop for HookBlock {
    fn drop(&mut self) {
        if let Some(release) = self.0.release {
            // SAFETY: the block came from these hooks, and is out of use.
            unsafe { release(self.0.user, self.1, self.2) };
        }
    }
}

/// What oxload_open needs. Start from oxload_default_config, and set an arena or the hooks.
#[repr(C)]
pub struct oxload_config {
    /// A GPU's ordinal, or OXLOAD_HOST_DEVICE.
    pub device: c_int,
    /// A CUcontext that outlives the device, to use in place of `device`. With null, a GPU is used
    /// in its primary context.
    pub context: *mut c_void,
    pub capacities: oxload_capacities,
    /// Memory of any alignment, which is the device's until it is closed. With null, the hooks
    /// give it.
    pub arena: *mut c_void,
    pub arena_bytes: usize,
    pub hooks: oxload_hooks,
}

/// What a device is.
#[repr(C)]
pub struct oxload_properties {
    /// Ten times the compute capability; 0 for the host device.
    pub sm: u32,
    pub multiprocessors: u32,
    pub threads_per_multiprocessor: u32,
    /// In the first dimension of a grid.
    pub max_blocks: u32,
    /// In a block.
    pub max_threads: u32,
    pub warp_size: u32,
    pub memory_bytes: usize,
    /// Its CUcontext; null for the host device.
    pub context: *mut c_void,
}

/// GPU 0, with modest capacities and no memory.
#[no_mangle]
pub extern "C" fn oxload_default_config() -> oxload_config {
    let Capacities { queues, allocations, mappings, arguments } = Capacities::default();
    let (events, modules, kernels) = (64, 16, 128);
    let capacities =
        oxload_capacities { queues, events, modules, kernels, allocations, mappings, arguments };
    oxload_config {
        device: 0,
        context: ptr::null_mut(),
        capacities,
        arena: ptr::null_mut(),
        arena_bytes: 0,
        hooks: oxload_hooks { allocate: None, release: None, user: ptr::null_mut() },
    }
}

/// Starts the driver, and says how many GPUs it offers.
#[no_mangle]
pub extern "C" fn oxload_gpu_count(count: Option<&mut MaybeUninit<usize>>) -> oxload_status {
    call(|| {
        given(count)?.write(gpu_count()?);
        Ok(())
    })
}

/// The size of the arena that these capacities need, on any device. It does not use the driver.
#[no_mangle]
pub extern "C" fn oxload_arena_bytes(
    capacities: Option<&oxload_capacities>,
    bytes: Option<&mut MaybeUninit<usize>>,
) -> oxload_status {
    call(|| {
        given(bytes)?.write(Instance::arena_bytes(given(capacities)?)?.1);
        Ok(())
    })
}

/// Opens a device, and makes all of its tables.
///
/// There is no journal yet, so `failure`, unless it is null, gets the record of any failure but a
/// null pointer or a negative ordinal.
#[no_mangle]
pub unsafe extern "C" fn oxload_open(
    config: Option<&oxload_config>,
    device: Option<&mut MaybeUninit<oxload_device>>,
    failure: Option<&mut MaybeUninit<oxload_record>>,
) -> oxload_status {
    // SAFETY: the two have the same contract.
    unsafe { oxload_open_with_workers(config, None, device, failure) }
}

/// As oxload_open, with `workers` unless that is null. The struct is copied, and any thread that
/// copies may call its hook until the device is closed.
///
/// The threads copy through 32 MiB that is pinned here, and kept until then. The host device does not
/// use them.
#[no_mangle]
pub unsafe extern "C" fn oxload_open_with_workers(
    config: Option<&oxload_config>,
    workers: Option<&oxload_workers>,
    device: Option<&mut MaybeUninit<oxload_device>>,
    failure: Option<&mut MaybeUninit<oxload_record>>,
) -> oxload_status {
    call(|| {
        workers.map(|workers| given(workers.run)).transpose()?;
        let (config, device) = (given(config)?, given(device)?);
        let source = match (config.context.is_null(), config.device) {
            // SAFETY: the header requires the context to outlive the device.
            (false, _) => Source::Context(unsafe { Context::from_raw(config.context) }),
            (true, OXLOAD_HOST_DEVICE) => Source::Host,
            (true, ordinal) => Source::Gpu(given(ordinal.try_into().ok())?),
        };
        if config.arena.is_null() {
            given(config.hooks.allocate)?;
        } else {
            range(config.arena as usize, config.arena_bytes)?;
        }
        // SAFETY: the arena, or the hook's block, is used only by the device until it is closed.
        let opened = instance::register(|| unsafe { open(source, config, workers.copied()) });
        if let (Err(error), Some(failure)) = (opened, failure) {
            failure.write(oxload_record::new(error.into()));
        }
        device.write(oxload_device { id: opened? });
        Ok(())
    })
}

unsafe fn open(
    source: Source,
    config: &oxload_config,
    workers: Option<oxload_workers>,
) -> oxload_core::Result<Box<Instance>> {
    let (mut arena, mut bytes, mut block) = (config.arena, config.arena_bytes, None);
    if let Some(allocate) = config.hooks.allocate.filter(|_| arena.is_null()) {
        bytes = Instance::arena_bytes(&config.capacities)?.1;
        // SAFETY: the hook is not null, and takes the `user` pointer that was given with it.
        arena = unsafe { allocate(config.hooks.user, bytes) };
        if arena.is_null() {
            return Err(Error::HeapExhausted);
        }
        block = Some(HookBlock(config.hooks, arena, bytes));
    }
    // SAFETY: the memory is not null, and is ours until the instance is closed.
    let mut instance = unsafe {
        Instance::open(
            source,
            &config.capacities,
            slice::from_raw_parts_mut(arena.cast(), bytes),
            workers,
        )
    }?;
    instance.block = block;
    Ok(instance)
}

/// Waits for the device, and frees everything that it has, even if that fails. Its handles are stale
/// and its arena is the caller's again.
#[no_mangle]
pub extern "C" fn oxload_close(device: oxload_device) -> oxload_status {
    call(|| Ok(instance::unregister(device.id)?.close(device.id)?))
}

/// Says what a device is.
#[no_mangle]
pub extern "C" fn oxload_describe(
    device: oxload_device,
    properties: Option<&mut MaybeUninit<oxload_properties>>,
) -> oxload_status {
    instance::produce(device.id, properties, |Instance { device, .. }| {
        let own = device.properties();
        Ok(oxload_properties {
            sm: own.sm.unwrap_or(0).into(),
            multiprocessors: own.multiprocessors,
            threads_per_multiprocessor: own.threads_per_multiprocessor,
            max_blocks: own.max_blocks,
            max_threads: own.max_threads,
            warp_size: own.warp_size,
            memory_bytes: own.memory,
            context: device.context().map_or(ptr::null_mut(), <*mut _>::cast),
        })
    })
}

/// Waits for all that the device's queues have been given so far, by any thread.
#[no_mangle]
pub extern "C" fn oxload_device_wait(device: oxload_device) -> oxload_status {
    call(|| Ok(instance::find(device.id)?.device.wait()?))
}
