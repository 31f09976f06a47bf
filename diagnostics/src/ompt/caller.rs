//! `codeptr_ra`: where in the program a construct or a routine is.

unsafe extern "C" {
    /// The linker puts these at the start of our library, and after its code.
    static __ehdr_start: u8;
    static etext: u8;
}

/// The address that the running export returns to. Unwinding finds it, so that no export pays for
/// it when there is no tool.
pub(super) fn return_address() -> usize {
    let own_code = &raw const __ehdr_start as usize..&raw const etext as usize;
    let (mut found, mut is_inside) = (0, false);
    backtrace::trace(|frame| {
        found = frame.ip() as usize;
        let was_inside = std::mem::replace(&mut is_inside, own_code.contains(&found));
        is_inside || !was_inside
    });
    found
}
