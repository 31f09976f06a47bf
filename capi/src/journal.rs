//! Draining the journal, and rendering its records as text.

use core::ffi::{c_char, c_int};
use core::fmt::Write;
use core::mem::MaybeUninit;
use core::slice;

use oxload_core::Error;
use oxload_core::embed::Failure;
use oxload_text::Described;

use crate::check::{given, slice_start};
use crate::device::oxload_device;
use crate::instance::produce;
use crate::status::*;
use crate::words::Truncating;

/// Tells a record of ours from memory that never held one.
const SEAL: u64 = u64::from_le_bytes(*b"oxrecord");

/// One failure. It can be copied, and be rendered after all that it names is gone.
#[repr(C)]
pub struct oxload_record {
    pub status: oxload_status,
    /// The driver's CUresult, or 0.
    pub driver_status: c_int,
    /// Whether the call went on another way, and so succeeded.
    pub is_recovered: bool,
    /// For oxload_render_record.
    pub opaque: [MaybeUninit<u64>; 96],
}

/// What `opaque` holds.
#[derive(Clone, Copy)]
#[repr(C)]
struct Sealed(u64, Failure);

impl oxload_record {
    pub fn new(failure: Failure) -> Self {
        let driver_status = match failure.error {
            Error::Driver(_, status) => status.0 as c_int,
            _ => 0,
        };
        let (status, is_recovered) = (failure.error.into(), failure.is_recovered);
        let mut record =
            Self { status, driver_status, is_recovered, opaque: [MaybeUninit::new(0); 96] };
        // SAFETY: it fits, as is asserted below.
        unsafe { record.opaque.as_mut_ptr().cast::<Sealed>().write(Sealed(SEAL, failure)) };
        record
    }
}

const _: () = assert!(size_of::<Sealed>() <= 96 * 8 && align_of::<Sealed>() <= 8);

/// Takes the oldest record, or gives OXLOAD_NOT_FOUND. A journal keeps the oldest 32.
#[no_mangle]
pub extern "C" fn oxload_take_record(
    device: oxload_device,
    record: Option<&mut MaybeUninit<oxload_record>>,
) -> oxload_status {
    produce(device.id, record, |instance| {
        instance.device.take_failure().map(oxload_record::new).ok_or(OXLOAD_NOT_FOUND)
    })
}

/// Says how many failures found the journal full since this was last called.
#[no_mangle]
pub extern "C" fn oxload_take_lost(
    device: oxload_device,
    count: Option<&mut MaybeUninit<u64>>,
) -> oxload_status {
    produce(device.id, count, |instance| Ok(instance.device.take_lost()))
}

/// Writes a record as one line, with the kernel's readable name and the driver's reason.
///
/// As with snprintf, the text ends in a NUL unless `size` is 0, and `length`, unless it is null, gets
/// the length of the whole text. Both hold with OXLOAD_TRUNCATED too.
#[no_mangle]
pub unsafe extern "C" fn oxload_render_record(
    record: Option<&MaybeUninit<oxload_record>>,
    buffer: *mut c_char,
    size: usize,
    length: Option<&mut MaybeUninit<usize>>,
) -> oxload_status {
    call(|| {
        let (record, buffer) = (given(record)?.as_ptr(), slice_start(buffer, size)?);
        // SAFETY: the record is readable, and only `oxload_record::new` writes the seal.
        let failure = unsafe {
            let sealed = core::ptr::addr_of!((*record).opaque).cast::<Sealed>();
            given(((*sealed).0 == SEAL).then(|| (*sealed).1))?
        };
        // SAFETY: the header requires `buffer` to have `size` writable bytes.
        let mut text = Truncating::new(unsafe { slice::from_raw_parts_mut(buffer.cast(), size) });
        _ = write!(text, "{}", Described(&failure));
        let whole = text.finish();
        if let Some(length) = length {
            length.write(whole);
        }
        (whole < size).then_some(()).ok_or(OXLOAD_TRUNCATED)
    })
}
