//! Launches that are made ready at start-up.

use core::mem::MaybeUninit;

use crate::check::given;
use crate::instance::{find, produce};
use crate::module::oxload_kernel;
use crate::queue::{oxload_argument, oxload_geometry, oxload_queue, values};
use crate::status::*;

/// A kernel and its geometry, with a CUDA graph that launches them in half the time. The host device
/// and drivers before CUDA 12 launch it plainly. Threads that share one take turns.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct oxload_prepared {
    pub id: u64,
}

/// Makes a launch ready for any queue of the device, and runs nothing. It needs one argument for each
/// parameter, with any value. It takes a place in the table of kernels, and the driver allocates for
/// it, so call this at start-up.
#[no_mangle]
pub unsafe extern "C" fn oxload_prepare(
    queue: oxload_queue,
    kernel: oxload_kernel,
    geometry: Option<&oxload_geometry>,
    arguments: *const oxload_argument,
    count: usize,
    prepared: Option<&mut MaybeUninit<oxload_prepared>>,
) -> oxload_status {
    produce(queue.id, prepared, |instance| {
        let (queue, geometry) = (instance.tables.queues.get(queue.id)?, given(geometry)?.into());
        // SAFETY: there are `count` valid arguments, one for each parameter.
        let id = unsafe {
            let values = values(arguments, count)?;
            let prepare = |kernel| queue.lock().prepare_bytes(kernel, &geometry, values);
            instance.tables.kernels.insert_prepared(kernel.id, prepare)?
        };
        Ok(oxload_prepared { id })
    })
}

/// As oxload_launch, in less time. It is quickest if the arguments are those of its last launch, and
/// take up to 256 bytes. They are compared, so their padding must be initialised too.
///
/// The driver runs the launches of one graph one after another. So once a queue has used the graph,
/// other queues launch plainly until that one has been waited for.
#[no_mangle]
pub unsafe extern "C" fn oxload_launch_prepared(
    queue: oxload_queue,
    prepared: oxload_prepared,
    arguments: *const oxload_argument,
    count: usize,
) -> oxload_status {
    call(|| {
        let tables = &find(queue.id)?.tables;
        let (queue, prepared) =
            (tables.queues.get(queue.id)?, tables.kernels.prepared(prepared.id)?);
        // SAFETY: there are `count` valid arguments, one for each parameter, and the kernel is sound
        // with them.
        unsafe {
            // Lock the queue first, as another thread may hold it for a whole wait.
            let (values, mut queue) = (values(arguments, count)?, queue.lock());
            Ok(queue.launch_prepared_bytes(&mut prepared.lock(), values)?)
        }
    })
}

/// Gives a prepared launch's graph and its place in the table back. Its queued launches still run.
#[no_mangle]
pub extern "C" fn oxload_release_prepared(prepared: oxload_prepared) -> oxload_status {
    call(|| Ok(find(prepared.id)?.tables.kernels.release_prepared(prepared.id)??))
}
