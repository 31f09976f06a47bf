//! Queues, with their copies and launches.

use core::ffi::c_void;
use core::mem::MaybeUninit;
use core::slice;

use oxload_core::base::sync::Mutex;
use oxload_core::embed::{Capacities, Device, Direction, Geometry, Queue, Slice, Span, Stream};

use crate::check::{given, range, slice_start};
use crate::device::oxload_device;
use crate::instance::{Instance, find, produce};
use crate::memory::oxload_address;
use crate::module::oxload_kernel;
use crate::status::*;

/// Copies and launches that run in order. Threads that share a queue take turns.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct oxload_queue {
    pub id: u64,
}

/// The shape of a launch. No dimension may be 0.
#[repr(C)]
pub struct oxload_geometry {
    pub blocks: [u32; 3],
    pub threads: [u32; 3],
    /// Dynamic shared memory per block. More than 48 KiB is asked for as needed.
    pub shared_bytes: u32,
}

impl From<&oxload_geometry> for Geometry {
    #[inline]
    fn from(&oxload_geometry { blocks, threads, shared_bytes }: &oxload_geometry) -> Self {
        Self { blocks, threads, shared_bytes }
    }
}

/// The value for one of a kernel's parameters.
#[repr(C)]
pub struct oxload_argument {
    pub value: *const c_void,
    pub bytes: usize,
}

/// The bytes of each argument. Every pointer must be null, or point to what it says for `'a`.
#[inline]
pub unsafe fn values<'a>(
    arguments: *const oxload_argument,
    count: usize,
) -> Result<impl Iterator<Item = &'a [u8]> + Clone> {
    let arguments: &'a [oxload_argument] = match count {
        0 => &[],
        _ if count > Capacities::MAX || arguments.is_null() => return Err(OXLOAD_INVALID_ARGUMENT),
        // SAFETY: `arguments` is not null, and points to `count` elements.
        _ => unsafe { slice::from_raw_parts(arguments, count) },
    };
    for argument in arguments {
        given((argument.bytes > 0).then_some(range(argument.value as usize, argument.bytes)?))?;
    }
    // SAFETY: each `value` is not null, and points to `bytes` readable bytes.
    Ok(arguments.iter().map(|it| unsafe { slice::from_raw_parts(it.value.cast(), it.bytes) }))
}

/// Runs the body of an export that works on a queue.
#[inline]
pub fn on(
    queue: oxload_queue,
    work: impl FnOnce(&mut Queue<'static>, &'static Device<'static>) -> Result,
) -> oxload_status {
    call(|| {
        let instance = find(queue.id)?;
        work(&mut instance.tables.queues.get(queue.id)?.lock(), &instance.device)
    })
}

fn create(
    device: oxload_device,
    queue: Option<&mut MaybeUninit<oxload_queue>>,
    make: impl FnOnce(&'static Device<'static>) -> oxload_core::Result<Queue<'static>>,
) -> oxload_status {
    produce(device.id, queue, |Instance { tables, device: open, .. }| {
        Ok(oxload_queue { id: tables.queues.insert(device.id, || make(open).map(Mutex::new))? })
    })
}

/// The range must be memory of `device`.
unsafe fn view<'a>(device: &'a Device, address: u64, bytes: usize) -> Result<Slice<'a, u8>> {
    // SAFETY: the range is memory of `device`, as this function requires.
    Ok(unsafe { Slice::from_raw(device, range(address as usize, bytes)?, bytes) })
}

/// Each side must be where `direction` says.
unsafe fn copy(
    queue: oxload_queue,
    direction: Direction,
    to: u64,
    from: u64,
    bytes: usize,
) -> oxload_status {
    on(queue, |queue, _| {
        let span =
            Span { to: range(to as usize, bytes)?, from: range(from as usize, bytes)?, bytes };
        // SAFETY: each side is valid memory where `direction` says, until the copy has ended.
        Ok(unsafe { queue.copy_raw(direction, span) }?)
    })
}

/// Takes one of the device's queues. Its stream does not wait for CUDA's default stream.
#[no_mangle]
pub extern "C" fn oxload_queue_create(
    device: oxload_device,
    queue: Option<&mut MaybeUninit<oxload_queue>>,
) -> oxload_status {
    create(device, queue, Device::queue)
}

/// Takes a queue whose work goes to the caller's CUstream, in order with the caller's own.
///
/// The stream must be of the device's context, and outlive the queue. Null is the default stream;
/// CU_STREAM_PER_THREAD is refused.
#[no_mangle]
pub unsafe extern "C" fn oxload_queue_adopt(
    device: oxload_device,
    stream: *mut c_void,
    queue: Option<&mut MaybeUninit<oxload_queue>>,
) -> oxload_status {
    const PER_THREAD: usize = 2;
    if stream as usize == PER_THREAD {
        return OXLOAD_INVALID_ARGUMENT;
    }
    // SAFETY: the stream is of the device's context and outlives the queue, as the header requires,
    // and it is not `CU_STREAM_PER_THREAD`.
    create(device, queue, |device| unsafe { device.queue_on(Stream::from_raw(stream)) })
}

/// Waits for a queue and gives it back, even if the wait fails.
#[no_mangle]
pub extern "C" fn oxload_queue_destroy(queue: oxload_queue) -> oxload_status {
    call(|| Ok(find(queue.id)?.tables.queues.remove(queue.id)?.into_inner().wait()?))
}

