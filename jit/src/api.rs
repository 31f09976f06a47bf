//! The functions of LLVM's C API that a compile needs.

use std::ffi::{c_char, c_int, c_void};
use std::mem;
use std::path::Path;

use libloading::Library;

/// Any of LLVM's opaque references.
pub type Ref = *mut c_void;
type Chars = *const c_char;
type Message = *mut *mut c_char;

macro_rules! api {
    ($(fn $name:ident($($parameter:ty),*) $(-> $result:ty)?;)*) => {
        #[allow(non_snake_case)]
        pub struct Api {
            $(pub $name: unsafe extern "C" fn($($parameter),*) $(-> $result)?,)*
        }

        impl Api {
            /// `None` if the file cannot be loaded, or was built without the NVPTX target.
            pub fn open(path: &Path) -> Option<Self> {
                // SAFETY: libLLVM's constructors only register options, each type is that of
                // `llvm-c`'s declaration, and the library stays open.
                unsafe {
                    let library = Library::new(path).ok()?;
                    let api = Self { $($name: *library.get(stringify!($name).as_bytes()).ok()?,)* };
                    mem::forget(library);
                    Some(api)
                }
            }
        }
    };
}

api! {
    fn LLVMInitializeNVPTXTargetInfo();
    fn LLVMInitializeNVPTXTarget();
    fn LLVMInitializeNVPTXTargetMC();
    fn LLVMInitializeNVPTXAsmPrinter();
    fn LLVMContextCreate() -> Ref;
    fn LLVMContextDispose(Ref);
    fn LLVMCreateMemoryBufferWithMemoryRangeCopy(*const u8, usize, Chars) -> Ref;
    fn LLVMGetBufferStart(Ref) -> *const u8;
    fn LLVMGetBufferSize(Ref) -> usize;
    fn LLVMDisposeMemoryBuffer(Ref);
    fn LLVMParseIRInContext(Ref, Ref, *mut Ref, Message) -> c_int;
    fn LLVMPrintModuleToFile(Ref, Chars, Message) -> c_int;
    fn LLVMGetTargetFromTriple(Chars, *mut Ref, Message) -> c_int;
    fn LLVMCreateTargetMachine(Ref, Chars, Chars, Chars, c_int, c_int, c_int) -> Ref;
    fn LLVMDisposeTargetMachine(Ref);
    fn LLVMCreatePassBuilderOptions() -> Ref;
    fn LLVMDisposePassBuilderOptions(Ref);
    fn LLVMRunPasses(Ref, Chars, Ref, Ref) -> Ref;
    fn LLVMGetErrorMessage(Ref) -> Chars;
    fn LLVMTargetMachineEmitToMemoryBuffer(Ref, Ref, c_int, Message, *mut Ref) -> c_int;
}
