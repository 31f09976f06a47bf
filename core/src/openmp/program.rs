//! One OpenMP image, loaded on one device.

#![allow(unsafe_code, reason = "it loads an image, and writes its globals")]

use core::ffi::CStr;

use super::Entrypoint;
use super::descriptor::{is_indirect, is_symbol, name_of};
use super::rpc::{self, ClientLayout};
use crate::base::storage::List;
use crate::base::sync::Mutex;
use crate::base::{DeviceRange, HostRange};
use crate::device::activity::Activity;
use crate::device::{Device, Fence, OwnedBlock, Ports};
use crate::driver::{Direction, Module, Owned};
use crate::image::{Entries, Entry, EntryFlags, Image, SymbolKind, described_kernel};
use crate::kernel::{Calls, KernelTable, may_print};
use crate::mapping::WORD;
use crate::queue::Queue;
use crate::{Error, Result, Variable};

const DEVICE_ENVIRONMENT: [&CStr; 2] =
    [c"__omp_rtl_device_environment", c"omptarget_device_environment"];

/// What OpenMP's device runtime is told. Older ones have only the first 4, 16 or 24 bytes.
#[repr(C)]
struct DeviceEnvironment {
    debug: u32,
    device_count: u32,
    device_number: u32,
    shared_bytes: u32,
    clock_hertz: u64,
    indirect_table: usize,
    indirect_count: usize,
    resident_warps: u64,
}

impl DeviceEnvironment {
    fn check_size(bytes: usize) -> Result<()> {
        let is_known = [4, 16, 24, size_of::<Self>()].contains(&bytes);
        is_known.then_some(()).ok_or(Error::DeviceEnvironmentSize(bytes))
    }
}

/// Fails if loading would refuse the image for what it says of itself, on any device.
pub fn check_image(image: &Image<'_>) -> Result<()> {
    ClientLayout::used_by(image)?;
    let Some(cubin) = image.cubin() else { return Ok(()) };
    cubin.globals().try_for_each(|symbol| match described_kernel(symbol.name()) {
        Some((_, description)) => Ok(cubin.kernel_info(&symbol, description).map(drop)?),
        None if DEVICE_ENVIRONMENT.contains(&symbol.c_name()) => {
            DeviceEnvironment::check_size(symbol.size() as usize)
        }
        None => Ok(()),
    })
}

/// A device's place among the program's.
#[derive(Clone, Copy, Debug)]
pub struct Numbering {
    /// What `omp_get_num_devices` says.
    pub count: usize,
    /// Whether the program requires unified shared memory.
    pub shares_host_memory: bool,
}

/// What an entry became on the device.
#[derive(Clone, Copy)]
pub enum Symbol<'p, 'd> {
    /// A kernel.
    Kernel(Entrypoint<'p, 'd>),
    /// A global, or the start of an indirect function.
    Global(DeviceRange),
}

/// An image's module, kernels and globals. Dropping it unloads it.
pub struct Program<'d> {
    pub(super) device: &'d Device,
    pub(super) module: Owned<'d, Module>,
    pub(super) image: Image<'static>,
    entries: Entries<'static>,
    kernels: KernelTable,
    /// The device's memory for each entry that has a size, in order.
    globals: List<DeviceRange>,
    indirect_table: Option<OwnedBlock<'d>>,
    pub(super) ports: Option<Ports>,
    /// The kernels that [share a reduction](crate::kernel::Kernel::shares_reduction) take turns: this is the last.
    pub(super) last_reduction: Mutex<Option<Fence<'d>>>,
    pub(super) forks_teams: bool,
    /// What its kernels can write without an argument. Only a checker needs it, or the next field.
    variables: List<DeviceRange>,
    /// See [`CheckedLaunch::calls_host`](crate::device::CheckedLaunch::calls_host).
    pub(super) calls_host: bool,
}

impl<'d> Program<'d> {
    /// Loads `image` and readies its device runtime. Its constructors are not run.
    ///
    /// # Safety
    ///
    /// The image and the entries must be of one library, which stays loaded while this lives.
    /// Nothing may be using the program when it is dropped.
    pub unsafe fn load(
        queue: &mut Queue<'d>,
        image: Image<'static>,
        entries: Entries<'static>,
        numbering: Numbering,
    ) -> Result<Self> {
        let device = queue.device();
        // SAFETY: the program asked for its own code to be run, and its library stays loaded.
        unsafe {
            let module = device.retry_after_trim(|| device.factory().module(&image))?;
            Self::adopt(queue, module, image, entries, numbering)
        }
    }

