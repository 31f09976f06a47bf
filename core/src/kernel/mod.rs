//! Kernels, what is known of them, and the shape that they are launched in.

mod geometry;
mod table;

use core::ffi::CStr;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

pub use geometry::{Fit, Limits, Request, shape};
pub use table::KernelTable;
pub(crate) use table::may_print;

use crate::base::sync::{Mutex, Once};
use crate::driver::{Backend, Function, Geometry, Module};
use crate::image::{Description, ExecMode, KernelInfo};
use crate::{Error, Result};

/// What a kernel may ask of the host.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Calls {
    /// The driver's `printf`.
    pub printf: bool,
    /// The server of LLVM's GPU libc.
    pub rpc: bool,
}

/// One kernel of a loaded image. The device is asked about it only when it is first launched.
pub struct Kernel {
    module: Module,
    name: &'static CStr,
    description: Option<(Description, KernelInfo)>,
    calls: Calls,
    /// Whether it is known to be a plain kernel, as a constructor is.
    is_bare: bool,
    /// Whether it is in a host image of clang 18's.
    is_from_clang_18: bool,
    /// Whether its image asks for the size of a team as it runs, as unoptimised code does.
    asks_team_size: bool,
    shares_reduction: bool,
    resolved: Once<(Function, u32)>,
    resident_blocks: Once<u32>,
    serial: Once<usize>,
    shared_bytes_allowed: Mutex<u32>,
}

impl Kernel {
    /// A kernel that has no description.
    ///
    /// `name` need only live as long as the module is loaded, but no type can say so.
    pub(crate) fn new(module: Module, name: &'static CStr, calls: Calls) -> Self {
        Self {
            module,
            name,
            description: None,
            calls,
            is_bare: false,
            is_from_clang_18: false,
            asks_team_size: false,
            shares_reduction: false,
            resolved: Once::new(),
            resident_blocks: Once::new(),
            serial: Once::new(),
            shared_bytes_allowed: Mutex::new(0),
        }
    }

    /// Asks the device for a kernel now, and gives its `MaxThreadsPerBlock` too. It does not keep
    /// its name, so that need not live on.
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

    /// What the compiler recorded, or what follows from its silence: compilers that pass a launch
    /// environment describe all but bare kernels, and for older ones generic mode is the safe guess.
    pub fn info(&self, takes_environment: bool) -> KernelInfo {
        let assumed =
            if self.is_bare || takes_environment { ExecMode::Bare } else { ExecMode::Generic };
        self.description.map_or(KernelInfo::new(assumed), |(_, info)| info)
    }

    /// Whether it may have a teams reduction that uses its image's globals, and so must not overlap
    /// another such kernel of that image.
    pub fn shares_reduction(&self) -> bool {
        self.shares_reduction
    }

    /// What it may ask of the host.
    pub fn calls(&self) -> Calls {
        self.calls
    }

    /// Whether it has not been launched yet, and its mode would be a guess.
    pub fn needs_guess(&self, takes_environment: bool) -> bool {
        self.description.is_none()
            && !self.is_bare
            && !takes_environment
            && !self.resolved.is_completed()
    }

    /// Its handle and its `MaxThreadsPerBlock`. One thread asks the device, once; a failure is
    /// not remembered.
    #[inline]
    pub(crate) fn resolve(&self, backend: &dyn Backend) -> Result<(Function, u32)> {
        self.resolved.try_call_once(|| look_up(backend, self.module, self.name)).copied()
    }

    /// The number that it took from its device's counter when it was first asked.
    #[inline]
    pub(crate) fn serial(&self, counter: &AtomicUsize) -> usize {
        *self.serial.call_once(|| counter.fetch_add(1, Relaxed))
    }

    /// The shape in which OpenMP's `request` is launched.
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
            // The optimiser puts the most threads in place of that question.
            has_fixed_share: info.max_threads != 0 && !self.asks_team_size,
        };
        let usual = fit.usual_threads(limits);
        let blocks =
            self.resident_blocks.try_call_once(|| backend.resident_blocks(function, usual))?;
        fit.resident_threads = blocks * usual;
        Ok(shape(&fit, limits, request))
    }

    /// Readies it for a launch in this shape.
    #[inline]
    pub(crate) fn prepare(&self, backend: &dyn Backend, geometry: &Geometry) -> Result<Function> {
        let (function, _) = self.resolve(backend)?;
        // What a kernel may have without asking depends on its static shared memory.
        if geometry.shared_bytes > 0 {
            let mut allowed = self.shared_bytes_allowed.lock();
            if geometry.shared_bytes > *allowed {
                backend.allow_shared_memory(function, geometry.shared_bytes)?;
                *allowed = geometry.shared_bytes;
            }
        }
        Ok(function)
    }
}

fn look_up(backend: &dyn Backend, module: Module, name: &CStr) -> Result<(Function, u32)> {
    let function = backend.function(module, name)?.ok_or(Error::MissingKernel(name.into()))?;
    Ok((function, backend.max_threads(function)?))
}
