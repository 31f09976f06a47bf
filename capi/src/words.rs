//! The text of each status, and a truncating writer into a caller's buffer.

use core::ffi::{CStr, c_int};
use core::fmt;
use core::mem::MaybeUninit;

use crate::status::*;

const STATUSES: [(oxload_status, &CStr); 15] = [
    (OXLOAD_OK, c"success"),
    (OXLOAD_INVALID_ARGUMENT, c"a pointer is null, or a number is out of range"),
    (OXLOAD_INVALID_HANDLE, c"a handle is null, stale, or of another device"),
    (OXLOAD_NO_HOST_MEMORY, c"the arena is too short, or the hook gave no memory"),
    (OXLOAD_TABLE_FULL, c"one of the capacities is used up"),
    (OXLOAD_NO_DEVICE_MEMORY, c"the device has no room"),
    (OXLOAD_NO_DRIVER, c"the NVIDIA driver is missing or too old"),
    (OXLOAD_NO_DEVICE, c"there is no such GPU"),
    (OXLOAD_BAD_IMAGE, c"the image is damaged, or not for this device"),
    (OXLOAD_NOT_FOUND, c"there is no such kernel, global, allocation, mapping or record"),
    (OXLOAD_OVERLAP, c"a range lies partly inside a mapping"),
    (OXLOAD_DRIVER_FAILED, c"the driver refused a call"),
    (OXLOAD_FAULT, c"a kernel faulted"),
    (OXLOAD_NOT_READY, c"the work has not ended yet"),
    (OXLOAD_TRUNCATED, c"the text was cut short"),
];

pub fn of_status(number: c_int) -> &'static CStr {
    let found = STATUSES.iter().find(|(status, _)| *status as c_int == number);
    found.map_or(c"an unknown status", |(_, text)| text)
}

/// Writes as many whole characters as leave room for a NUL, and counts them all.
pub struct Truncating<'a> {
    room: &'a mut [MaybeUninit<u8>],
    written: usize,
    length: usize,
}

impl<'a> Truncating<'a> {
    pub fn new(room: &'a mut [MaybeUninit<u8>]) -> Self {
        Self { room, written: 0, length: 0 }
    }

    /// Ends the text, and returns the length that all of it has.
    pub fn finish(self) -> usize {
        if let Some(end) = self.room.get_mut(self.written) {
            end.write(0);
        }
        self.length
    }
}

impl fmt::Write for Truncating<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for character in text.chars() {
            self.length += character.len_utf8();
            if self.length < self.room.len() {
                let slots = self.room.iter_mut().skip(self.written);
                for (slot, byte) in slots.zip(character.encode_utf8(&mut [0; 4]).bytes()) {
                    slot.write(byte);
                }
                self.written = self.length;
            }
        }
        Ok(())
    }
}
