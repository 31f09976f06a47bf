//! All that differs between x86-64 and aarch64, but for their ELF numbers and their names.

#![allow(unsafe_code, reason = "it uses the processor's own instructions")]

use core::ffi::c_void;

pub(super) use native::copy_past_cache;
pub use native::{TRAP_SIGNAL, VaList, interrupted_instruction, trap};

/// Calls `function` with the word that each of `arguments` points to.
///
/// # Safety
///
/// `function` must take that many pointer-sized integers, and be sound with them.
pub(crate) unsafe fn call_with_words(function: usize, arguments: &[*const c_void]) {
    // SAFETY: the pointer and count are a slice's, and `function` takes that many words.
    unsafe { native::trampoline(function, arguments.as_ptr(), arguments.len()) }
}

#[cfg(target_arch = "x86_64")]
mod native {
    use core::arch::x86_64::{
        __m128i, _MM_HINT_T0, _mm_loadu_si128, _mm_prefetch, _mm_sfence, _mm_stream_si128,
    };
    use core::arch::{asm, naked_asm};
    use core::ffi::{c_int, c_void};
    use core::ptr;

    /// What `__builtin_trap` raises.
    pub const TRAP_SIGNAL: c_int = libc::SIGILL;

    /// Ends the process with an undefined instruction.
    #[inline]
    pub fn trap() -> ! {
        // SAFETY: the instruction touches nothing, and does not return.
        unsafe { asm!("ud2", options(noreturn, nomem, nostack)) }
    }

    /// The address of the instruction that a signal interrupted.
    pub fn interrupted_instruction(context: &libc::ucontext_t) -> usize {
        context.uc_mcontext.gregs[libc::REG_RIP as usize] as usize
    }

    /// C's `va_list`, which a function takes by address.
    #[repr(C)]
    pub struct VaList {
        /// `gp_offset` and `fp_offset`.
        registers_used: [u32; 2],
        stack: *const c_void,
        registers: *const c_void,
    }

    impl VaList {
        /// One that has used up its registers, and so takes every argument from `stack`.
        pub fn on_stack(stack: *const c_void) -> Self {
            Self { registers_used: [48, 176], stack, registers: ptr::null() }
        }
    }

    /// Copies with non-temporal stores, which do not first fetch the lines that they overwrite.
    ///
    /// # Safety
    ///
    /// `from` must be readable and `to` writable, for `bytes` each.
    pub(in crate::base) unsafe fn copy_past_cache(to: usize, from: usize, bytes: usize) {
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

    /// Pushes every argument, last first, and pops the first six into the System V registers. The
    /// frame is described to unwinders, so that a stack trace crosses it.
    #[unsafe(naked)]
    pub(super) unsafe extern "C" fn trampoline(
        function: usize,
        arguments: *const *const c_void,
        count: usize,
    ) {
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
}

#[cfg(target_arch = "aarch64")]
mod native {
    use core::arch::{asm, naked_asm};
    use core::ffi::{c_int, c_void};
    use core::ptr;

    /// What `__builtin_trap` raises.
    pub const TRAP_SIGNAL: c_int = libc::SIGTRAP;

    /// Ends the process with an undefined instruction.
    #[inline]
    pub fn trap() -> ! {
        // SAFETY: the instruction touches nothing, and does not return.
        unsafe { asm!("udf 0", options(noreturn, nomem, nostack)) }
    }

    /// The address of the instruction that a signal interrupted.
    pub fn interrupted_instruction(context: &libc::ucontext_t) -> usize {
        context.uc_mcontext.pc as usize
    }

    /// C's `va_list`, which a function takes by address.
    #[repr(C)]
    pub struct VaList {
        stack: *const c_void,
        /// `gr_top` and `vr_top`.
        registers: [*const c_void; 2],
        /// `gr_offs` and `vr_offs`, which are negative while any register is left.
        offsets: [i32; 2],
    }

    impl VaList {
        /// One that has used up its registers, and so takes every argument from `stack`.
        pub fn on_stack(stack: *const c_void) -> Self {
            Self { stack, registers: [ptr::null(); 2], offsets: [0; 2] }
        }
    }

    /// A plain copy: Arm's server cores stop fetching lines once they see whole ones being written.
    ///
    /// # Safety
    ///
    /// `from` must be readable and `to` writable, for `bytes` each.
    pub(in crate::base) unsafe fn copy_past_cache(to: usize, from: usize, bytes: usize) {
        // SAFETY: both ranges are valid for that many bytes.
        unsafe { ptr::copy(from as *const u8, to as _, bytes) }
    }

    /// Stores every argument on the stack, and pops the first eight into their registers. The frame
    /// is described to unwinders, so that a stack trace crosses it.
    #[unsafe(naked)]
    pub(super) unsafe extern "C" fn trampoline(
        function: usize,
        arguments: *const *const c_void,
        count: usize,
    ) {
        naked_asm!(
            ".cfi_startproc",
            "stp x29, x30, [sp, -16]!",
            ".cfi_def_cfa_offset 16",
            ".cfi_offset x30, -8",
            ".cfi_offset x29, -16",
            "mov x29, sp",
            ".cfi_def_cfa_register x29",
            "mov x16, x0",
            // Eight spare words, as there may be fewer than eight to pop, and one more if the count
            // is odd, so that the stack stays aligned.
            "add x9, x2, 9",
            "and x9, x9, -2",
            "sub sp, sp, x9, lsl 3",
            "b 3f",
            "2:",
            "ldr x9, [x1, x2, lsl 3]",
            "ldr x9, [x9]",
            "str x9, [sp, x2, lsl 3]",
            "3:",
            "subs x2, x2, 1",
            "b.hs 2b",
            "ldp x0, x1, [sp], 16",
            "ldp x2, x3, [sp], 16",
            "ldp x4, x5, [sp], 16",
            "ldp x6, x7, [sp], 16",
            "blr x16",
            "mov sp, x29",
            "ldp x29, x30, [sp], 16",
            ".cfi_def_cfa sp, 0",
            "ret",
            ".cfi_endproc",
        )
    }
}
