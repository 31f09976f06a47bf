//! Copies and fills, with the driver's rules on when host memory is read and written.

use std::ptr;
use std::sync::atomic::{AtomicU32, Ordering::Release};

use crate::error::{ILLEGAL_ADDRESS, INVALID_VALUE, Result, ensure, explain};
use crate::machine::{Handle, machine};
use crate::queue::Queue;
use crate::settings::SETTINGS;

/// One end of a copy.
#[derive(Clone, Copy)]
pub struct Side {
    pub address: usize,
    /// The distance between rows.
    pub pitch: usize,
    /// Whether the call allows memory that the driver does not know.
    pub may_be_pageable: bool,
}

impl Side {
    /// Memory that a device can address.
    pub fn device(address: u64) -> Self {
        Self { address: address as usize, pitch: 0, may_be_pageable: false }
    }

    /// Memory of any kind.
    pub fn any(address: u64) -> Self {
        Self { may_be_pageable: true, ..Self::device(address) }
    }
}

/// A copy of `rows` rows of `width` bytes.
#[derive(Clone, Copy)]
pub struct Transfer {
    pub to: Side,
    pub from: Side,
    pub width: usize,
    pub rows: usize,
}

impl Transfer {
    pub fn linear(to: Side, from: Side, bytes: usize) -> Self {
        Self { to, from, width: bytes, rows: 1 }
    }

    /// Queues the copy. A pageable source is read now, and a pageable target is written before
    /// this returns, unless the GPU shares the host's page tables. Other memory is touched only when
    /// the copy runs.
    ///
    /// # Safety
    ///
    /// A side that is pageable must be valid for the copy.
    pub unsafe fn submit(self, stream: Handle) -> Result {
        let queue = Queue::for_work(stream)?;
        if self.width == 0 || self.rows == 0 {
            return Ok(());
        }
        let to_pageable = self.is_pageable(self.to)?;
        let from_pageable = self.is_pageable(self.from)?;
        let mut copy = self;
        copy.to.may_be_pageable = to_pageable;
        copy.from.may_be_pageable = from_pageable;

        let is_in_place = SETTINGS.host_page_tables && to_pageable != from_pageable;
        let mut staging = Vec::<u8>::new();
        if from_pageable && !to_pageable && !is_in_place {
            staging.reserve_exact(self.width * self.rows);
            copy.from = Side { pitch: self.width, ..Side::any(staging.as_mut_ptr() as u64) };
            // SAFETY: the pageable source is readable during this call, and the buffer has room.
            unsafe { Self { to: copy.from, ..self }.copy_rows() };
        }
        let end = queue.submit(move || {
            let _alive_until_now = staging;
            let sides = copy.is_pageable(copy.to).and(copy.is_pageable(copy.from));
            sides
                .map_err(|_| explain(ILLEGAL_ADDRESS, "a copy's memory was freed before it ran"))?;
            // SAFETY: known memory was just checked. Pageable memory is the staging buffer, or
            // the caller's, who is still waiting or must keep it until a wait.
            unsafe { copy.copy_rows() };
            Ok(())
        })?;
        if to_pageable && !is_in_place { end.wait() } else { Ok(()) }
    }

    /// Checks that `side` is pageable where that is allowed, or lies inside one region.
    fn is_pageable(&self, side: Side) -> Result<bool> {
        let span = side.pitch.checked_mul(self.rows - 1).and_then(|n| n.checked_add(self.width));
        let region = machine().memory.locate(side.address, span.ok_or(INVALID_VALUE)?)?;
        ensure(region.is_some() || (side.may_be_pageable && side.address != 0), INVALID_VALUE)?;
        Ok(region.is_none())
    }

    unsafe fn copy_rows(&self) {
        for row in 0..self.rows {
            let [to, from] = [self.to, self.from].map(|side| side.address + row * side.pitch);
            // SAFETY: each side is valid for `rows` rows of `width` bytes, `pitch` apart.
            unsafe { ptr::copy(from as *const u8, to as *mut u8, self.width) };
        }
    }
}

/// Queues the writing of `count` copies of `value` at `address`.
pub fn fill<T: Copy + Send + 'static>(
    address: u64,
    value: T,
    count: usize,
    stream: Handle,
) -> Result {
    let queue = Queue::for_work(stream)?;
    if count == 0 {
        return Ok(());
    }
    let start = address as usize;
    let bytes = count.checked_mul(size_of::<T>()).ok_or(INVALID_VALUE)?;
    let check = move || machine().memory.locate(start, bytes)?.ok_or(INVALID_VALUE);
    check()?;
    ensure((start as *const T).is_aligned(), INVALID_VALUE)?;
    queue.submit(move || {
        check().map_err(|_| explain(ILLEGAL_ADDRESS, "a fill's memory was freed before it ran"))?;
        if count == 1 && size_of::<T>() == 4 {
            // The host may be polling this word.
            // SAFETY: the word is aligned and live, and `value` has four bytes.
            unsafe {
                AtomicU32::from_ptr(start as _).store(std::mem::transmute_copy(&value), Release);
            };
            return Ok(());
        }
        // SAFETY: the range is aligned, and lies inside a live region.
        unsafe { std::slice::from_raw_parts_mut(start as *mut T, count) }.fill(value);
        Ok(())
    })?;
    Ok(())
}
