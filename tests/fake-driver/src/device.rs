//! The GPUs, each with its primary context, and each thread's stack of current contexts.

use std::cell::Cell;
use std::collections::BTreeSet;

use oxload_cuda_sys::{CUdevice_attribute, CUresult};

use crate::coredump::Dump;
use crate::error::{CONTEXT_IS_DESTROYED, INVALID_CONTEXT, INVALID_VALUE, OUT_OF_MEMORY};
use crate::error::{Result, ensure};
use crate::model::Model;
use crate::settings::SETTINGS;
use crate::version;

pub const MAX_BLOCK: [u32; 3] = [1024, 1024, 64];
pub const MAX_GRID: [u32; 3] = [i32::MAX as u32, 65535, 65535];
pub const MAX_PITCH: u32 = i32::MAX as u32;
pub const WARP_THREADS: u32 = 32;
/// The shared memory that a block may have without asking.
pub const BLOCK_SHARED_BYTES: u32 = 48 << 10;

/// A device's place among the visible ones. It also stands for the device's primary context.
pub type Ordinal = usize;

/// One GPU.
pub struct Device {
    /// Its place before `CUDA_VISIBLE_DEVICES` applied.
    pub physical: usize,
    pub architecture: u32,
    pub retains: usize,
    pub flags: u32,
    /// The sticky error.
    pub fault: Option<CUresult>,
    pub dump: Dump,
    /// The stack, `printf` buffer and heap sizes, in the order of `CUlimit`.
    pub limits: [usize; 3],
    /// The devices whose memory its kernels may touch.
    pub peers: BTreeSet<Ordinal>,
}

impl Device {
    pub fn new(physical: usize) -> Self {
        let architectures = &SETTINGS.architectures;
        Self {
            physical,
            architecture: architectures[physical.min(architectures.len() - 1)],
            retains: 0,
            flags: 0,
            fault: None,
            dump: Dump::Off,
            limits: [1 << 10, 8 << 20, 8 << 20],
            peers: BTreeSet::new(),
        }
    }

    /// The devices that `CUDA_VISIBLE_DEVICES` lists before its first invalid entry.
    pub fn visible() -> Vec<Self> {
        match std::env::var("CUDA_VISIBLE_DEVICES") {
            Ok(list) => list
                .split(',')
                .map_while(|entry| entry.trim().parse().ok().filter(|&n| n < SETTINGS.devices))
                .map(Self::new)
                .collect(),
            Err(_) => (0..SETTINGS.devices).map(Self::new).collect(),
        }
    }

    /// Fails unless the context is alive and has not faulted.
    pub fn check_usable(&self) -> Result {
        ensure(self.retains > 0, CONTEXT_IS_DESTROYED)?;
        self.fault.map_or(Ok(()), Err)
    }

    pub fn model(&self) -> &'static Model {
        Model::of(self.architecture)
    }

    /// The value of an attribute. Features that the fake does not model read as absent.
    pub fn attribute(&self, attribute: CUdevice_attribute) -> Result<u32> {
        use CUdevice_attribute as A;
        ensure(version::knows_device_attribute(attribute), INVALID_VALUE)?;
        let model = self.model();
        Ok(match attribute {
            A::CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK
            | A::CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X => MAX_BLOCK[0],
            A::CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y => MAX_BLOCK[1],
            A::CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z => MAX_BLOCK[2],
            A::CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X => MAX_GRID[0],
            A::CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y => MAX_GRID[1],
            A::CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z => MAX_GRID[2],
            A::CU_DEVICE_ATTRIBUTE_MAX_PITCH => MAX_PITCH,
            A::CU_DEVICE_ATTRIBUTE_WARP_SIZE => WARP_THREADS,
            A::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT => model.multiprocessors,
            A::CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR => model.threads,
            A::CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR => model.blocks,
            A::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR => model.shared_bytes,
            A::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK => BLOCK_SHARED_BYTES,
            A::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN => model.block_shared_bytes(),
            A::CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK
            | A::CU_DEVICE_ATTRIBUTE_TOTAL_CONSTANT_MEMORY => 1 << 16,
            A::CU_DEVICE_ATTRIBUTE_CLOCK_RATE => 1_980_000,
            A::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR => self.architecture / 10,
            A::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR => self.architecture % 10,
            A::CU_DEVICE_ATTRIBUTE_PCI_BUS_ID => self.physical as u32 + 1,
            A::CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS => {
                (SETTINGS.pageable_access || SETTINGS.host_page_tables).into()
            }
            A::CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES => {
                SETTINGS.host_page_tables.into()
            }
            A::CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS => {
                SETTINGS.concurrent_managed_access.into()
            }
            A::CU_DEVICE_ATTRIBUTE_COMPUTE_MODE => SETTINGS.compute_mode,
            A::CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY
            | A::CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM
            | A::CU_DEVICE_ATTRIBUTE_CONCURRENT_KERNELS
            | A::CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED
            | A::CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY
            | A::CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING => 1,
            _ => 0,
        })
    }
}

/// Plain data, so that it has no destructor and still works in exit handlers.
#[derive(Clone, Copy)]
struct ContextStack {
    contexts: [Ordinal; 16],
    depth: usize,
}

thread_local! {
    static STACK: Cell<ContextStack> = const { Cell::new(ContextStack { contexts: [0; 16], depth: 0 }) };
}

/// The calling thread's current context.
pub fn current() -> Option<Ordinal> {
    let stack = STACK.get();
    stack.contexts[..stack.depth].last().copied()
}

/// Makes `context` current, above the one that was.
pub fn push(context: Ordinal) -> Result {
    let mut stack = STACK.get();
    *stack.contexts.get_mut(stack.depth).ok_or(OUT_OF_MEMORY)? = context;
    STACK.set(ContextStack { depth: stack.depth + 1, ..stack });
    Ok(())
}

/// Removes the current context, and returns it.
pub fn pop() -> Result<Ordinal> {
    let context = current().ok_or(INVALID_CONTEXT)?;
    STACK.set(ContextStack { depth: STACK.get().depth - 1, ..STACK.get() });
    Ok(context)
}