/// A queue's CUstream, for work of the caller's own. oxload_queue_wait covers that work, but freeing
/// memory does not. From now on the queue's waits ask the driver, which is slower.
#[no_mangle]
pub extern "C" fn oxload_queue_stream(
    queue: oxload_queue,
    stream: Option<&mut MaybeUninit<*mut c_void>>,
) -> oxload_status {
    on(queue, |queue, _| {
        given(stream)?.write(queue.stream()?.as_raw());
        Ok(())
    })
}

/// Waits until a queue's work has ended, and what its kernels printed is out.
#[no_mangle]
pub extern "C" fn oxload_queue_wait(queue: oxload_queue) -> oxload_status {
    on(queue, |queue, _| Ok(queue.wait()?))
}

/// Gives OXLOAD_NOT_READY unless a queue's work has ended.
#[no_mangle]
pub extern "C" fn oxload_queue_poll(queue: oxload_queue) -> oxload_status {
    on(queue, |queue, _| queue.is_idle()?.then_some(()).ok_or(OXLOAD_NOT_READY))
}

/// Queues a copy to the device. The host's memory has been read when this returns: a small copy is
/// staged, and a large one waits for the queue.
#[no_mangle]
pub unsafe extern "C" fn oxload_upload(
    queue: oxload_queue,
    to: oxload_address,
    from: *const c_void,
    bytes: usize,
) -> oxload_status {
    // SAFETY: `from` is readable host memory and `to` is device memory, each of `bytes` bytes.
    on(queue, |queue, device| unsafe {
        let from = slice::from_raw_parts(slice_start(from, bytes)?, bytes);
        Ok(queue.upload(view(device, to, bytes)?.assume_exclusive(), from)?)
    })
}

/// Copies to the host, and so waits for the queue.
#[no_mangle]
pub unsafe extern "C" fn oxload_download(
    queue: oxload_queue,
    to: *mut c_void,
    from: oxload_address,
    bytes: usize,
) -> oxload_status {
    // SAFETY: `to` is writable host memory and `from` is device memory, each of `bytes` bytes.
    on(queue, |queue, device| unsafe {
        let to = slice::from_raw_parts_mut(slice_start(to, bytes)?.cast(), bytes);
        Ok(queue.download_uninit(to, view(device, from, bytes)?)?)
    })
}

/// Queues a copy from pinned memory, which must be left alone until the copy has ended.
#[no_mangle]
pub unsafe extern "C" fn oxload_upload_pinned(
    queue: oxload_queue,
    to: oxload_address,
    from: *const c_void,
    bytes: usize,
) -> oxload_status {
    // SAFETY: `to` is device memory, and `from` is pinned and untouched until the copy has ended.
    unsafe { copy(queue, Direction::Up, to, from as u64, bytes) }
}

/// Queues a copy to pinned memory, which must be left alone until the copy has ended.
#[no_mangle]
pub unsafe extern "C" fn oxload_download_pinned(
    queue: oxload_queue,
    to: *mut c_void,
    from: oxload_address,
    bytes: usize,
) -> oxload_status {
    // SAFETY: `from` is device memory, and `to` is pinned and untouched until the copy has ended.
    unsafe { copy(queue, Direction::Down, to as u64, from, bytes) }
}

/// Queues a copy between two ranges of the device that do not overlap.
#[no_mangle]
pub unsafe extern "C" fn oxload_copy(
    queue: oxload_queue,
    to: oxload_address,
    from: oxload_address,
    bytes: usize,
) -> oxload_status {
    // SAFETY: both ranges are memory of the queue's device, and do not overlap.
    unsafe { copy(queue, Direction::Across, to, from, bytes) }
}

/// Queues the setting of each byte of a range to `value`.
#[no_mangle]
pub unsafe extern "C" fn oxload_fill(
    queue: oxload_queue,
    to: oxload_address,
    value: u8,
    bytes: usize,
) -> oxload_status {
    on(queue, |queue, device| {
        // SAFETY: the range is writable memory of the queue's device.
        Ok(queue.fill(unsafe { view(device, to, bytes)?.assume_exclusive() }, value)?)
    })
}

/// Queues a kernel, which needs one argument for each parameter. They are read during the call.
///
/// The host device calls the function once, whatever the grid, with one uintptr_t for each argument:
/// the bytes of a value that fits, and else the address of the value.
#[no_mangle]
pub unsafe extern "C" fn oxload_launch(
    queue: oxload_queue,
    kernel: oxload_kernel,
    geometry: Option<&oxload_geometry>,
    arguments: *const oxload_argument,
    count: usize,
) -> oxload_status {
    call(|| {
        // A kernel of another device has another tag, so it is not in this table.
        let tables = &find(queue.id)?.tables;
        let (queue, kernel) = (tables.queues.get(queue.id)?, tables.kernels.get(kernel.id)?);
        let geometry = given(geometry)?.into();
        // SAFETY: there are `count` valid arguments, one for each parameter, and the kernel is sound
        // with them.
        unsafe {
            let values = values(arguments, count)?;
            Ok(queue.lock().launch_bytes(kernel, &geometry, values)?)
        }
    })
}
