//! The fake on x86-64.

use object::elf;
use oxload_cuda_sys::CUresult;

pub const MACHINE: elf::Machine = elf::EM_X86_64;
pub const REGISTER_ARGUMENTS: usize = 6;

macro_rules! jump {
    ($symbol:literal) => {
        concat!("jmp ", $symbol, "@PLT")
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
        "push rbp; push rbx; push r12; push r13; push r14; push r15; push rax",
        "mov rbx, rsp",
        "mov [rcx], rsp",
        "mov r11, rdi",
        "2: push qword ptr [rsi + 8 * rdx - 8]",
        "dec rdx",
        "jnz 2b",
        "pop rdi; pop rsi; pop rdx; pop rcx; pop r8; pop r9",
        "call r11",
        "mov rsp, rbx",
        "xor eax, eax",
        "jmp {leave}",
        leave = sym leave,
    )
}

/// Returns from [`enter`], given its frame in `rsp` and its result in `eax`.
#[unsafe(naked)]
unsafe extern "C" fn leave() {
    std::arch::naked_asm!("pop rcx; pop r15; pop r14; pop r13; pop r12; pop rbx; pop rbp", "ret")
}

pub fn leave_on_return(context: &mut libc::mcontext_t, frame: usize, code: CUresult) {
    context.gregs[libc::REG_RSP as usize] = frame as i64;
    context.gregs[libc::REG_RIP as usize] = leave as *const () as i64;
    context.gregs[libc::REG_RAX as usize] = code.0.into();
}
