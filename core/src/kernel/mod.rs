//! Kernels, their compiler metadata, and their launch geometry.

mod geometry;
mod table;

use core::ffi::CStr;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

pub use geometry::{Fit, Limits, Request, shape};
pub use table::KernelTable;
pub(crate) use table::may_print;

use crate::base::sync::Once;
use crate::driver::cuda::Gpu;
use crate::driver::{Backend, Function, Geometry, Module};
use crate::image::{Description, ExecMode, KernelInfo};
use crate::{Error, Result};

/// The host services that a kernel may call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Calls {
    /// The driver's `printf`.
    pub printf: bool,
    /// The server of LLVM's GPU libc.
    pub rpc: bool,
}

/// One kernel of a loaded image. The driver looks it up only when it is first launched.
pub struct Kernel {
    module: Module,
    name: &'static CStr,
    description: Option<(Description, KernelInfo)>,
    calls: Calls,
    /// Whether it is a constructor or a destructor, which is bare and has no parameters.
    is_structor: bool,
    /// Whether it is in a host image that clang 18 built.
    is_from_clang_18: bool,
    /// Whether its image queries the block size at run time, as unoptimised code does.
    asks_team_size: bool,
    shares_reduction: bool,
    resolved: Once<(Function, u32)>,
    resident_blocks: Once<u32>,
    /// `None` if the driver cannot tell.
    parameter_count: Once<Option<usize>>,
    has_launched: AtomicBool,
    max_shared_bytes: Once<u32>,
}

impl Kernel {
    /// A kernel with no compiler metadata.
    ///
    /// `name` need only live as long as the module is loaded, but no type can say so.
    pub(crate) fn new(module: Module, name: &'static CStr, calls: Calls) -> Self {
        Self {
            module,
            name,
            description: None,
            calls,
            is_structor: false,
            is_from_clang_18: false,
            asks_team_size: false,
            shares_reduction: false,
            resolved: Once::new(),
            resident_blocks: Once::new(),
            parameter_count: Once::new(),
            has_launched: AtomicBool::new(false),
            max_shared_bytes: Once::new(),
        }
    }

    /// Looks a kernel up now, and returns its `MaxThreadsPerBlock` too. `name` is not stored.
    pub(crate) fn find(
        backend: &dyn Backend,
        module: Module,
        name: &CStr,
        prints: bool,
    ) -> Result<(Self, u32)> {
        let found @ (_, max_threads) = look_up(backend, module, name)?;
        let resolved = Once::initialized(found);
        Ok((
            Self { resolved, ..Self::new(module, c"", Calls { printf: prints, rpc: false }) },
            max_threads,
        ))
    }

    /// The kernel that runs an image's constructors or destructors.
    pub(crate) fn structor(module: Module, name: &'static CStr, calls: Calls) -> Self {
        Self { is_structor: true, ..Self::new(module, name, calls) }
    }

    pub(crate) fn is_structor(&self) -> bool {
        self.is_structor
    }

    /// Its symbol.
    pub fn name(&self) -> &CStr {
        self.name
    }

    /// The kind of variable that the compiler described it in, if any.
    pub fn description(&self) -> Option<Description> {
        self.description.map(|(description, _)| description)
    }

    /// Whether its first parameter is a launch environment, whatever the launch says. Clang 18
    /// added that parameter, but kept the older version number in its launches.
    pub fn takes_environment(&self) -> bool {
        self.description() == Some(Description::Environment) || self.is_from_clang_18
    }

    /// The compiler's metadata, or a default if there is none. Compilers that pass a launch
    /// environment describe all but bare kernels; for older ones generic mode is the safe guess.
    pub fn info(&self, takes_environment: bool) -> KernelInfo {
        let assumed =
            if self.is_structor || takes_environment { ExecMode::Bare } else { ExecMode::Generic };
        self.description.map_or(KernelInfo::new(assumed), |(_, info)| info)
    }

