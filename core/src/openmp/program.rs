//! One OpenMP image, loaded on one device.

use core::ffi::CStr;
use core::ops::Range;

use super::descriptor::{is_indirect, is_symbol, name_of};
use crate::backend::{Direction, Module};
use crate::device::Device;
use crate::event::Event;
use crate::image::{Entries, Entry, EntryFlags, Image};
use crate::journal::Argument;
use crate::kernel::{Kernel, KernelTable};
use crate::lane::{Call, Lane, Ticket};
use crate::memory::{Block, Place};
use crate::storage::List;
use crate::sync::Mutex;
use crate::{Error, Result, Variable};

const WORD: usize = size_of::<usize>();
const DEVICE_ENVIRONMENT: [&CStr; 2] =
    [c"__omp_rtl_device_environment", c"omptarget_device_environment"];
const RPC_CLIENT: [&[u8]; 2] = [b"__llvm_libc_rpc_client", b"__llvm_rpc_client"];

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
    /// A global's address, or that of an indirect function.
    Global(usize),
}

/// An image's module, kernels and globals. Dropping it unloads it.
pub struct Program<'d> {
    pub(super) device: &'d Device,
    pub(super) module: Module,
    pub(super) image: Image<'static>,
    entries: Entries<'static>,
    kernels: KernelTable,
    /// The device's address for each entry that has a size, in order.
    globals: List<usize>,
    indirect_table: Option<Block>,
    /// The kernels that [share a reduction](Kernel::shares_reduction) take turns: this is the last.
    turn: Mutex<Option<Ticket<'d>>>,
    forks_teams: bool,
}

impl<'d> Program<'d> {
    /// Loads `image` and readies its device runtime. Its constructors are not run.
    ///
    /// # Safety
    ///
    /// The image and the entries must be of one library, which stays loaded while this lives.
    /// Nothing may be using the program when it is dropped.
    pub unsafe fn load(
        lane: &mut Lane<'d>,
        image: Image<'static>,
        entries: Entries<'static>,
        numbering: Numbering,
    ) -> Result<Self> {
        let device = lane.device();
        let (heap, backend) = (device.services().heap, device.backend());
        let cubin = image.elf().filter(|_| backend.gpu().is_some());
        // LLVM 22's device runtime leaves the client in most images. Only a relocation shows a use.
        if cubin
            .is_some_and(|elf| RPC_CLIENT.iter().any(|name| elf.referrers(name).next().is_some()))
        {
            return Err(Error::NeedsRpcServer);
        }
        let symbols = entries.clone().filter(is_symbol);
        let globals = List::new(heap, symbols.clone().filter(|entry| entry.size > 0).count())?;
        let names = symbols.filter(|entry| entry.size == 0).map(|entry| {
            // SAFETY: the caller keeps the library loaded.
            (
                unsafe { name_of(&entry) },
                entry.flags.intersects(EntryFlags::CONSTRUCTOR | EntryFlags::DESTRUCTOR),
            )
        });

        // SAFETY: the program asked for its own code to be run, and the caller keeps it loaded.
        let module = device.with_room(|| unsafe { backend.load(&image) })?;
        let kernels = KernelTable::new(heap, module, &image, names).inspect_err(|_| {
            // SAFETY: nothing knows of the module.
            device.tolerate(unsafe { backend.unload(module) });
        })?;
        let mut host_symbols = image
            .elf()
            .filter(|_| backend.gpu().is_none())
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
            turn: Mutex::new(None),
            forks_teams,
        };
        program.prepare(lane, numbering).inspect_err(|_| lane.abandon())?;
        device.announce(|| Event::Loaded(image));
        Ok(program)
    }

    fn prepare(&mut self, lane: &mut Lane<'d>, numbering: Numbering) -> Result<()> {
        let mut indirect = List::new(self.device.services().heap, 0)?;
        for entry in self.entries.clone().filter(|entry| is_symbol(entry) && entry.size > 0) {
            // SAFETY: the library outlives the program.
            let name = unsafe { name_of(&entry) };
            let host = if is_indirect(&entry) { WORD } else { entry.size as usize };
            let found = self.global(name)?.ok_or(Error::MissingGlobal(name.into()))?;
            if found.len() != host {
                return Err(Error::GlobalSize { name: name.into(), host, device: found.len() });
            }
            let mut address = found.start;
            if is_indirect(&entry) {
                let host =
                    Variable { begin: &raw const address as usize, bytes: WORD, name: name.into() };
                self.device.announce(|| Event::Transfer {
                    lane: lane.id(),
                    direction: Direction::Down,
                    host,
                    address,
                });
                // SAFETY: the global is a pointer to the function or the table.
                address = unsafe { lane.read_word(Place::foreign(address)) }?;
                for offset in (0..entry.size as usize).step_by(WORD) {
                    indirect.push([entry.address + offset, address + offset])?;
                }
            } else if numbering.shares_host_memory {
                // SAFETY: both are this global, which stands for the host's variable.
                unsafe { lane.write(Place::foreign(address), entry.address, host, 0) }?;
            }
            self.globals.push(address)?;
        }
        indirect.sort_unstable();
        if !indirect.is_empty() {
            self.indirect_table = Some(upload(lane, &indirect)?);
        }
        self.write_environment(lane, numbering, indirect.len())?;
        lane.wait()
    }

    fn write_environment(
        &self,
        lane: &mut Lane<'d>,
        numbering: Numbering,
        indirect_count: usize,
    ) -> Result<()> {
        let found = DEVICE_ENVIRONMENT.into_iter().find_map(|name| self.global(name).transpose());
        let Some(range) = found.transpose()? else { return Ok(()) };
        if ![4, 16, 24, size_of::<DeviceEnvironment>()].contains(&range.len()) {
            return Err(Error::DeviceEnvironmentSize(range.len()));
        }
        let (settings, gpu) =
            (&self.device.services().settings, self.device.backend().properties());
        let environment = DeviceEnvironment {
            debug: settings.device_debug,
            device_count: numbering.count as u32,
            device_number: self.device.number() as u32,
            shared_bytes: settings.launch.min_shared_bytes,
            clock_hertz: 1_000_000_000,
            indirect_table: self.indirect_table.map_or(0, |block| block.place().address),
            indirect_count,
            resident_warps: (gpu.multiprocessors * gpu.threads_per_multiprocessor / gpu.warp_size)
                .into(),
        };
        // SAFETY: the global is no larger than the value, and a copy this small is made at once.
        unsafe {
            lane.write(Place::foreign(range.start), &raw const environment as usize, range.len(), 0)
        }
    }

    pub(super) fn global(&self, name: &CStr) -> Result<Option<Range<usize>>> {
        self.device.backend().global(self.module, name)
    }

    /// Each kernel's and global's entry, in order, with what it became.
    pub fn symbols(&self) -> impl Iterator<Item = (Entry, Symbol<'_, 'd>)> {
        let (mut kernels, mut globals) = (self.kernels.iter(), self.globals.iter());
        self.entries.clone().filter(is_symbol).map_while(move |entry| {
            let symbol = match entry.size {
                0 => Symbol::Kernel(Entrypoint { program: self, kernel: kernels.next()? }),
                _ => Symbol::Global(*globals.next()?),
            };
            Some((entry, symbol))
        })
    }
}