    /// As [`load`](Self::load), for an image that the caller has loaded.
    ///
    /// # Safety
    ///
    /// As for `load`. `module` must be of `image` and of the queue's device.
    pub(super) unsafe fn adopt(
        queue: &mut Queue<'d>,
        module: Owned<'d, Module>,
        image: Image<'static>,
        entries: Entries<'static>,
        numbering: Numbering,
    ) -> Result<Self> {
        let device = queue.device();
        let heap = device.services().heap;
        let symbols = entries.clone().filter(is_symbol);
        let names = symbols.clone().filter(|entry| entry.size == 0).map(|entry| {
            let is_structor =
                entry.flags.intersects(EntryFlags::CONSTRUCTOR | EntryFlags::DESTRUCTOR);
            // SAFETY: the library stays loaded.
            (unsafe { name_of(&entry) }, is_structor)
        });
        let client = ClientLayout::used_by(&image)?;
        let printf = may_print(&image, device.services().settings.device_debug != 0);
        if let (true, Some(gpu), Some(process)) = (printf, device.gpu(), device.services().process)
        {
            process.prepare_printf(gpu);
        }
        let calls = Calls { printf, rpc: client.is_some() };
        let globals = List::new(heap, symbols.filter(|entry| entry.size > 0).count())?;
        let kernels = KernelTable::new(heap, *module, &image, calls, names)?;
        let mut host_symbols = image
            .elf()
            .filter(|_| !device.properties().is_gpu())
            .into_iter()
            .flat_map(|elf| elf.symbols());
        let forks_teams =
            host_symbols.any(|symbol| symbol.name().starts_with(b"__kmpc_fork_teams"));
        let mut program = Self {
            device,
            module,
            image,
            entries,
            kernels,
            globals,
            indirect_table: None,
            ports: None,
            last_reduction: Mutex::new(None),
            forks_teams,
            variables: List::new(heap, 0)?,
            calls_host: calls.rpc,
        };
        let connected = client.map_or(Ok(()), |client| program.connect(queue, client));
        connected
            .and_then(|()| program.prepare(queue, numbering))
            .inspect_err(|_| queue.abandon())?;
        if let Some(checker) = device.services().checker.get() {
            program.list_variables()?;
            checker.loaded(device, &program.variables);
        }
        device.notify(|| Activity::Loaded(image));
        Ok(program)
    }

    /// Finds the program's own variables, including the `static` ones that no entry lists.
    fn list_variables(&mut self) -> Result<()> {
        const HOST_STATE: [&[u8]; 5] = [b"_FortranAio", b"fopen", b"rand", b"srand", b"drand48"];
        let listed = self.entries.clone().filter(|entry| is_symbol(entry) && entry.size > 0);
        for (_, &global) in listed.zip(self.globals.iter()).filter(|(it, _)| !is_indirect(it)) {
            self.variables.push(global)?;
        }
        let Some(elf) = self.image.elf() else { return Ok(()) };
        let (backend, is_gpu) = (self.device.backend(), self.device.properties().is_gpu());
        let find = |name| backend.global(*self.module, name);
        // The loader finds only exported symbols, of which any tells where the others are.
        let bias = elf.kernels().filter(|_| !is_gpu).find_map(|symbol| {
            Some(find(symbol.c_name()).ok()??.address() - symbol.value() as usize)
        });
        for symbol in elf.symbols() {
            let name = symbol.name();
            self.calls_host |= !is_gpu
                && symbol.kind() != SymbolKind::Variable
                && HOST_STATE.iter().any(|prefix| name.starts_with(prefix));
            // Flang leaves a copy of every module array in the image, though kernels use the mapped one.
            let is_leftover = name.starts_with(b"_Q") && symbol.size() > 4096;
            let is_variable = symbol.kind() == SymbolKind::Variable && symbol.size() > 0;
            if !is_variable || is_leftover || is_generated(name) {
                continue;
            }
            let variable = match bias.filter(|_| symbol.is_defined()) {
                // SAFETY: the symbol lies in this module.
                Some(bias) => Some(unsafe {
                    DeviceRange::new(bias + symbol.value() as usize, symbol.size() as usize)
                }),
                None => find(symbol.c_name())?,
            };
            variable.map(|variable| self.variables.push(variable)).transpose()?;
        }
        Ok(())
    }

    /// Gives the image's RPC client ports of its own.
    fn connect(&mut self, queue: &mut Queue<'d>, layout: ClientLayout) -> Result<()> {
        let server = self.device.services().rpc_server.ok_or(Error::UnknownRpcClient)?;
        let client = self.global(rpc::CLIENT)?;
        let fields = layout.fields(*self.ports.insert(server.open(self.device)?));
        queue.write_bytes(client, bytemuck::cast_slice(&fields))
    }

