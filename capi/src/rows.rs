//! 2D (pitched) copies.

use core::ffi::c_void;

use oxload_core::embed::{Direction, Span, Strided};

use crate::check::{given, range};
use crate::memory::oxload_address;
use crate::queue::{on, oxload_queue};
use crate::status::*;

/// Evenly spaced rows. A pitch runs from the start of one to that of the next: it is at least
/// `row_bytes`, and below 2 GiB.
#[repr(C)]
pub struct oxload_rows {
    pub count: usize,
    pub row_bytes: usize,
    pub to_pitch: usize,
    pub from_pitch: usize,
}

unsafe fn copy(
    queue: oxload_queue,
    direction: Direction,
    [to, from]: [usize; 2],
    rows: Option<&oxload_rows>,
) -> oxload_status {
    on(queue, |queue, _| {
        let &oxload_rows { count, row_bytes: bytes, to_pitch, from_pitch } = given(rows)?;
        for (start, pitch) in [(to, to_pitch), (from, from_pitch)] {
            let extent = pitch.checked_mul(count).filter(|_| Strided::fits(bytes, pitch));
            range(start, given(extent)?)?;
        }
        let rows = Strided { first: Span { to, from, bytes }, count, to_pitch, from_pitch };
        // SAFETY: each side's rows lie in one allocation that stays valid until the copy has ended,
        // and they fit their pitches, as checked above.
        Ok(unsafe { queue.copy_rows_raw(direction, rows) }?)
    })
}

/// Queues one copy of many rows to the device. Ordinary memory has been read when this returns.
/// Pinned or managed memory must hold all of the rows, and be left alone until the copy has ended.
#[no_mangle]
pub unsafe extern "C" fn oxload_upload_rows(
    queue: oxload_queue,
    to: oxload_address,
    from: *const c_void,
    rows: Option<&oxload_rows>,
) -> oxload_status {
    // SAFETY: the rows at `from` are readable host memory, and those at `to` are device memory.
    unsafe { copy(queue, Direction::Up, [to as usize, from as usize], rows) }
}

/// Queues one copy of many rows to the host, whose memory must be left alone until the copy has ended.
#[no_mangle]
pub unsafe extern "C" fn oxload_download_rows(
    queue: oxload_queue,
    to: *mut c_void,
    from: oxload_address,
    rows: Option<&oxload_rows>,
) -> oxload_status {
    // SAFETY: the rows at `to` are writable host memory, and those at `from` are device memory.
    unsafe { copy(queue, Direction::Down, [to as usize, from as usize], rows) }
}
