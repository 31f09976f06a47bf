//! Streams and events.

use std::ffi::c_void;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use oxload_cuda_sys::{CUcontext, CUevent, CUevent_flags, CUstream, CUstream_flags};

use super::argument::{ContextId, EventId, HostFunction, Out, StreamId};
use crate::error::{INVALID_HANDLE, INVALID_VALUE, NOT_READY, Result, ensure};
use crate::machine::{Handle, context, machine};
use crate::queue::{Event, Mark, Queue};

entry_points!(
    fn cuStreamCreate(stream: Out<CUstream>, flags: u32) {
        let (device, handle) = (context()?, Handle::fresh());
        ensure(flags <= CUstream_flags::CU_STREAM_NON_BLOCKING.0, INVALID_VALUE)?;
        stream.put(handle.0 as CUstream)?;
        machine().add_stream(handle, device, flags == CUstream_flags::CU_STREAM_DEFAULT.0);
        Ok(())
    }

    fn cuStreamDestroy_v2(stream: StreamId) {
        Queue::find(stream.0)?.destroy()
    }

    fn cuStreamGetCtx(stream: StreamId, context: Out<CUcontext>) {
        context.put(ContextId::of(Queue::find(stream.0)?.device))
    }

    fn cuStreamQuery(stream: StreamId) {
        Queue::find(stream.0)?.end()?.query()
    }

    fn cuStreamSynchronize(stream: StreamId) {
        Queue::find(stream.0)?.end()?.wait()
    }

    fn cuStreamWaitEvent(stream: StreamId, event: EventId, flags: u32) {
        let queue = Queue::find(stream.0)?;
        ensure(flags == 0, INVALID_VALUE)?;
        mark_of(&event)?.map_or(Ok(()), |mark| queue.follow(mark))
    }

    fn cuLaunchHostFunc(stream: StreamId, function: Option<HostFunction>, argument: *mut c_void) {
        let (function, argument) = (function.ok_or(INVALID_VALUE)?, argument as usize);
        let call = move || {
            // SAFETY: the caller gave the function this argument.
            unsafe { function(argument as *mut c_void) };
            Ok(())
        };
        Queue::for_work(stream.0)?.submit(call).map(drop)
    }

    fn cuEventCreate(event: Out<CUevent>, flags: u32) {
        let (device, handle) = (context()?, Handle::fresh());
        ensure(flags < 8, INVALID_VALUE)?;
        event.put(handle.0 as CUevent)?;
        let timed = flags & CUevent_flags::CU_EVENT_DISABLE_TIMING.0 == 0;
        machine().events.insert(handle, Event { device, timed, recorded: None });
        Ok(())
    }

    fn cuEventDestroy_v2(event: EventId) {
        find(&event)?;
        machine().events.remove(&event.0);
        Ok(())
    }

    fn cuEventRecord(event: EventId, stream: StreamId) {
        let (found, queue) = (find(&event)?, Queue::find(stream.0)?);
        ensure(found.device == queue.device, INVALID_HANDLE)?;
        let time = Arc::new(OnceLock::new());
        let mark = queue.stamp(Arc::clone(&time))?;
        machine().events.insert(event.0, Event { recorded: Some((mark, time)), ..found });
        Ok(())
    }

    fn cuEventQuery(event: EventId) {
        mark_of(&event)?.map_or(Ok(()), Mark::query)
    }

    fn cuEventSynchronize(event: EventId) {
        mark_of(&event)?.map_or(Ok(()), Mark::wait)
    }

    fn cuEventElapsedTime(milliseconds: Out<f32>, start: EventId, end: EventId) {
        let (start, end) = (time_of(&start)?, time_of(&end)?);
        milliseconds.put(((end - start).as_secs_f32() - (start - end).as_secs_f32()) * 1e3)
    }
);

/// A copy of a live event, whose device must be usable.
fn find(event: &EventId) -> Result<Event> {
    let machine = machine();
    let event = machine.events.get(&event.0).ok_or(INVALID_HANDLE)?;
    machine.devices[event.device].check_usable()?;
    Ok(event.clone())
}

/// An event that was never recorded has no mark, and counts as reached.
fn mark_of(event: &EventId) -> Result<Option<Mark>> {
    Ok(find(event)?.recorded.map(|(mark, _)| mark))
}

fn time_of(event: &EventId) -> Result<Instant> {
    let Event { timed: true, recorded: Some((_, time)), .. } = find(event)? else {
        return Err(INVALID_HANDLE);
    };
    time.get().copied().ok_or(NOT_READY)
}