/// Copies `values`, of which there must be some, to a new block.
pub(super) fn upload<T>(lane: &mut Lane<'_>, values: &[T]) -> Result<Block> {
    let (pool, backend, bytes) =
        (lane.device().pool(), lane.device().backend(), size_of_val(values));
    let block = lane.device().allocate(bytes)?;
    // SAFETY: the block has room, and the values outlive the wait. After a failure, nothing that
    // was queued happens later.
    unsafe {
        lane.write(block.place(), values.as_ptr() as usize, bytes, 0)
            .and_then(|()| lane.wait())
            .inspect_err(|_| {
                lane.abandon();
                lane.device().tolerate(pool.release(backend, block));
            })?;
    }
    Ok(block)
}

impl Drop for Program<'_> {
    fn drop(&mut self) {
        let (device, backend) = (self.device, self.device.backend());
        device.services().journal.forget_launches();
        device.drop_idle_graphs();
        // SAFETY: the caller of `load` promised that nothing uses the program now.
        unsafe {
            device.tolerate(backend.unload(self.module));
            if let Some(block) = self.indirect_table {
                device.tolerate(device.pool().release(backend, block));
            }
        }
    }
}

/// A kernel of a program.
#[derive(Clone, Copy)]
pub struct Entrypoint<'p, 'd> {
    program: &'p Program<'d>,
    kernel: &'p Kernel,
}

impl<'p, 'd> Entrypoint<'p, 'd> {
    /// The kernel.
    pub fn kernel(self) -> &'p Kernel {
        self.kernel
    }

    /// Whether its `teams` construct, if it has one, is run by the host's libomp.
    pub fn forks_teams(self) -> bool {
        self.program.forks_teams
    }

    /// Queues it in `lane`.
    ///
    /// # Safety
    ///
    /// As for [`Lane::call`].
    #[inline]
    pub unsafe fn call(
        self,
        lane: &mut Lane<'d>,
        call: &Call,
        arguments: impl Iterator<Item: Into<Argument>>,
    ) -> Result<()> {
        let mut turn = self.kernel.shares_reduction().then(|| self.program.turn.lock());
        if let Some(&Some(previous)) = turn.as_deref() {
            // Only the kernel has to wait, so the uploads go first.
            lane.publish()?;
            lane.follow(previous)?;
        }
        // SAFETY: the caller vouches for the kernel and its arguments.
        unsafe { lane.call(self.kernel, call, arguments) }?;
        if let Some(turn) = &mut turn {
            **turn = Some(lane.publish()?);
        }
        Ok(())
    }
}
