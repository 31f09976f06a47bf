//! Shows each construct as an NVTX range to Nsight Systems and Nsight Compute.
//!
//! NVTX has no library to link. A tool names its own in `NVTX_INJECTION64_PATH`, and that fills in
//! a table of functions, as `nvtx3/nvtxDetail/nvtxTypes.h` describes.

use std::collections::HashMap;
use std::ffi::{CStr, CString, c_char, c_void};
use std::os::unix::ffi::OsStringExt;
use std::sync::LazyLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::{array, env, mem, ptr};

use oxload_core::base::sync::Mutex;
use oxload_core::device::activity::{Activity, QueueId};
use oxload_text::Escaped;

use crate::output;
use crate::profile::{Key, Label};

const VARIABLE: &str = "NVTX_INJECTION64_PATH";

/// The length of each `NvtxCallbackModule`'s table, from `CORE` to `SYNC`. Tools want them all.
const MODULE_LENGTHS: [u32; 6] = [16, 9, 15, 7, 16, 7];
const LONGEST_MODULE: usize = 16;

/// Where the tool writes its functions.
static FUNCTIONS: [[AtomicUsize; LONGEST_MODULE]; MODULE_LENGTHS.len()] =
    [const { [const { AtomicUsize::new(0) }; LONGEST_MODULE] }; MODULE_LENGTHS.len()];

static TOOL: LazyLock<Option<Tool>> = LazyLock::new(Tool::load);

struct Tool {
    start: unsafe extern "C" fn(*const c_char) -> u64,
    end: unsafe extern "C" fn(u64),
    push: unsafe extern "C" fn(*const c_char) -> i32,
    pop: unsafe extern "C" fn() -> i32,
    /// The ranges of `nowait` constructs, which overlap and may end on another thread.
    started: Mutex<HashMap<QueueId, u64>>,
}

impl Tool {
    fn load() -> Option<Self> {
        let path = CString::new(env::var_os(VARIABLE)?.into_vec()).ok()?;
        let tool = (!path.is_empty()).then(|| Self::inject(&path))?;
        if tool.is_none() {
            let path = Escaped(path.as_bytes());
            output::warn(format_args!("{VARIABLE}='{path}' is ignored: it is no NVTX tool"));
        }
        tool
    }

    fn inject(path: &CStr) -> Option<Self> {
        type Initialize = unsafe extern "C" fn(extern "C" fn(u32) -> *const c_void) -> i32;
        // SAFETY: the user named this library, and its entry point has NVTX's signature.
        unsafe {
            let library = libc::dlopen(path.as_ptr(), libc::RTLD_LAZY).as_mut()?;
            let entry = libc::dlsym(library, c"InitializeInjectionNvtx2".as_ptr());
            (mem::transmute::<*mut c_void, Option<Initialize>>(entry)?(export_table) != 0)
                .then_some(())?;
        }
        // SAFETY: these are the `NvtxCallbackIdCore` of `nvtxRangeStartA`, `nvtxRangeEnd`,
        // `nvtxRangePushA` and `nvtxRangePop`, whose types the fields have.
        unsafe {
            let (start, end) = (core_function(5)?, core_function(7)?);
            let (push, pop) = (core_function(9)?, core_function(11)?);
            Some(Self { start, end, push, pop, started: Mutex::default() })
        }
    }
}

/// # Safety
///
/// `F` must be the type of a pointer to the function with this number.
unsafe fn core_function<F>(number: usize) -> Option<F> {
    let address = FUNCTIONS[0][number].load(Relaxed);
    // SAFETY: the tool wrote a pointer of that type.
    (address != 0).then(|| unsafe { mem::transmute_copy(&address) })
}

/// `NvtxGetExportTableFunc_t`.
extern "C" fn export_table(id: u32) -> *const c_void {
    /// `NvtxExportTableCallbacks`: its size, and `GetModuleFunctionTable`.
    #[repr(C)]
    struct Callbacks(usize, extern "C" fn(u32, Option<&mut usize>, Option<&mut u32>) -> i32);
    /// `NvtxExportTableVersionInfo`: its size, our version, and `SetInjectionNvtxVersion`.
    #[repr(C)]
    struct Version(usize, u32, extern "C" fn(u32));
    extern "C" fn ignore(_version: u32) {}

    static CALLBACKS: Callbacks = Callbacks(size_of::<Callbacks>(), module_table);
    static VERSION: Version = Version(size_of::<Version>(), 3, ignore);
    match id {
        1 => (&raw const CALLBACKS).cast(),
        3 => (&raw const VERSION).cast(),
        _ => ptr::null(),
    }
}

/// Gives a module's table, whose entries point to the places for its functions.
extern "C" fn module_table(module: u32, table: Option<&mut usize>, size: Option<&mut u32>) -> i32 {
    static TABLES: LazyLock<[[&AtomicUsize; LONGEST_MODULE]; MODULE_LENGTHS.len()]> =
        LazyLock::new(|| array::from_fn(|module| FUNCTIONS[module].each_ref()));
    let index = (module as usize).wrapping_sub(1);
    let Some(&length) = MODULE_LENGTHS.get(index) else { return 0 };
    table.into_iter().for_each(|table| *table = TABLES[index].as_ptr() as usize);
    size.into_iter().for_each(|size| *size = length);
    1
}

/// Whether a tool is attached. The first call loads it.
pub(crate) fn is_wanted() -> bool {
    TOOL.is_some()
}

pub(crate) fn notify(activity: &Activity<'_>) {
    let Some(tool) = &*TOOL else { return };
    match *activity {
        Activity::Began { queue, construct, site, kernel, is_nowait, .. } => {
            let name = Label::new(Key::new(construct, site, kernel)).to_string();
            let name = CString::new(name).unwrap_or_default();
            if is_nowait {
                // SAFETY: the name is a C string, which the tool copies.
                let range = unsafe { (tool.start)(name.as_ptr()) };
                tool.started.lock().insert(queue, range);
            } else {
                // SAFETY: as above.
                unsafe { (tool.push)(name.as_ptr()) };
            }
        }
        Activity::Ended { queue, .. } => {
            let range = tool.started.lock().remove(&queue);
            // SAFETY: this construct started the range, or pushed it on this thread.
            unsafe { range.map_or_else(|| _ = (tool.pop)(), |range| (tool.end)(range)) };
        }
        _ => {}
    }
}
