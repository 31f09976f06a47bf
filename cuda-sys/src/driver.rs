//! Opens `libcuda.so.1` and fills the table of its functions.

use core::ffi::{CStr, c_void};
use core::ptr::NonNull;

use crate::signature;

/// Why the driver could not be opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OpenError {
    /// The loader could not open [`Library::NAME`]. `dlerror` on this thread has its reason.
    MissingLibrary,
    /// The driver lacks this required function, so it is older than CUDA 11.0.
    MissingSymbol(&'static CStr),
}

/// The driver's shared library. It is never closed: the driver's threads run until exit.
#[derive(Clone, Copy, Debug)]
pub struct Library(NonNull<c_void>);

// SAFETY: the handle is a token for the loader, whose functions are thread-safe.
unsafe impl Send for Library {}
// SAFETY: as for `Send`.
unsafe impl Sync for Library {}

impl Library {
    /// The name that the driver installs. Plain `libcuda.so` may be the toolkit's stub.
    pub const NAME: &CStr = c"libcuda.so.1";

    fn open() -> Result<Self, OpenError> {
        // SAFETY: the name is a C string.
        let handle = unsafe { libc::dlopen(Self::NAME.as_ptr(), libc::RTLD_NOW) };
        NonNull::new(handle).map(Self).ok_or(OpenError::MissingLibrary)
    }

    /// The handle that `dlopen` gave, for `dlinfo` and `dlsym`.
    pub fn handle(self) -> NonNull<c_void> {
        self.0
    }

    /// Looks up the function `name`.
    ///
    /// # Safety
    ///
    /// `F` must be the type of a pointer to that function.
    unsafe fn function<F: Copy>(self, name: &CStr) -> Option<F> {
        const { assert!(size_of::<F>() == size_of::<NonNull<c_void>>()) };
        // SAFETY: the handle stays open, and the name is a C string.
        let address = NonNull::new(unsafe { libc::dlsym(self.0.as_ptr(), name.as_ptr()) })?;
        // SAFETY: `F` is the type of a pointer to that function.
        Some(unsafe { core::mem::transmute_copy(&address) })
    }
}

macro_rules! c_name {
    ($function:ident) => {
        const {
            match CStr::from_bytes_with_nul(concat!(stringify!($function), "\0").as_bytes()) {
                Ok(name) => name,
                Err(_) => panic!("an identifier holds no NUL"),
            }
        }
    };
}

macro_rules! define_driver {
    (required: [$($required:ident),*], optional: [$($optional:ident),*]) => {
        /// The driver's functions, each under its exact symbol.
        ///
        /// Callers have the duties that the
        /// [driver API](https://docs.nvidia.com/cuda/cuda-driver-api/) lists for each.
        #[allow(non_snake_case)]
        #[derive(Clone, Debug)]
        pub struct Driver {
            library: Library,
            $(
                #[doc = concat!("`", stringify!($required), "`.")]
                pub $required: signature::$required,
            )*
            $(
                #[doc = concat!("`", stringify!($optional), "`, which older drivers lack.")]
                pub $optional: Option<signature::$optional>,
            )*
        }

        impl Driver {
            /// Opens the library and finds its functions. The driver is not started: `cuInit`
            /// does that.
            ///
            /// # Errors
            ///
            /// If the library or one of the required functions is missing.
            pub fn open() -> Result<Self, OpenError> {
                let library = Library::open()?;
                Ok(Self {
                    library,
                    $($required: {
                        let name = c_name!($required);
                        // SAFETY: the field's type is generated from this symbol's declaration.
                        unsafe { library.function(name) }.ok_or(OpenError::MissingSymbol(name))?
                    },)*
                    // SAFETY: the field's type is generated from this symbol's declaration.
                    $($optional: unsafe { library.function(c_name!($optional)) },)*
                })
            }
        }
    };
}

with_driver_functions!(define_driver);

impl Driver {
    /// The library that the functions came from.
    pub fn library(&self) -> Library {
        self.library
    }
}
