//! `#pragma omp interop`: a stream and a context for the program's own CUDA work.
//!
//! Clang drops `targetsync` from `init(target, targetsync: object)`, so every object has both
//! kinds of property. `nowait` is allowed to wait, and does: that is what orders later tasks.

mod properties;

use std::ffi::c_void;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::{mem, ptr, slice};

use oxload_core::base::sync::Mutex;
use oxload_core::openmp::{Interop, Policy};
use oxload_diagnostics::report::Context;
use properties::ForeignRuntime;

use super::constructs::{DEFAULT_DEVICE, Location};
use super::libomp::{self, Dependence};
use super::{FAILURE, RUNTIME, SUCCESS};

/// A function that the program wants called when its work is complete, and that function's data.
type Callback = (unsafe extern "C" fn(*const Object, usize), usize);

/// What an `omp_interop_t` points to. Null is `omp_interop_none`.
struct Object {
    interop: Interop<'static>,
    runtime: ForeignRuntime,
    callbacks: Mutex<Vec<Callback>>,
}

impl Object {
    /// There is none for the host, for a host device, or after a reported failure.
    fn open(device: i64, runtime: ForeignRuntime) -> Option<Self> {
        Context::default().check(super::lifetime::check_usable())?;
        let policy = Some(libomp::policy()).filter(|&policy| policy != Policy::Disabled)?;
        let device =
            if device == DEFAULT_DEVICE { libomp::default_device().into() } else { device };
        let accelerator = Context::default().check(RUNTIME.device(device, policy))??;
        let interop =
            Context::on(accelerator.device().number()).check(Interop::open(accelerator))??;
        Some(Self { interop, runtime, callbacks: Mutex::new(Vec::new()) })
    }

    fn complete(&self) {
        Context::on(self.interop.device_number()).require(self.interop.wait());
        let callbacks = mem::take(&mut *self.callbacks.lock());
        for (callback, data) in callbacks {
            // SAFETY: the program gave the function this data.
            unsafe { callback(self, data) };
        }
    }
}

