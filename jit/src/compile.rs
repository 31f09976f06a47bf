//! Parse, optimise, emit.

use std::cell::Cell;
use std::ffi::{CStr, CString, c_int};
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
struct OwnedRef(Ref, unsafe extern "C" fn(Ref));

impl Drop for OwnedRef {
    fn drop(&mut self) {
        // SAFETY: the function goes with the object, which has no other owner.
        unsafe { (self.1)(self.0) };
    }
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
        let cpu = c_string(format!("sm_{}", self.architecture(sm)));
        let passes = c_string(format!("default<O{level}>"));
        let (triple, cpu, no_features) = (TRIPLE.as_ptr(), cpu.as_ptr(), c"".as_ptr());
        let (mut parsed, mut target, mut ptx) = (null_mut(), null_mut(), null_mut());
        // A call that fails returns other than 0, and leaves its reason here.
        let reason = Cell::new(null_mut());
        let message = reason.as_ptr();
        // SAFETY: these are the calls of `llvm-c`. The parser takes the buffer, and the context owns
        // the module and is dropped last.
        unsafe {
            let registering = REGISTERING.lock().unwrap_or_else(PoisonError::into_inner);
            (api.LLVMInitializeNVPTXTargetInfo)();
            (api.LLVMInitializeNVPTXTarget)();
            (api.LLVMInitializeNVPTXTargetMC)();
            (api.LLVMInitializeNVPTXAsmPrinter)();
            drop(registering);

            let context = OwnedRef((api.LLVMContextCreate)(), api.LLVMContextDispose);
            let check = |status| match status {
                0 => Ok(()),
                _ => Err(CString::from(CStr::from_ptr(reason.get()))),
            };
            let copy = api.LLVMCreateMemoryBufferWithMemoryRangeCopy;
            let buffer = copy(module.as_ptr(), module.len(), c"image".as_ptr());
            check((api.LLVMParseIRInContext)(context.0, buffer, &raw mut parsed, message))?;
            check((api.LLVMGetTargetFromTriple)(triple, &raw mut target, message))?;
            let machine =
                (api.LLVMCreateTargetMachine)(target, triple, cpu, no_features, level.into(), 0, 0);
            let machine = OwnedRef(machine, api.LLVMDisposeTargetMachine);
            let write_text = |file: &Option<CString>| match file {
                Some(file) => check((api.LLVMPrintModuleToFile)(parsed, file.as_ptr(), message)),
                None => Ok(()),
            };

            write_text(&options.text_before)?;
            if options.optimises {
                let defaults = (api.LLVMCreatePassBuilderOptions)();
                let defaults = OwnedRef(defaults, api.LLVMDisposePassBuilderOptions);
                let error = (api.LLVMRunPasses)(parsed, passes.as_ptr(), machine.0, defaults.0);
                if !error.is_null() {
                    return Err(CStr::from_ptr((api.LLVMGetErrorMessage)(error)).into());
                }
            }
            write_text(&options.text_after)?;

            let emit = api.LLVMTargetMachineEmitToMemoryBuffer;
            check(emit(machine.0, parsed, ASSEMBLY, message, &raw mut ptx))?;
            let ptx = OwnedRef(ptx, api.LLVMDisposeMemoryBuffer);
            let (start, size) = ((api.LLVMGetBufferStart)(ptx.0), (api.LLVMGetBufferSize)(ptx.0));
            Ok(c_string(slice::from_raw_parts(start, size)))
        }
    }
}
