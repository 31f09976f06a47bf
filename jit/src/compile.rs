//! Parse, optimise, emit.

use std::ffi::{CStr, CString, c_char, c_int};
use std::ptr::null_mut;
use std::slice;
use std::sync::{Mutex, PoisonError};

use crate::Llvm;
use crate::api::Ref;

const TRIPLE: &CStr = c"nvptx64-nvidia-cuda";
const ASSEMBLY: c_int = 0;

/// What LLVM's `LIBOMPTARGET_JIT_*` variables choose.
#[derive(Clone, Debug)]
pub struct Options {
    /// From 0 to 3.
    pub level: u8,
    /// Whether the optimiser runs before code generation.
    pub optimises: bool,
    /// A file for the module's text before that.
    pub text_before: Option<CString>,
    /// A file for it afterwards.
    pub text_after: Option<CString>,
}

/// An object of LLVM's, with the function that frees it.
struct Owned(Ref, unsafe extern "C" fn(Ref));

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: the function goes with the object, which has no other owner.
        unsafe { (self.1)(self.0) };
    }
}

/// Calls a function that returns 0 on success, and otherwise leaves a message.
///
/// # Safety
///
/// `call` must do as said.
unsafe fn check(call: impl FnOnce(*mut *mut c_char) -> c_int) -> Result<(), CString> {
    let mut message = null_mut();
    if call(&raw mut message) == 0 {
        return Ok(());
    }
    // SAFETY: after a failure the message is a C string.
    Err(unsafe { CStr::from_ptr(message) }.into())
}

fn c_string(text: impl Into<Vec<u8>>) -> CString {
    CString::new(text).unwrap_or_default()
}

impl Llvm {
    /// PTX for a GPU of this `sm`, from a module as bitcode or as text; or LLVM's reason for none.
    pub fn compile(&self, module: &[u8], sm: u16, options: &Options) -> Result<CString, CString> {
        // Registering a target is not thread-safe.
        static REGISTERING: Mutex<()> = Mutex::new(());
        let (api, level) = (&self.api, options.level);
        let (processor, passes) = (
            c_string(format!("sm_{}", self.architecture(sm))),
            c_string(format!("default<O{level}>")),
        );
        let (mut parsed, mut target, mut ptx) = (null_mut(), null_mut(), null_mut());
        // SAFETY: these are the calls of `llvm-c`. The parser takes the buffer, and the context owns
        // the module and is dropped last.
        unsafe {
            let registering = REGISTERING.lock().unwrap_or_else(PoisonError::into_inner);
            (api.LLVMInitializeNVPTXTargetInfo)();
            (api.LLVMInitializeNVPTXTarget)();
            (api.LLVMInitializeNVPTXTargetMC)();
            (api.LLVMInitializeNVPTXAsmPrinter)();
            drop(registering);

            let context = Owned((api.LLVMContextCreate)(), api.LLVMContextDispose);
            let buffer = (api.LLVMCreateMemoryBufferWithMemoryRangeCopy)(
                module.as_ptr(),
                module.len(),
                c"image".as_ptr(),
            );
            check(|message| {
                (api.LLVMParseIRInContext)(context.0, buffer, &raw mut parsed, message)
            })?;
            check(|message| {
                (api.LLVMGetTargetFromTriple)(TRIPLE.as_ptr(), &raw mut target, message)
            })?;
            let machine = (api.LLVMCreateTargetMachine)(
                target,
                TRIPLE.as_ptr(),
                processor.as_ptr(),
                c"".as_ptr(),
                level.into(),
                0,
                0,
            );
            let machine = Owned(machine, api.LLVMDisposeTargetMachine);
            let write_text = |file: &Option<CString>| {
                file.iter().try_for_each(|file| {
                    check(|message| (api.LLVMPrintModuleToFile)(parsed, file.as_ptr(), message))
                })
            };

            write_text(&options.text_before)?;
            if options.optimises {
                let defaults =
                    Owned((api.LLVMCreatePassBuilderOptions)(), api.LLVMDisposePassBuilderOptions);
                let error = (api.LLVMRunPasses)(parsed, passes.as_ptr(), machine.0, defaults.0);
                if !error.is_null() {
                    return Err(CStr::from_ptr((api.LLVMGetErrorMessage)(error)).into());
                }
            }
            write_text(&options.text_after)?;

            check(|message| {
                (api.LLVMTargetMachineEmitToMemoryBuffer)(
                    machine.0,
                    parsed,
                    ASSEMBLY,
                    message,
                    &raw mut ptx,
                )
            })?;
            let ptx = Owned(ptx, api.LLVMDisposeMemoryBuffer);
            Ok(c_string(slice::from_raw_parts(
                (api.LLVMGetBufferStart)(ptx.0),
                (api.LLVMGetBufferSize)(ptx.0),
            )))
        }
    }
}
