//! Kernels' attributes and launches.

use std::ffi::c_void;
use std::slice;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use oxload_cuda_sys::{
    CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT as BUFFER_POINTER,
    CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT as BUFFER_SIZE, CU_LAUNCH_PARAM_END_AS_INT as END,
    CUfunction_attribute as Attribute,
};

use super::argument::{KernelId, Out, StreamId};
use crate::device::WARP_THREADS;
use crate::error::{INVALID_HANDLE, INVALID_VALUE, OUT_OF_RESOURCES, Result, ensure};
use crate::image::Signature;
use crate::kernel::{Kernel, Launch, Shape};
use crate::machine::{context, machine};
use crate::model::Model;
use crate::queue::Queue;
use crate::version;

/// What every kernel is said to use: few enough that registers never limit a launch.
const REGISTERS: u32 = 32;

entry_points!(
    fn cuFuncGetAttribute(value: Out<i32>, attribute: Attribute, kernel: KernelId) {
        let kernel = find(&kernel)?;
        value.put(match attribute {
            Attribute::CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK => kernel.max_threads(),
            Attribute::CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES => kernel.signature.static_shared_bytes,
            Attribute::CU_FUNC_ATTRIBUTE_NUM_REGS => REGISTERS,
            Attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES => {
                kernel.max_dynamic_shared_bytes.load(Relaxed)
            }
            _ if version::knows_function_attribute(attribute) => 0,
            _ => return Err(INVALID_VALUE),
        } as i32)
    }

    fn cuFuncSetAttribute(kernel: KernelId, attribute: Attribute, value: i32) {
        let kernel = find(&kernel)?;
        let settable = Attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        let spare = model_of(&kernel)
            .block_shared_bytes()
            .saturating_sub(kernel.signature.static_shared_bytes);
        ensure(attribute == settable && value as u32 <= spare, INVALID_VALUE)?;
        kernel.max_dynamic_shared_bytes.store(value as u32, Relaxed);
        Ok(())
    }

    #[since = 12040]
    fn cuFuncGetParamInfo(kernel: KernelId, index: usize, offset: Out<usize>, bytes: Out<usize>) {
        let place = find(&kernel)?.signature.parameters.get(index).cloned().ok_or(INVALID_VALUE)?;
        bytes.offer(place.len());
        offset.put(place.start)
    }

    fn cuOccupancyMaxActiveBlocksPerMultiprocessor(
        blocks: Out<i32>,
        kernel: KernelId,
        threads: i32,
        dynamic_shared_bytes: usize,
    ) {
        context()?;
        let kernel = find(&kernel)?;
        ensure(threads > 0, INVALID_VALUE)?;
        if threads as u32 > kernel.max_threads()
            || dynamic_shared_bytes > kernel.max_dynamic_shared_bytes.load(Relaxed) as usize
        {
            return blocks.put(0);
        }
        let shared_bytes = kernel.signature.static_shared_bytes + dynamic_shared_bytes as u32;
        let model = model_of(&kernel);
        let by_memory = model.shared_bytes / shared_bytes.max(1);
        let by_threads = model.threads / (threads as u32).next_multiple_of(WARP_THREADS);
        blocks.put(model.blocks.min(by_memory).min(by_threads) as i32)
    }

    fn cuLaunchKernel(
        kernel: KernelId,
        grid_x: u32,
        grid_y: u32,
        grid_z: u32,
        block_x: u32,
        block_y: u32,
        block_z: u32,
        dynamic_shared_bytes: u32,
        stream: StreamId,
        pointers: *mut *mut c_void,
        extra: *mut *mut c_void,
    ) {
        let (grid, block) = ([grid_x, grid_y, grid_z], [block_x, block_y, block_z]);
        let shape = Shape { grid, block, dynamic_shared_bytes };
        // SAFETY: each list is null or holds all of the kernel's arguments, as `cuda.h` requires.
        submit(&unsafe { describe(&kernel, shape, pointers, extra) }?, &stream)
    }
);

/// Reads a launch's parameters, from whichever of `pointers` and `extra` has them.
///
/// # Safety
///
/// Both must be as `cuLaunchKernel` asks.
pub(super) unsafe fn describe(
    id: &KernelId,
    shape: Shape,
    pointers: *mut *mut c_void,
    extra: *mut *mut c_void,
) -> Result<Launch> {
    context()?;
    let kernel = find(id)?;
    let parameters = match (pointers.is_null(), extra.is_null()) {
        // SAFETY: the caller gives one pointer for each of the kernel's parameters.
        (false, true) => unsafe { gather(&kernel.signature, pointers) }?,
        // SAFETY: the caller ends the list, and its buffer has the size that it states.
        (true, false) => unsafe { unpack(extra) }?,
        (true, true) => Vec::new(),
        (false, false) => return Err(INVALID_VALUE),
    };
    ensure(parameters.len() <= kernel.signature.parameter_bytes(), OUT_OF_RESOURCES)?;
    ensure(parameters.len() == kernel.signature.parameter_bytes(), INVALID_VALUE)?;
    Ok(Launch { kernel: id.0, shape, parameters })
}

pub(super) fn submit(launch: &Launch, stream: &StreamId) -> Result {
    let (device, kernel, queue) =
        (context()?, find(&KernelId(launch.kernel))?, Queue::find(stream.0)?);
    ensure(kernel.module.device == device && queue.device == device, INVALID_HANDLE)?;
    kernel.launch(launch.shape, &launch.parameters, queue)
}

fn find(kernel: &KernelId) -> Result<Arc<Kernel>> {
    let machine = machine();
    let kernel = machine.kernels.get(&kernel.0).ok_or(INVALID_HANDLE)?;
    machine.devices[kernel.module.device].check_usable()?;
    Ok(Arc::clone(kernel))
}

fn model_of(kernel: &Kernel) -> &'static Model {
    machine().devices[kernel.module.device].model()
}

/// Builds the parameter buffer from one pointer for each parameter.
unsafe fn gather(signature: &Signature, pointers: *mut *mut c_void) -> Result<Vec<u8>> {
    let mut buffer = vec![0; signature.parameter_bytes()];
    for (index, place) in signature.parameters.iter().enumerate() {
        // SAFETY: `pointers` has an element for each of the signature's parameters.
        let value = unsafe { *pointers.add(index) }.cast::<u8>();
        ensure(!value.is_null(), INVALID_VALUE)?;
        // SAFETY: `value` points at an argument of this parameter's size.
        buffer[place.clone()].copy_from_slice(unsafe { slice::from_raw_parts(value, place.len()) });
    }
    Ok(buffer)
}

/// Copies the parameter buffer that a list of keys and values names.
unsafe fn unpack(mut list: *mut *mut c_void) -> Result<Vec<u8>> {
    let (mut buffer, mut bytes) = (std::ptr::null::<u8>(), 0);
    // SAFETY: the list is pairs up to `END`, and its buffer has the size that it states.
    unsafe {
        loop {
            match u32::try_from(*list as usize) {
                Ok(END) => break,
                Ok(BUFFER_POINTER) => buffer = (*list.add(1)).cast(),
                Ok(BUFFER_SIZE) => {
                    bytes = *(*list.add(1)).cast::<usize>().as_ref().ok_or(INVALID_VALUE)?;
                }
                _ => return Err(INVALID_VALUE),
            }
            list = list.add(2);
        }
        Ok(if buffer.is_null() { Vec::new() } else { slice::from_raw_parts(buffer, bytes).into() })
    }
}