    fn prepare(&mut self, queue: &mut Queue<'d>, numbering: Numbering) -> Result<()> {
        let mut indirect = List::new(self.device.services().heap, 0)?;
        for entry in self.entries.clone().filter(|entry| is_symbol(entry) && entry.size > 0) {
            // SAFETY: the library outlives the program.
            let name = unsafe { name_of(&entry) };
            let host = if is_indirect(&entry) { WORD } else { entry.size as usize };
            let mut global = self.global(name)?;
            if global.bytes() != host {
                return Err(Error::GlobalSize { name: name.into(), host, device: global.bytes() });
            }
            if is_indirect(&entry) {
                let host =
                    Variable { begin: &raw const global as usize, bytes: WORD, name: name.into() };
                let (direction, address) = (Direction::Down, global.address());
                self.device.notify(|| Activity::Transfer {
                    queue: queue.id(),
                    direction,
                    host,
                    address,
                    content: None,
                });
                let address = queue.read_word(global)?;
                for offset in (0..entry.size as usize).step_by(WORD) {
                    indirect.push([entry.address + offset, address + offset])?;
                }
                // A function's entry has a pointer's size, but the function may be shorter.
                let bytes = if entry.flags.contains(EntryFlags::INDIRECT) { 1 } else { entry.size };
                // SAFETY: the global points to the function or the table, in this module.
                global = unsafe { DeviceRange::new(address, bytes as usize) };
            } else if numbering.shares_host_memory {
                // SAFETY: this is the host's variable, whose library outlives the program.
                queue.write(global, unsafe { HostRange::new(entry.address, host) }, 0)?;
            }
            self.globals.push(global)?;
        }
        indirect.sort_unstable();
        if !indirect.is_empty() {
            self.indirect_table = Some(upload(queue, indirect.as_flattened())?);
        }
        self.write_environment(queue, numbering, indirect.len())?;
        queue.wait()
    }

    fn write_environment(
        &self,
        queue: &mut Queue<'d>,
        numbering: Numbering,
        indirect_count: usize,
    ) -> Result<()> {
        let find = |name| self.device.backend().global(*self.module, name).transpose();
        let Some(range) = DEVICE_ENVIRONMENT.into_iter().find_map(find).transpose()? else {
            return Ok(());
        };
        DeviceEnvironment::check_size(range.bytes())?;
        let (settings, gpu) = (&self.device.services().settings, self.device.properties());
        let environment = DeviceEnvironment {
            debug: settings.device_debug,
            device_count: numbering.count as u32,
            device_number: self.device.number() as u32,
            shared_bytes: settings.launch.min_shared_bytes,
            clock_hertz: 1_000_000_000,
            indirect_table: self.indirect_table.as_ref().map_or(0, |it| it.range().address()),
            indirect_count,
            resident_warps: (gpu.multiprocessors * gpu.threads_per_multiprocessor / gpu.warp_size)
                .into(),
        };
        // SAFETY: the value has no padding.
        let bytes = unsafe { core::mem::transmute::<DeviceEnvironment, [u8; 48]>(environment) };
        queue.write_bytes(range, &bytes)
    }

    pub(super) fn global(&self, name: &CStr) -> Result<DeviceRange> {
        self.device.backend().global(*self.module, name)?.ok_or(Error::MissingGlobal(name.into()))
    }

    /// Each kernel's and global's entry, in order, with what it became.
    pub fn symbols(&self) -> impl Iterator<Item = (Entry, Symbol<'_, 'd>)> {
        let (mut kernels, mut globals) = (self.kernels.iter(), self.globals.iter());
        self.entries.clone().filter(is_symbol).map_while(move |entry| {
            let symbol = match entry.size {
                0 => Symbol::Kernel(Entrypoint::new(self, kernels.next()?)),
                _ => Symbol::Global(*globals.next()?),
            };
            Some((entry, symbol))
        })
    }
}

/// Whether the compiler or its runtime made this variable. Kernels keep no results in those.
fn is_generated(name: &[u8]) -> bool {
    const PREFIXES: [&[u8]; 8] =
        [b".", b"$", b"__", b"_$_", b"anon", b"_QQ", b"_ZN4ompx", b"_ZN7Fortran"];
    PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

/// Copies `words`, of which there must be some, to a new block.
pub(super) fn upload<'d>(queue: &mut Queue<'d>, words: &[usize]) -> Result<OwnedBlock<'d>> {
    let copy = OwnedBlock::new(queue.device(), size_of_val(words))?;
    let written = queue.write_bytes(copy.range(), bytemuck::cast_slice(words));
    written.and_then(|()| queue.wait()).inspect_err(|_| queue.abandon())?;
    Ok(copy)
}

impl Drop for Program<'_> {
    fn drop(&mut self) {
        let device = self.device;
        device.services().journal.forget_launches();
        device.services().checker.get().inspect(|it| it.unloading(device, &self.variables));
        device.drop_idle_graphs();
        if let (Some(server), Some(ports)) = (device.services().rpc_server, self.ports) {
            server.close(device, ports);
        }
    }
}
