//! All that is particular to x86-64.

#![allow(unsafe_code, reason = "it uses the processor's own instructions")]

use core::arch::naked_asm;
use core::arch::x86_64::{
    __m128i, _MM_HINT_T0, _mm_loadu_si128, _mm_prefetch, _mm_sfence, _mm_stream_si128,
};
use core::ffi::c_void;
use core::ptr;

/// Copies with non-temporal stores, which do not first fetch the lines that they overwrite.
///
/// # Safety
///
/// `from` must be readable and `to` writable, for `bytes` each.
pub(super) unsafe fn copy_past_cache(to: usize, from: usize, bytes: usize) {
    const WORD: usize = size_of::<__m128i>();
    const LINE: usize = 64;
    /// The prefetch distance. The hardware prefetcher stops at the end of each page.
    const AHEAD: usize = 2 << 10;
    let head = (to.wrapping_neg() % LINE).min(bytes);
    let tail = bytes - (bytes - head) % LINE;
    // SAFETY: all accesses lie in the two ranges, every x86-64 has SSE2, and the stores from `head`
    // on are aligned.
    unsafe {
        ptr::copy(from as *const u8, to as _, head);
        for line in (head..tail).step_by(LINE) {
            _mm_prefetch::<_MM_HINT_T0>((from + (line + AHEAD).min(tail - 1)) as _);
            for offset in (0..LINE / WORD).map(|word| line + word * WORD) {
                _mm_stream_si128((to + offset) as _, _mm_loadu_si128((from + offset) as _));
            }
        }
        _mm_sfence();
        ptr::copy((from + tail) as *const u8, (to + tail) as _, bytes - tail);
    }
}

/// Calls `function` with the word that each of `arguments` points to.
///
/// # Safety
///
/// `function` must take that many pointer-sized integers, and be sound with them.
pub(crate) unsafe fn call_with_words(function: usize, arguments: &[*const c_void]) {
    // SAFETY: the pointer and count are a slice's, and `function` takes that many words.
    unsafe { trampoline(function, arguments.as_ptr(), arguments.len()) }
}

/// Pushes every argument, last first, and pops the first six into the System V registers. The
/// frame is described to unwinders, so that a stack trace crosses it.
#[unsafe(naked)]
unsafe extern "C" fn trampoline(function: usize, arguments: *const *const c_void, count: usize) {
    naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "mov r11, rdi",
        // Six spare words, as there may be fewer than six to pop, and one more if the count is
        // odd, so that the stack is aligned at the call.
        "mov rax, rdx",
        "and eax, 1",
        "lea rax, [8 * rax + 48]",
        "sub rsp, rax",
        "jmp 3f",
        "2:",
        "mov rax, [rsi + 8 * rdx]",
        "push qword ptr [rax]",
        "3:",
        "sub rdx, 1",
        "jae 2b",
        "pop rdi",
        "pop rsi",
        "pop rdx",
        "pop rcx",
        "pop r8",
        "pop r9",
        "call r11",
        "leave",
        ".cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
    )
}
