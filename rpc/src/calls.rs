//! What each opcode does.

use std::ffi::{CStr, c_int, c_void};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::{array, mem};

use crate::port::{PerLane, Port, bytes_of};
use crate::server::DeviceHeap;
use crate::stream::{STDERR, STDOUT, stream};
use crate::{Stop, printf};

const fn libc(number: u32) -> u32 {
    (b'c' as u32) << 24 | number
}

const NO_OP: u32 = libc(0);
const EXIT: u32 = libc(1);
const WRITE_STDOUT: u32 = libc(2);
const WRITE_STDERR: u32 = libc(3);
const WRITE: u32 = libc(4);
const PUTS: u32 = libc(5);
const READ: u32 = libc(6);
const FGETS: u32 = libc(7);
const OPEN: u32 = libc(8);
const CLOSE: u32 = libc(9);
const MALLOC: u32 = libc(10);
const FREE: u32 = libc(11);
const HOST_CALL: u32 = libc(12);
const ABORT: u32 = libc(13);
const FEOF: u32 = libc(14);
const FERROR: u32 = libc(15);
const CLEARERR: u32 = libc(16);
const FSEEK: u32 = libc(17);
const FTELL: u32 = libc(18);
const FFLUSH: u32 = libc(19);
const UNGETC: u32 = libc(20);
const PRINTF_STDOUT: u32 = libc(21);
const PRINTF_STDERR: u32 = libc(22);
const PRINTF: u32 = libc(23);
const REMOVE: u32 = libc(27);
const RENAME: u32 = libc(28);
const SYSTEM: u32 = libc(29);
/// `__llvm_omp_host_call`, of OpenMP's device runtime.
const OPENMP_HOST_CALL: u32 = (b'o' as u32) << 24;

/// Whether a kernel has begun to end the process.
pub static IS_ENDING: AtomicBool = AtomicBool::new(false);

/// The text up to the first NUL, which is empty if there is none.
pub fn c_string(bytes: &[u8]) -> &CStr {
    CStr::from_bytes_until_nul(bytes).unwrap_or_default()
}

/// Serves one call. An error asks for the end of the process.
///
/// # Safety
///
/// The kernel must meet the preconditions of the C function that it called: its streams are open,
/// and the function of a host call takes those bytes.
pub async unsafe fn serve(mut port: Port, heap: &DeviceHeap) -> Result<(), Stop> {
    let (port, c_ptr) = (&mut port, |bytes: &[u8]| c_string(bytes).as_ptr());
    // SAFETY: every pointer is a C string, a buffer of the size beside it, or the kernel's own.
    unsafe {
        match port.opcode() {
            NO_OP => port.receive(|_, _| {}).await,
            EXIT | ABORT => {
                IS_ENDING.store(true, SeqCst);
                port.answer(|_, _| 0).await;
                let statuses = port.receive_word().await;
                let status = port.lanes().next().map_or(0, |lane| statuses[lane] as c_int);
                return Err(if port.opcode() == EXIT { Stop::Exit(status) } else { Stop::Abort });
            }
            WRITE | WRITE_STDOUT | WRITE_STDERR | PUTS => {
                let (streams, is_line) = (streams_of(port).await, port.opcode() == PUTS);
                let mut texts = port.receive_bytes().await;
                port.lanes().for_each(|lane| texts[lane].extend(is_line.then_some(b'\n')));
                let write = |text: &[u8], to| libc::fwrite(text.as_ptr().cast(), 1, text.len(), to);
                port.send_word(|lane| write(&texts[lane], stream(streams[lane])) as u64).await;
            }
            PRINTF | PRINTF_STDOUT | PRINTF_STDERR => {
                let streams = streams_of(port).await;
                printf::serve(port, streams).await;
            }
            READ => {
                let fread =
                    |to: &mut [u8], file| libc::fread(to.as_mut_ptr().cast(), 1, to.len(), file);
                let data = read(port, fread).await;
                port.send_word(|lane| data[lane].len() as u64).await;
            }
            FGETS => {
                read(port, |line, file| {
                    let got = libc::fgets(line.as_mut_ptr().cast(), line.len() as c_int, file);
                    if got.is_null() { 0 } else { c_string(line).count_bytes() + 1 }
                })
                .await;
            }
            OPEN => {
                let paths = port.receive_bytes().await;
                let open = |path: &[u8], mode: &[u8]| libc::fopen(c_ptr(path), c_ptr(mode));
                port.answer(|lane, mode| open(&paths[lane], &bytes_of(mode)) as u64).await;
            }
            CLOSE => port.answer(|_, it| libc::fclose(stream(it[0])) as u64).await,
            FEOF => port.answer(|_, it| libc::feof(stream(it[0])) as u64).await,
            FERROR => port.answer(|_, it| libc::ferror(stream(it[0])) as u64).await,
            FTELL => port.answer(|_, it| libc::ftell(stream(it[0])) as u64).await,
            FFLUSH => port.answer(|_, it| libc::fflush(stream(it[0])) as u64).await,
            FSEEK => {
                port.answer(|_, it| libc::fseek(stream(it[0]), it[1] as _, it[2] as _) as u64)
                    .await;
            }
            UNGETC => port.answer(|_, it| libc::ungetc(it[0] as _, stream(it[1])) as u64).await,
            CLEARERR => {
                port.receive(|_, it| libc::clearerr(stream(it[0]))).await;
                port.send(|_, _| {}).await;
            }
            REMOVE | SYSTEM => {
                let call = if port.opcode() == REMOVE { libc::remove } else { libc::system };
                let texts = port.receive_bytes().await;
                port.send_word(|lane| call(c_ptr(&texts[lane])) as u64).await;
            }
            RENAME => {
                let (old, new) = (port.receive_bytes().await, port.receive_bytes().await);
                port.send_word(|lane| libc::rename(c_ptr(&old[lane]), c_ptr(&new[lane])) as u64)
                    .await;
            }
            MALLOC => port.answer(|_, it| heap.allocate(it[0] as usize).unwrap_or(0) as u64).await,
            FREE => port.receive(|_, it| heap.free(it[0] as usize)).await,
            HOST_CALL | OPENMP_HOST_CALL => {
                type Function = unsafe extern "C" fn(*mut c_void) -> u64;
                let mut arguments = port.receive_bytes().await;
                port.answer(|lane, it| {
                    mem::transmute::<u64, Function>(it[0])(arguments[lane].as_mut_ptr().cast())
                })
                .await;
            }
            unknown => return Err(Stop::UnknownOpcode(unknown)),
        }
    }
    Ok(())
}

/// The stream that each lane writes to, which is sent first unless the opcode names it.
async fn streams_of(port: &mut Port) -> PerLane<u64> {
    match port.opcode() {
        WRITE | PRINTF => port.receive_word().await,
        WRITE_STDERR | PRINTF_STDERR => array::from_fn(|_| STDERR),
        _ => array::from_fn(|_| STDOUT),
    }
}

/// Receives a size and a stream from each lane, and sends back as many bytes as `fill` says it read.
async fn read(
    port: &mut Port,
    fill: impl Fn(&mut [u8], *mut libc::FILE) -> usize,
) -> PerLane<Vec<u8>> {
    let mut data = PerLane::<Vec<u8>>::default();
    port.receive(|lane, request| {
        let buffer = &mut data[lane];
        buffer.resize(request[0] as usize, 0);
        let filled = fill(buffer, stream(request[1]));
        buffer.truncate(filled);
    })
    .await;
    port.send_bytes(&data).await;
    data
}
