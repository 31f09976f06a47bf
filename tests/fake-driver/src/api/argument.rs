//! Turns C arguments into types that the exports can use without `unsafe`.

use std::ffi::{CStr, c_char};

use oxload_cuda_sys::*;

use crate::device::Ordinal;
use crate::error::{INVALID_CONTEXT, INVALID_DEVICE, INVALID_VALUE, Result, ensure};
use crate::machine::{Handle, machine};

/// A type that an export receives as `Raw`.
pub trait Argument {
    type Raw;

    /// # Safety
    ///
    /// A pointer must be null, or valid for what the type does with it.
    unsafe fn wrap(raw: Self::Raw) -> Self;
}

macro_rules! arguments {
    ($($(<$generic:ident>)? for $type:ty: $raw:ty = $wrap:expr;)*) => {$(
        impl$(<$generic>)? Argument for $type {
            type Raw = $raw;

            unsafe fn wrap(raw: $raw) -> Self {
                $wrap(raw)
            }
        }
    )*};
}

macro_rules! unchanged {
    ($($type:ty),*) => { arguments! { $(for $type: $type = std::convert::identity;)* } };
}

unchanged!(u8, i32, u32, u64, usize, Option<HostFunction>);
unchanged!(
    CUcoredumpSettings,
    CUjitInputType,
    CUdevice_attribute,
    CUfunction_attribute,
    CUlimit,
    CUresult
);

arguments! {
    <T> for *mut T: *mut T = std::convert::identity;
    <T> for *const T: *const T = std::convert::identity;
    <T> for Out<T>: *mut T = Out;
    for Name: *const c_char = Name;
    for DeviceId: CUdevice = DeviceId;
    for ContextId: CUcontext = ContextId;
    for StreamId: CUstream = |raw| StreamId(Handle(raw as usize));
    for EventId: CUevent = |raw| EventId(Handle(raw as usize));
    for ModuleId: CUmodule = |raw| ModuleId(Handle(raw as usize));
    for GraphId: CUgraph = |raw| GraphId(Handle(raw as usize));
    for KernelId: CUfunction = |raw| KernelId(Handle(raw as usize));
}

pub type HostFunction = unsafe extern "C" fn(*mut std::ffi::c_void);

pub struct StreamId(pub Handle);
pub struct EventId(pub Handle);
pub struct ModuleId(pub Handle);
pub struct GraphId(pub Handle);
pub struct KernelId(pub Handle);

/// Where a result goes.
pub struct Out<T>(*mut T);

impl<T> Out<T> {
    pub fn put(self, value: T) -> Result {
        ensure(!self.0.is_null(), INVALID_VALUE)?;
        // SAFETY: the pointer is not null, so it is writable until the call returns (see `wrap`).
        unsafe { self.0.write(value) };
        Ok(())
    }

    /// Stores a result that the caller may decline with a null pointer.
    pub fn offer(self, value: T) {
        let _declined = self.put(value);
    }
}

/// The name of a symbol.
pub struct Name(*const c_char);

impl Name {
    pub fn text(&self) -> Result<&str> {
        ensure(!self.0.is_null(), INVALID_VALUE)?;
        // SAFETY: the pointer is not null, so it is a C string until the call returns (see `wrap`).
        unsafe { CStr::from_ptr(self.0) }.to_str().map_err(|_| INVALID_VALUE)
    }
}

pub struct DeviceId(CUdevice);

impl DeviceId {
    pub fn ordinal(&self) -> Result<Ordinal> {
        let count = machine().devices.len();
        usize::try_from(self.0).ok().filter(|&ordinal| ordinal < count).ok_or(INVALID_DEVICE)
    }
}

pub struct ContextId(CUcontext);

impl ContextId {
    const FIRST: usize = 0xC000;

    /// The handle of the primary context of `device`.
    pub fn of(device: Ordinal) -> CUcontext {
        (Self::FIRST + device) as CUcontext
    }

    pub fn is_null(&self) -> bool {
        self.0.is_null()
    }

    pub fn ordinal(&self) -> Result<Ordinal> {
        let ordinal = (self.0 as usize).wrapping_sub(Self::FIRST);
        ensure(ordinal < machine().devices.len(), INVALID_CONTEXT).map(|()| ordinal)
    }
}