/// Clang 16 passes a count of 64 bits, of which the low half is enough.
#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_interop_init(
    location: *const Location,
    thread: i32,
    object: &mut *mut Object,
    _kind: i32,
    device: i32,
    count: i32,
    dependences: *const Dependence,
) {
    // SAFETY: the compiler passes `count` dependences, and the calling thread's number.
    unsafe { libomp::wait_for(location, thread, count, dependences) };
    let opened = Object::open(device.into(), ForeignRuntime::Cuda);
    *object = opened.map_or(ptr::null_mut(), |opened| Box::into_raw(Box::new(opened)));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_interop_use(
    location: *const Location,
    thread: i32,
    object: &Option<&Object>,
    _device: i32,
    count: i32,
    dependences: *const Dependence,
) {
    // SAFETY: the compiler passes `count` dependences, and the calling thread's number.
    unsafe { libomp::wait_for(location, thread, count, dependences) };
    object.inspect(|object| object.complete());
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_interop_destroy(
    location: *const Location,
    thread: i32,
    object: &mut *mut Object,
    device: i32,
    count: i32,
    dependences: *const Dependence,
) {
    // SAFETY: there are `count` dependences, and the object is null or a box that `init` leaked.
    unsafe {
        __tgt_interop_use(location, thread, &object.as_ref(), device, count, dependences);
        free(mem::take(object));
    }
}

/// # Safety
///
/// `object` must be null or a leaked box, and must not be used again.
unsafe fn free(object: *mut Object) {
    // SAFETY: `object` is a leaked box that is not used again.
    drop((!object.is_null()).then(|| unsafe { Box::from_raw(object) }));
}

/// `interop_spec_t`: one choice of `prefer_type`.
#[repr(C)]
struct Preference {
    runtime: i32,
    _attributes: u32,
    _own_attributes: i64,
}

/// `interop_ctx_t`.
#[repr(C)]
struct Caller {
    _version: u32,
    flags: u32,
    thread: i32,
}

impl Caller {
    /// Whether the object is for a `dispatch` construct, in which case the runtime owns it.
    fn is_implicit(&self) -> bool {
        self.flags & 1 != 0
    }

    /// # Safety
    ///
    /// The dependences must be the compiler's for this caller.
    unsafe fn wait_for(&self, location: *const Location, dependences: Option<&Dependences>) {
        let lists = dependences.iter().flat_map(|all| all.counts.into_iter().zip(all.lists));
        for (count, list) in lists {
            // SAFETY: `list` has `count` records, and `self.thread` is the calling thread's number.
            unsafe { libomp::wait_for(location, self.thread, count, list) };
        }
    }
}

/// `dep_pack_t`: those that may alias, then those that may not.
#[repr(C)]
struct Dependences {
    counts: [i32; 2],
    lists: [*const Dependence; 2],
}

/// The objects of `dispatch`, each with its thread. They are kept for that thread's next one.
static IMPLICIT: Mutex<Vec<(i32, &'static Object)>> = Mutex::new(Vec::new());
static HAS_IMPLICIT: AtomicBool = AtomicBool::new(false);

fn implicit_object(thread: i32, new: Object) -> &'static Object {
    let identity = |object: &Object| (object.interop.device_number(), object.runtime);
    let mut all = IMPLICIT.lock();
    let kept = all.iter().find(|(owner, old)| *owner == thread && identity(old) == identity(&new));
    if let Some((_, old)) = kept {
        return old;
    }
    let new = Box::leak(Box::new(new));
    all.push((thread, new));
    HAS_IMPLICIT.store(true, Relaxed);
    new
}

/// A `prefer_type` that we cannot serve is ignored.
#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_interop_get(
    location: *const Location,
    _kind: i32,
    device: i64,
    preference_count: i32,
    preferences: *const Preference,
    caller: &Caller,
    dependences: Option<&Dependences>,
) -> Option<&'static Object> {
    // SAFETY: `dependences` is this caller's, and there are `preference_count` preferences.
    let preferences = unsafe {
        caller.wait_for(location, dependences);
        match preference_count {
            1.. => slice::from_raw_parts(preferences, preference_count as usize),
            _ => &[],
        }
    };
    let runtime = preferences.iter().find_map(|choice| ForeignRuntime::with_id(choice.runtime));
    let object = Object::open(device, runtime.unwrap_or(ForeignRuntime::Cuda))?;
    Some(match caller.is_implicit() {
        true => implicit_object(caller.thread, object),
        false => Box::leak(Box::new(object)),
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_interop_use60(
    location: *const Location,
    object: Option<&Object>,
    caller: &Caller,
    dependences: Option<&Dependences>,
) -> i32 {
    // SAFETY: the compiler built `dependences` for this caller.
    unsafe { caller.wait_for(location, dependences) };
    object.map(Object::complete).map_or(FAILURE, |()| SUCCESS)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_interop_release(
    location: *const Location,
    object: *mut Object,
    caller: &Caller,
    dependences: Option<&Dependences>,
) -> i32 {
    // SAFETY: the dependences are this caller's, and the object is not used after this call.
    unsafe {
        let status = __tgt_interop_use60(location, object.as_ref(), caller, dependences);
        if !IMPLICIT.lock().iter().any(|&(_, kept)| ptr::eq(kept, object)) {
            free(object);
        }
        status
    }
}

/// libomp calls this at every barrier and `taskwait`, which must include `dispatch`'s work.
#[unsafe(no_mangle)]
extern "C" fn __tgt_target_sync(
    _location: *const Location,
    thread: i32,
    _task: *const c_void,
    _event: *const c_void,
) {
    if HAS_IMPLICIT.load(Relaxed) {
        let all = IMPLICIT.lock().clone();
        all.iter().filter(|(owner, _)| *owner == thread).for_each(|(_, object)| object.complete());
    }
}

#[unsafe(no_mangle)]
extern "C" fn ompx_interop_add_completion_callback(
    object: Option<&Object>,
    callback: Option<unsafe extern "C" fn(*const Object, usize)>,
    data: usize,
) -> i32 {
    let Some((object, callback)) = object.zip(callback) else { return properties::OTHER };
    object.callbacks.lock().push((callback, data));
    SUCCESS
}
