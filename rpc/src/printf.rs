//! `printf`, parsed and formatted by the host's libc.
//!
//! The client knows neither the size of its arguments nor which are strings. So it sends the format,
//! is told the size, sends the arguments, and is then asked for each string in turn.

use std::array;
use std::ffi::{CStr, c_char, c_int};

use libc::FILE;
use oxload_core::base::processor::VaList;

use crate::calls::c_string;
use crate::port::{PerLane, Port};
use crate::stream::stream;

unsafe extern "C" {
    fn parse_printf_format(format: *const c_char, capacity: usize, kinds: *mut c_int) -> usize;
    fn vfprintf(stream: *mut FILE, format: *const c_char, arguments: *mut VaList) -> c_int;
}

/// What a conversion takes.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Int,
    /// A `long`, a `double` or a pointer that is only shown.
    Word,
    /// A `double` on the GPU, which the host must widen.
    LongDouble,
    String,
    /// The client would measure it as a narrow string, so it is shown as null.
    WideString,
    /// The target of `%n`, which is in device memory and is not written.
    Count,
}

impl Kind {
    /// Decodes one of `<printf.h>`'s `PA_` values.
    fn decode(value: c_int) -> Self {
        const LONG_LONG: c_int = 1 << 8;
        const LONG: c_int = 1 << 9;
        const POINTER_TO: c_int = 1 << 11;
        match value & 0xff {
            _ if value & POINTER_TO != 0 => Self::Count,
            0..=2 if value & (LONG | LONG_LONG) == 0 => Self::Int,
            3 => Self::String,
            4 => Self::WideString,
            6 | 7 if value & LONG_LONG != 0 => Self::LongDouble,
            _ => Self::Word,
        }
    }

    /// Its size on the GPU, which is its alignment too.
    fn bytes(self) -> usize {
        if self == Self::Int { 4 } else { 8 }
    }
}

/// One lane's call.
#[derive(Default)]
struct Printf {
    format: Vec<u8>,
    /// Each argument's kind, and its offset among the client's.
    layout: Vec<(Kind, usize)>,
    arguments: Vec<u8>,
    /// The strings that have been fetched, in order.
    strings: Vec<Vec<u8>>,
}

impl Printf {
    fn new(format: Vec<u8>) -> Self {
        // No conversion is shorter than the arguments that it takes.
        let mut kinds = vec![0; format.len()];
        // SAFETY: the format is a C string, and the list has that capacity.
        let count = unsafe {
            parse_printf_format(c_string(&format).as_ptr(), kinds.len(), kinds.as_mut_ptr())
        };
        kinds.resize(count, 0);
        let layout = kinds.into_iter().map(Kind::decode).scan(0_usize, |end, kind| {
            let offset = end.next_multiple_of(kind.bytes());
            *end = offset + kind.bytes();
            Some((kind, offset))
        });
        Self { layout: layout.collect(), format, ..Self::default() }
    }

    fn argument_bytes(&self) -> usize {
        self.layout.last().map_or(0, |&(kind, offset)| offset + kind.bytes())
    }

    fn values(&self) -> impl Iterator<Item = (Kind, u64)> {
        self.layout.iter().map(|&(kind, offset)| {
            let bytes = self.arguments.get(offset..offset + kind.bytes()).unwrap_or_default();
            (kind, bytes.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte)))
        })
    }

    /// The device's address of the first string that has not been fetched.
    fn missing_string(&self) -> Option<u64> {
        let mut strings =
            self.values().filter(|&(kind, address)| kind == Kind::String && address != 0);
        strings.nth(self.strings.len()).map(|(_, address)| address)
    }

    /// # Safety
    ///
    /// `file` must be open.
    unsafe fn print(&self, file: *mut FILE) -> c_int {
        let (mut strings, mut ignored_count) = (self.strings.iter(), 0_u64);
        // Pairs of words, as a `long double` is aligned to 16 bytes.
        let mut stack = vec![0_u128; self.layout.len() + 1];
        let mut next = stack.as_mut_ptr().cast::<u64>();
        // SAFETY: no argument takes more than one pair and the padding that the one before it left.
        unsafe {
            for (kind, value) in self.values() {
                if kind == Kind::LongDouble {
                    next = next.add(usize::from(!next.cast::<u128>().is_aligned()));
                    widen(f64::from_bits(value), next.cast());
                    next = next.add(2);
                    continue;
                }
                next.write(match kind {
                    Kind::String if value != 0 => {
                        strings.next().map_or(0, |text| c_string(text).as_ptr() as u64)
                    }
                    Kind::WideString => 0,
                    Kind::Count => &raw mut ignored_count as u64,
                    _ => value,
                });
                next = next.add(1);
            }
            let mut list = VaList::on_stack(stack.as_ptr().cast());
            vfprintf(file, c_string(&self.format).as_ptr(), &raw mut list)
        }
    }
}

/// Stores `value` as a `long double`, a type that Rust lacks. Hexadecimal text loses nothing.
///
/// # Safety
///
/// `wide` must be aligned and writable.
unsafe fn widen(value: f64, wide: *mut u128) {
    const EXACT: &CStr = c"%a";
    let mut text = [0; 32];
    // SAFETY: the buffer has that size, and each format matches its argument.
    unsafe {
        libc::snprintf(text.as_mut_ptr(), text.len(), EXACT.as_ptr(), value);
        libc::sscanf(text.as_ptr(), c"%La".as_ptr(), wide);
    }
}

/// Serves one call of `printf` or `fprintf` for each lane, on these `streams`.
///
/// # Safety
///
/// The streams of the port's lanes must be open.
pub async unsafe fn serve(port: &mut Port, streams: PerLane<u64>) {
    let mut calls = port.receive_bytes().await.map(Printf::new);
    port.send_word(|lane| calls[lane].argument_bytes() as u64).await;
    for (call, arguments) in calls.iter_mut().zip(port.receive_bytes().await) {
        call.arguments = arguments;
    }
    loop {
        let missing: PerLane<_> = array::from_fn(|lane| calls[lane].missing_string());
        if missing.iter().all(Option::is_none) {
            break;
        }
        port.send(|lane, packet| packet[1] = missing[lane].unwrap_or(0)).await;
        for ((call, string), asked) in calls.iter_mut().zip(port.receive_bytes().await).zip(missing)
        {
            call.strings.extend(asked.map(|_| string));
        }
    }
    port.send(|lane, packet| {
        // SAFETY: the stream is open.
        (packet[0], packet[1]) = (unsafe { calls[lane].print(stream(streams[lane])) } as u64, 0);
    })
    .await;
}
