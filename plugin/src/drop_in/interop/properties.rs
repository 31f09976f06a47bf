//! The `omp_get_interop_*` routines, with the values of OpenMP's additional definitions.

use std::ffi::{CStr, c_char, c_void};
use std::ptr;

use super::{Object, SUCCESS};

// `omp_interop_rc_t`.
const NO_VALUE: i32 = 1;
const EMPTY: i32 = -1;
const OUT_OF_RANGE: i32 = -2;
const TYPE_INT: i32 = -3;
const TYPE_POINTER: i32 = -4;
const TYPE_STRING: i32 = -5;
pub(super) const OTHER: i32 = -6;

const NVIDIA: isize = 11;

/// The `omp_interop_fr_t` that we can serve. Their streams are the same.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ForeignRuntime {
    Cuda = 1,
    CudaDriver = 2,
}

impl ForeignRuntime {
    pub(super) fn with_id(id: i32) -> Option<Self> {
        [Self::Cuda, Self::CudaDriver].into_iter().find(|&runtime| runtime as i32 == id)
    }
}

#[derive(Clone, Copy)]
enum Value {
    Missing,
    Int(isize),
    Pointer(*mut c_void),
    String(&'static CStr),
    /// OpenMP makes it an integer, and LLVM a pointer.
    Device(isize),
}

struct Property {
    name: &'static CStr,
    c_type: &'static CStr,
    value: Value,
}

fn property(object: Option<&Object>, id: i32) -> Result<Property, i32> {
    let Object { interop, runtime, .. } = object.ok_or(EMPTY)?;
    let (runtime_name, device_type, stream_type) = match runtime {
        ForeignRuntime::Cuda => (c"cuda", c"int", c"cudaStream_t"),
        ForeignRuntime::CudaDriver => (c"cuda_driver", c"CUdevice", c"CUstream"),
    };
    let (name, c_type, value) = match id {
        -1 => (c"fr_id", c"omp_interop_fr_t", Value::Int(*runtime as isize)),
        -2 => (c"fr_name", c"const char *", Value::String(runtime_name)),
        -3 => (c"vendor", c"int", Value::Int(NVIDIA)),
        -4 => (c"vendor_name", c"const char *", Value::String(c"nvidia")),
        -5 => (c"device_num", c"int", Value::Int(interop.device_number() as isize)),
        -6 => (c"platform", c"N/A", Value::Missing),
        -7 => (c"device", device_type, Value::Device(interop.gpu().device() as isize)),
        -8 => (c"device_context", c"CUcontext", Value::Pointer(interop.gpu().context().cast())),
        -9 => (c"targetsync", stream_type, Value::Pointer(interop.stream().as_raw())),
        _ => return Err(OUT_OF_RANGE),
    };
    Ok(Property { name, c_type, value })
}

/// The value of a property, if `convert` takes it. `code` gets success, or says why not.
fn get<T>(
    object: Option<&Object>,
    id: i32,
    code: Option<&mut i32>,
    convert: impl FnOnce(Value) -> Option<T>,
) -> Option<T> {
    let result = property(object, id).and_then(|Property { value, .. }| {
        convert(value).ok_or(match value {
            Value::Missing => NO_VALUE,
            Value::Int(_) | Value::Device(_) => TYPE_INT,
            Value::Pointer(_) => TYPE_POINTER,
            Value::String(_) => TYPE_STRING,
        })
    });
    if let Some(code) = code {
        *code = result.as_ref().err().copied().unwrap_or(SUCCESS);
    }
    result.ok()
}

#[unsafe(no_mangle)]
extern "C" fn omp_get_interop_int(
    object: Option<&Object>,
    id: i32,
    code: Option<&mut i32>,
) -> isize {
    let convert = |value| match value {
        Value::Int(number) | Value::Device(number) => Some(number),
        _ => None,
    };
    get(object, id, code, convert).unwrap_or(0)
}

#[unsafe(no_mangle)]
extern "C" fn omp_get_interop_ptr(
    object: Option<&Object>,
    id: i32,
    code: Option<&mut i32>,
) -> *mut c_void {
    let convert = |value| match value {
        Value::Pointer(pointer) => Some(pointer),
        Value::Device(number) => Some(number as *mut c_void),
        _ => None,
    };
    get(object, id, code, convert).unwrap_or_default()
}

#[unsafe(no_mangle)]
extern "C" fn omp_get_interop_str(
    object: Option<&Object>,
    id: i32,
    code: Option<&mut i32>,
) -> *const c_char {
    let convert = |value| match value {
        Value::String(text) => Some(text.as_ptr()),
        _ => None,
    };
    get(object, id, code, convert).unwrap_or_default()
}

#[unsafe(no_mangle)]
extern "C" fn omp_get_interop_name(object: Option<&Object>, id: i32) -> *const c_char {
    property(object, id).map_or(ptr::null(), |property| property.name.as_ptr())
}

#[unsafe(no_mangle)]
extern "C" fn omp_get_interop_type_desc(object: Option<&Object>, id: i32) -> *const c_char {
    property(object, id).map_or(ptr::null(), |property| property.c_type.as_ptr())
}

/// This counts the properties beyond OpenMP's own, and we add none.
#[unsafe(no_mangle)]
extern "C" fn omp_get_num_interop_properties(_object: *const Object) -> i32 {
    0
}

/// libomp's `omp_get_interop_rc_desc` looks for this spelling.
#[unsafe(no_mangle)]
extern "C" fn omp_get_interop_rec_desc(object: *const Object, code: i32) -> *const c_char {
    omp_get_interop_rc_desc(object, code)
}

#[unsafe(no_mangle)]
extern "C" fn omp_get_interop_rc_desc(_object: *const Object, code: i32) -> *const c_char {
    let text = match code {
        NO_VALUE => c"the property has no value",
        SUCCESS => c"success",
        EMPTY => c"the object is omp_interop_none",
        OUT_OF_RANGE => c"there is no such property",
        TYPE_INT => c"the property is an integer: use omp_get_interop_int",
        TYPE_POINTER => c"the property is a pointer: use omp_get_interop_ptr",
        TYPE_STRING => c"the property is a string: use omp_get_interop_str",
        OTHER => c"another error",
        _ => return ptr::null(),
    };
    text.as_ptr()
}
