//! Calls a C function whose number of parameters is known only at run time.

use core::arch::naked_asm;
use core::ffi::c_void;

/// Calls `function` with the word that each of `arguments` points to.
///
/// # Safety
///
/// `function` must take that many pointer-sized integers, and be sound with them.
pub(super) unsafe fn with_words(function: usize, arguments: &[*const c_void]) {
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
