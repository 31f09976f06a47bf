//! The fake on aarch64.

use object::elf;
use oxload_cuda_sys::CUresult;

pub const MACHINE: elf::Machine = elf::EM_AARCH64;
pub const REGISTER_ARGUMENTS: usize = 8;

macro_rules! jump {
    ($symbol:literal) => {
        concat!("b ", $symbol)
    };
}
pub(crate) use jump;

/// Stores its frame in `frame`, then calls `function` with `count` words.
#[unsafe(naked)]
pub unsafe extern "C" fn enter(
    function: usize,
    words: *const usize,
    count: usize,
    frame: *mut usize,
) -> CUresult {
    std::arch::naked_asm!(
        "stp x29, x30, [sp, -160]!",
        "stp x19, x20, [sp, 16]; stp x21, x22, [sp, 32]; stp x23, x24, [sp, 48]",
        "stp x25, x26, [sp, 64]; stp x27, x28, [sp, 80]",
        "stp d8, d9, [sp, 96]; stp d10, d11, [sp, 112]",
        "stp d12, d13, [sp, 128]; stp d14, d15, [sp, 144]",
        "mov x29, sp",
        "str x29, [x3]",
        "mov x16, x0",
        // Push all the words, last first, then pop those that go in registers.
        "add x9, x1, x2, lsl 3",
        "2: ldp x10, x11, [x9, -16]!",
        "stp x10, x11, [sp, -16]!",
        "cmp x9, x1",
        "b.ne 2b",
        "ldp x0, x1, [sp], 16; ldp x2, x3, [sp], 16; ldp x4, x5, [sp], 16; ldp x6, x7, [sp], 16",
        "blr x16",
        "mov sp, x29",
        "mov w0, 0",
        "b {leave}",
        leave = sym leave,
    )
}

/// Returns from [`enter`], given its frame in `sp` and its result in `w0`.
#[unsafe(naked)]
unsafe extern "C" fn leave() {
    std::arch::naked_asm!(
        "ldp x19, x20, [sp, 16]; ldp x21, x22, [sp, 32]; ldp x23, x24, [sp, 48]",
        "ldp x25, x26, [sp, 64]; ldp x27, x28, [sp, 80]",
        "ldp d8, d9, [sp, 96]; ldp d10, d11, [sp, 112]",
        "ldp d12, d13, [sp, 128]; ldp d14, d15, [sp, 144]",
        "ldp x29, x30, [sp], 160",
        "ret",
    )
}

pub fn leave_on_return(context: &mut libc::mcontext_t, frame: usize, code: CUresult) {
    context.sp = frame as u64;
    context.pc = leave as *const () as u64;
    context.regs[0] = code.0.into();
}
