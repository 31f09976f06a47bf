//! The device code that has no twin: the runtime's own kernels, the kernels that run constructors,
//! and the device runtime's part in a teams reduction.

use std::ptr;
use std::sync::atomic::{AtomicU32, Ordering::Release};

use crate::device::Ordinal;
use crate::error::{ILLEGAL_ADDRESS, INVALID_VALUE, MISALIGNED_ADDRESS, Result, ensure, explain};
use crate::kernel::Shape;
use crate::machine::machine;
use crate::memory::{Kind, POISON};
use crate::module::Module;
use crate::settings::SETTINGS;

/// The kernel by which the runtime's own module is known.
pub const COPY_MANY: &str = "oxload_copy_many";

/// Faults unless a kernel on `device` can touch all `bytes` from `address`.
fn check_access(device: Ordinal, address: usize, bytes: usize, what: &str) -> Result {
    let machine = machine();
    let allowed = match machine.memory.locate(address, bytes) {
        Ok(Some(region)) if matches!(region.kind, Kind::Device | Kind::Global) => {
            region.device == device || machine.devices[device].peers.contains(&region.device)
        }
        Ok(Some(_)) => true,
        Ok(None) => SETTINGS.pageable_access && address != 0,
        Err(_) => false,
    };
    if allowed || bytes == 0 {
        return Ok(());
    }
    let reason = format!("{what} ({bytes} bytes at {address:#x}) is out of the device's reach");
    Err(explain(ILLEGAL_ADDRESS, reason))
}

/// Reads `N` words as a kernel on `device` would.
fn load<const N: usize>(device: Ordinal, address: usize, what: &str) -> Result<[usize; N]> {
    check_access(device, address, size_of::<[usize; N]>(), what)?;
    if !(address as *const usize).is_aligned() {
        return Err(explain(MISALIGNED_ADDRESS, format!("{what} is misaligned")));
    }
    // SAFETY: the words are aligned and live.
    Ok(unsafe { ptr::read(address as *const [usize; N]) })
}

/// Runs a kernel of `core/src/device/copies.ptx`. Copies go backwards, since threads have no order.
pub fn run(name: &str, device: Ordinal, shape: Shape, words: &[usize]) -> Result {
    let copy = |[to, from, bytes]: [usize; 3]| {
        check_access(device, to, bytes, "a copy's target")?;
        check_access(device, from, bytes, "a copy's source")?;
        // SAFETY: both ranges are live.
        unsafe { ptr::copy(from as *const u8, to as *mut u8, bytes) };
        Ok(())
    };
    let store = |address, value: &[u8]| {
        check_access(device, address, value.len(), "a flag")?;
        // SAFETY: the word is live and aligned, and the runtime polls it atomically.
        unsafe {
            match *value {
                [a, b, c, d] => AtomicU32::from_ptr(address as _)
                    .store(u32::from_ne_bytes([a, b, c, d]), Release),
                _ => ptr::copy(value.as_ptr(), address as *mut u8, value.len()),
            }
        }
        Ok(())
    };
    match (name, words) {
        (COPY_MANY, &[table]) => (0..shape.grid[0] as usize).rev().try_for_each(|index| {
            copy(load(device, table + index * size_of::<[usize; 3]>(), "the table of copies")?)
        }),
        ("oxload_copy_few", &[flag, value, ref copies @ ..]) => {
            for &it in copies.as_chunks().0.iter().take(shape.block[1] as usize).rev() {
                ensure(it[0] % 16 == it[1] % 16, MISALIGNED_ADDRESS).and_then(|()| copy(it))?;
            }
            ensure(flag == 0 || shape.grid[0] == 1, INVALID_VALUE)?;
            if flag == 0 { Ok(()) } else { store(flag, &(value as u32).to_ne_bytes()) }
        }
        ("oxload_store", &[address, word]) => store(address, &word.to_ne_bytes()),
        _ => Err(INVALID_VALUE),
    }
}

/// Runs `kernel` with the launch environment at `environment`, checked and used as the device
/// runtime does for a reduction whose buffer takes `bytes`.
pub fn reduce(
    device: Ordinal,
    environment: usize,
    bytes: usize,
    kernel: impl FnOnce() -> Result,
) -> Result {
    let [counters, buffer] = load(device, environment, "a reduction's launch environment")?;
    if counters != 0 {
        return Err(explain(ILLEGAL_ADDRESS, "a reduction's counters are not zero at its launch"));
    }
    check_access(device, buffer, bytes, "a reduction's buffer")?;
    // SAFETY: both ranges are live. The counters stay set while the kernel runs, so that a second
    // kernel which shares them is caught.
    unsafe {
        ptr::write(environment as *mut usize, 1);
        ptr::write_bytes(buffer as *mut u8, POISON, bytes);
    }
    kernel()?;
    // SAFETY: as above.
    unsafe { ptr::write(environment as *mut usize, 0) };
    Ok(())
}

/// The running of constructors, or of destructors.
#[derive(Clone, Copy)]
pub enum Phase {
    Init,
    Fini,
}

impl Phase {
    pub const ALL: [Self; 2] = [Self::Init, Self::Fini];

    pub fn kernel(self) -> &'static str {
        ["nvptx$device$init", "nvptx$device$fini"][self as usize]
    }

    fn array(self) -> &'static str {
        ["__init_array", "__fini_array"][self as usize]
    }

    /// The priority of the function whose address `global` holds, if it is one of this phase's.
    fn priority(self, global: &str) -> Option<u32> {
        let rest = global.strip_prefix(self.array())?.strip_prefix("_object_")?;
        rest.rsplit_once('_')?.1.parse().ok()
    }

    /// Whether `global` holds the address of a constructor or destructor.
    pub fn lists(global: &str) -> bool {
        Self::ALL.iter().any(|phase| phase.priority(global).is_some())
    }

    /// Checks that the runtime published each of the phase's functions once, by rising priority.
    pub fn check_table(self, module: &Module) -> Result {
        let word = |name: &str| module.read(name, 0).map_or(0, usize::from_le_bytes);
        let [start, end] = ["start", "end"].map(|bound| word(&format!("{}_{bound}", self.array())));
        let mut unlisted: Vec<_> = (module.globals.keys())
            .filter_map(|name| Some((self.priority(name)?, word(name))))
            .collect();
        let wrong = || explain(ILLEGAL_ADDRESS, format!("{} is wrong or unset", self.array()));
        for slot in (start..end).step_by(size_of::<usize>()) {
            let [function] = load(module.device, slot, self.array())?;
            let lowest = unlisted.iter().map(|&(priority, _)| priority).min().ok_or_else(wrong)?;
            let found = unlisted.iter().position(|&entry| entry == (lowest, function));
            unlisted.swap_remove(found.ok_or_else(wrong)?);
        }
        if unlisted.is_empty() { Ok(()) } else { Err(wrong()) }
    }
}
