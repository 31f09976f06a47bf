//! The kernels of one loaded image.

use core::ffi::CStr;
use core::ops::Deref;

use super::{Calls, Kernel};
use crate::base::storage::{HashMap, Heap, List};
use crate::driver::Module;
use crate::image::{Description, Elf, Image, Target, described_kernel};
use crate::{Error, Result};

/// A table whose capacity is fixed when it is made. Kernels keep the order of their names.
pub struct KernelTable(List<Kernel>);

impl KernelTable {
    /// Lists the kernels `names` of `module`, and reads their descriptions in one pass over the
    /// image that it was loaded from. Each name comes with whether the kernel is a structor.
    /// The device is not asked anything.
    pub(crate) fn new(
        heap: Heap,
        module: Module,
        image: &Image<'_>,
        calls: Calls,
        names: impl Iterator<Item = (&'static CStr, bool)> + Clone,
    ) -> Result<Self> {
        let capacity = names.clone().count();
        let mut kernels = List::new(heap, capacity)?;
        let mut by_name = HashMap::with_hasher_in(Default::default(), heap);
        by_name.try_reserve(capacity).map_err(|_| Error::HeapExhausted)?;
        let is_from_clang_18 = is_host_image_of_clang_18(image);
        let asks_team_size = has_symbol(image, b"__kmpc_get_hardware_num_threads_in_block");
        for (name, is_structor) in names {
            let index = kernels.push(Kernel {
                is_structor,
                is_from_clang_18,
                asks_team_size,
                ..Kernel::new(module, name, calls)
            })?;
            by_name.entry(name.to_bytes()).or_insert(index);
        }

        let Some(elf) = image.elf() else { return Ok(Self(kernels)) };
        for symbol in elf.symbols() {
            let Some((name, description)) = described_kernel(symbol.name()) else { continue };
            let Some(&index) = by_name.get(name) else { continue };
            let kernel = &mut kernels[index];
            if kernel.description() < Some(description) {
                let info = elf.kernel_info(&symbol, description);
                let info =
                    info.map_err(|cause| Error::KernelDescription(kernel.name.into(), cause))?;
                kernel.description = Some((description, info));
            }
        }
        if matches!(image.target(), Target::Cubin(_)) {
            mark_reductions(heap, &elf, &mut kernels, &by_name)?;
        }
        Ok(Self(kernels))
    }
}

/// Up to clang 17, teams reductions use globals of the image, and no description says which
/// kernels have one. Those whose code refers to the globals do. If anything else refers to them, as
/// in unoptimised code, then any kernel may.
fn mark_reductions(
    heap: Heap,
    cubin: &Elf<'_>,
    kernels: &mut [Kernel],
    by_name: &HashMap<&[u8], usize>,
) -> Result<()> {
    const BUFFER: &[u8] = b"_openmp_teams_reductions_buffer";
    if !cubin.symbols().any(|symbol| symbol.name().starts_with(BUFFER)) {
        return Ok(());
    }
    let mut sections = HashMap::with_hasher_in(Default::default(), heap);
    for section in cubin.referrers(BUFFER) {
        sections.try_reserve(1).map_err(|_| Error::HeapExhausted)?;
        sections.insert(section, ());
    }
    let has_referrers = !sections.is_empty();
    for symbol in cubin.kernels() {
        if symbol.section().is_some_and(|section| sections.remove(&section).is_some())
            && let Some(&index) = by_name.get(symbol.name())
        {
            kernels[index].shares_reduction = true;
        }
    }
    if !has_referrers || !sections.is_empty() {
        for kernel in kernels {
            kernel.shares_reduction = kernel.description() != Some(Description::Environment);
        }
    }
    Ok(())
}

fn has_symbol(image: &Image<'_>, name: &[u8]) -> bool {
    image.elf().is_some_and(|elf| elf.symbols().any(|symbol| symbol.name() == name))
}

/// A host image has no kernel metadata, so this checks the compiler's version string.
fn is_host_image_of_clang_18(image: &Image<'_>) -> bool {
    image.target() == Target::Host
        && image.elf().is_some_and(|elf| elf.compiler_releases().any(|it| it == 18))
}

/// Whether an image may call `printf`. If not, each wait skips the 1.5 µs output flush.
pub(crate) fn may_print(image: &Image<'_>, is_debugging: bool) -> bool {
    const PRINT: &[u8] = b"vprintf";
    const RUNTIME_PRINT: &[u8] = b"_ZN4ompx6printfEPKcz";
    match (image.target(), image.elf()) {
        (Target::Host, _) => false,
        (_, Some(cubin)) => {
            // Flang links in all of OpenMP's device runtime, whose `printf` is only for debugging.
            let own = cubin.symbols().find(|symbol| symbol.name().starts_with(RUNTIME_PRINT));
            match own.and_then(|symbol| symbol.section()).filter(|_| !is_debugging) {
                Some(own) => cubin.referrers(PRINT).any(|section| section != own),
                None => has_symbol(image, PRINT),
            }
        }
        (Target::Ptx, None) => image.bytes().windows(PRINT.len()).any(|text| text == PRINT),
        (_, None) => true,
    }
}

impl Deref for KernelTable {
    type Target = [Kernel];

    fn deref(&self) -> &[Kernel] {
        &self.0
    }
}
