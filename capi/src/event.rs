//! Points in a queue.

use core::mem::MaybeUninit;

use oxload_core::embed::Event;

use crate::device::oxload_device;
use crate::instance::{find, produce};
use crate::queue::{on, oxload_queue};
use crate::status::*;

/// A point in a queue, which can be recorded again and again. It counts as done until it is.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct oxload_event {
    pub id: u64,
}

fn get(event: oxload_event) -> Result<&'static Event<'static>> {
    find(event.id)?.tables.events.get(event.id)
}

/// Makes an event.
#[no_mangle]
pub extern "C" fn oxload_event_create(
    device: oxload_device,
    event: Option<&mut MaybeUninit<oxload_event>>,
) -> oxload_status {
    produce(device.id, event, |instance| {
        Ok(oxload_event {
            id: instance.tables.events.insert(device.id, || instance.device.event())?,
        })
    })
}

/// Destroys an event. Queues that wait for it still do.
#[no_mangle]
pub extern "C" fn oxload_event_destroy(event: oxload_event) -> oxload_status {
    call(|| Ok(find(event.id)?.tables.events.remove(event.id)?.destroy()?))
}

/// Moves an event to the present end of a queue.
#[no_mangle]
pub extern "C" fn oxload_event_record(queue: oxload_queue, event: oxload_event) -> oxload_status {
    on(queue, |queue, _| Ok(queue.record(get(event)?)?))
}

/// Makes a queue's later work wait for the point that an event is at now.
#[no_mangle]
pub extern "C" fn oxload_queue_wait_for(queue: oxload_queue, event: oxload_event) -> oxload_status {
    on(queue, |queue, _| Ok(queue.wait_for(get(event)?)?))
}

/// Waits until the work before an event has ended.
#[no_mangle]
pub extern "C" fn oxload_event_wait(event: oxload_event) -> oxload_status {
    call(|| Ok(get(event)?.wait()?))
}

/// Gives OXLOAD_NOT_READY unless the work before an event has ended.
#[no_mangle]
pub extern "C" fn oxload_event_poll(event: oxload_event) -> oxload_status {
    call(|| get(event)?.is_done()?.then_some(()).ok_or(OXLOAD_NOT_READY))
}
