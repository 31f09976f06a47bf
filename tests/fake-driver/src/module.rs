//! A loaded image: its kernels, its globals, and its private copy of the twin.

use std::collections::HashMap;
use std::ptr;

use crate::builtin::{self, Phase};
use crate::device::Ordinal;
use crate::error::{INVALID_IMAGE, Result, explain};
use crate::image::{Image, field};
use crate::machine::Handle;
use crate::memory::{Kind, Pages, Region};
use crate::settings::{SETTINGS, TwinSource};
use crate::twin::{self, Twin};

const GLOBAL_ALIGNMENT: usize = 16;

/// One image on one device.
pub struct Module {
    pub device: Ordinal,
    pub kernels: HashMap<String, Handle>,
    pub globals: HashMap<String, Region>,
    pub twin: Option<Twin>,
    /// Backs the globals that the twin lacks.
    _storage: Pages,
}

impl Module {
    pub fn load(image: &Image, device: Ordinal) -> Result<Self> {
        let twin = load_twin(image).map_err(|error| explain(INVALID_IMAGE, error))?;
        let padded = |bytes: usize| bytes.max(1).next_multiple_of(GLOBAL_ALIGNMENT);
        let needed = image.globals.values().map(|global| padded(global.bytes)).sum::<usize>();
        let storage = Pages::new(needed.max(1))?;

        let mut next = storage.start();
        let mut globals = HashMap::new();
        for (&name, global) in &image.globals {
            let bytes = global.bytes;
            let shared = twin.as_ref().and_then(|twin| twin.symbol(name));
            let start = match shared.filter(|symbol| symbol.len() >= bytes) {
                Some(symbol) => symbol.start,
                None => {
                    // A constructor's address is relocated at load. Any unique value will do.
                    let address = next.to_le_bytes();
                    let initial = if Phase::lists(name) { &address } else { global.initial };
                    // SAFETY: the storage has room for every global.
                    unsafe {
                        ptr::write_bytes(next as *mut u8, 0, bytes);
                        ptr::copy(initial.as_ptr(), next as *mut u8, initial.len().min(bytes));
                    }
                    next += padded(bytes);
                    next - padded(bytes)
                }
            };
            globals.insert(name.to_owned(), Region { start, bytes, kind: Kind::Global, device });
        }

        // With no kernel to run them, the cubin's constructors were folded into its data.
        if let Some(twin) = &twin
            && !image.kernels.contains_key(Phase::Init.kernel())
        {
            twin.run_phase(Phase::Init)?;
        }
        let kernels = image.kernels.keys().map(|name| (name.clone(), Handle::fresh())).collect();
        Ok(Self { device, kernels, globals, twin, _storage: storage })
    }

    /// The `N` bytes that the global `name` now holds at `offset`.
    pub fn read<const N: usize>(&self, name: &str, offset: usize) -> Option<[u8; N]> {
        let global = self.globals.get(name)?;
        // SAFETY: the module owns its globals' memory.
        field(unsafe { std::slice::from_raw_parts(global.start as _, global.bytes) }, offset)
    }
}

fn load_twin(image: &Image) -> std::io::Result<Option<Twin>> {
    let file = match &SETTINGS.twin {
        _ if image.kernels.contains_key(builtin::COPY_MANY) => None,
        TwinSource::None => None,
        TwinSource::File(path) => Some(std::fs::read(path)?),
        TwinSource::BesideCubin => twin::find_beside(image.bytes),
    };
    file.map(Twin::load).transpose()
}