    /// Whether it may have a teams reduction that uses its image's globals, and so must not overlap
    /// another such kernel of that image.
    pub fn shares_reduction(&self) -> bool {
        self.shares_reduction
    }

    /// The host services that it may call.
    pub fn calls(&self) -> Calls {
        self.calls
    }

    /// Whether it has not been launched yet, and its mode would be a guess.
    pub fn needs_guess(&self, takes_environment: bool) -> bool {
        self.description.is_none()
            && !self.is_structor
            && !takes_environment
            && !self.resolved.is_completed()
    }

    /// Its handle and its `MaxThreadsPerBlock`, looked up once. A failure is not cached.
    #[inline]
    pub(crate) fn resolve(&self, backend: &dyn Backend) -> Result<(Function, u32)> {
        self.resolved.try_call_once(|| look_up(backend, self.module, self.name)).copied()
    }

    /// Has the driver load its code now, which at its first launch could wait for other kernels.
    pub(crate) fn preload(&self, backend: &dyn Backend, gpu: &Gpu) {
        // A failure is for that launch to report.
        if let Ok(Some(function)) = backend.function(self.module, self.name) {
            _ = self.parameter_count(gpu, function);
        }
    }

    /// How many parameters its `function` takes. Drivers before CUDA 12.4 cannot tell.
    pub(crate) fn parameter_count(&self, gpu: &Gpu, function: Function) -> Result<Option<usize>> {
        let count = || {
            let mut count = 0;
            loop {
                match gpu.parameter(function, count) {
                    Ok(Some(_)) => count += 1,
                    Ok(None) => return Ok(Some(count)),
                    Err(Error::NoDriver(_)) => return Ok(None),
                    Err(error) => return Err(error),
                }
            }
        };
        self.parameter_count.try_call_once(count).copied()
    }

    /// Whether it has been launched before.
    #[inline]
    pub(crate) fn has_launched(&self) -> bool {
        self.has_launched.load(Relaxed)
    }

    #[inline]
    pub(crate) fn note_launch(&self) {
        if !self.has_launched() {
            self.has_launched.store(true, Relaxed);
        }
    }

    /// The launch geometry for OpenMP's `request`.
    pub(crate) fn geometry(
        &self,
        backend: &dyn Backend,
        info: KernelInfo,
        limits: &Limits,
        request: &Request,
    ) -> Result<Geometry> {
        let (function, max_threads) = self.resolve(backend)?;
        let may_reduce = info.reduction_bytes > 0 || self.shares_reduction;
        let mut fit = Fit {
            device: backend.properties(),
            info,
            max_threads,
            resident_threads: 0,
            may_reduce,
            // LLVM folds the block-size query to the kernel's thread limit.
            has_fixed_share: info.max_threads != 0 && !self.asks_team_size,
        };
        let usual = fit.usual_threads(limits);
        let blocks =
            self.resident_blocks.try_call_once(|| backend.resident_blocks(function, usual))?;
        fit.resident_threads = blocks * usual;
        Ok(shape(&fit, limits, request))
    }

    /// Returns its handle, if it can have the dynamic shared memory that `geometry` asks for.
    #[inline]
    pub(crate) fn prepare(&self, backend: &dyn Backend, geometry: &Geometry) -> Result<Function> {
        let (function, _) = self.resolve(backend)?;
        if geometry.shared_bytes > 0 {
            // The limit is the function's, and an embedder may hold several handles of that. Each
            // sets the same value, the highest, so that none lowers it for another.
            let most =
                self.max_shared_bytes.try_call_once(|| backend.allow_shared_memory(function))?;
            if geometry.shared_bytes > *most {
                return Err(Error::SharedMemory(geometry.shared_bytes as usize));
            }
        }
        Ok(function)
    }
}

fn look_up(backend: &dyn Backend, module: Module, name: &CStr) -> Result<(Function, u32)> {
    let function = backend.function(module, name)?.ok_or(Error::MissingKernel(name.into()))?;
    Ok((function, backend.max_threads(function)?))
}
