//! Common causes of a GPU's fault that its arguments do not show: host addresses, and its limits.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use oxload_core::base::journal::{Launched, Launches, Passing};
use oxload_core::base::loaded::LoadedFile;
use oxload_core::image::{Containers, Elf, SymbolKind};
use oxload_core::region::DataEnvironment;
use oxload_process::loaded;
use oxload_text::Demangled;

use super::bytes_of;
use super::record::name_of;
use crate::fault::{function_at, read_host};
use crate::output::Page;
use crate::registry;

const WORD: usize = size_of::<usize>();
/// How much of each mapped argument is searched, and how many pointers are shown.
const SEARCHED: usize = 4096;
const SHOWN: usize = 4;

/// What `address` is on the host, unless it is nothing there.
fn describe(address: usize, environment: &DataEnvironment<'_>) -> Option<String> {
    if let Some(function) = function_at(address) {
        let function = Demangled(&function);
        return Some(format!("the host's function {function}, which a kernel cannot call"));
    }
    let device = environment.device();
    let is_on_host = read_host(address, &mut [0]) && device.allocation_at(address).is_none();
    (is_on_host && !device.reaches(address..address + 1)).then(|| {
        let state =
            if environment.is_present(address) { "mapped, but not attached" } else { "not mapped" };
        format!("host memory that is {state}")
    })
}

/// Points at the host addresses that the kernel was given, inside mapped data or as functions. The
/// device's copy is lost with the fault, so this reads the host's.
pub(super) fn write_host_pointers(page: &mut Page, launches: &Launches, launch: &Launched) {
    let open = registry::devices(Some(launch.device)).find(|open| open.device.gpu().is_some());
    let Some(environment) = open.and_then(|open| open.environment) else { return };
    let mut found = Vec::new();
    for (position, argument) in launches.arguments(launch).into_iter().flatten().enumerate() {
        let name = name_of(argument.name).map_or(format!("#{position}"), |name| name.to_string());
        if argument.passing != Passing::Mapped {
            let what =
                function_at(argument.value).and_then(|_| describe(argument.value, environment));
            found.extend(what.map(|what| format!("{name} is {what}")));
            continue;
        }
        let Some(mapping) = environment.mappings().find(|it| {
            (it.copy.address()..it.copy.end()).contains(&argument.value)
                || it.translate(it.base) == argument.value
        }) else {
            continue;
        };
        let origin = argument.value.wrapping_sub(mapping.translate(0));
        let words = mapping.host.begin.max(origin).next_multiple_of(WORD)..mapping.end() + 1 - WORD;
        for at in words.step_by(WORD).take(SEARCHED / WORD) {
            let mut word = [0; WORD];
            let value = read_host(at, &mut word).then(|| usize::from_ne_bytes(word));
            let value = value.filter(|_| found.len() < SHOWN && !environment.is_attached(at));
            if let Some((value, what)) = value.and_then(|it| Some((it, describe(it, environment)?)))
            {
                let offset = at - origin;
                found.push(format!("{name} holds {value:#x} at byte {offset}  <-- {what}"));
            }
        }
    }
    if found.is_empty() {
        return;
    }
    page.heading("Host addresses that it can read:");
    found.iter().for_each(|line| page.detail(line));
    if found.iter().any(|line| line.contains("host memory")) {
        page.hint("map what a member points to with its struct, as in map(s, s.data[0:n])");
    }
    if found.iter().any(|line| line.contains("host's function")) {
        page.hint("take the function's address inside the region, or declare it `target indirect`");
    }
}

/// The pairs of symbols in a cubin's call graph. Rows whose callee is negative start other tables.
fn calls(cubin: &Elf<'_>) -> Vec<[u32; 2]> {
    let words = cubin.section(".nv.callgraph").unwrap_or_default().as_chunks().0;
    let rows = words.as_chunks().0.iter().map(|row: &[_; 2]| row.map(u32::from_le_bytes));
    rows.skip(1).take_while(|&[_, callee]| callee.cast_signed() >= 0).collect()
}

/// The functions that `caller` can call, at any depth.
fn callees(calls: &[[u32; 2]], caller: u32) -> BTreeSet<u32> {
    let (mut found, mut open) = (BTreeSet::new(), vec![caller]);
    while let Some(function) = open.pop() {
        let own = calls.iter().filter(|&&[caller, _]| caller == function);
        open.extend(own.map(|&[_, callee]| callee).filter(|&callee| found.insert(callee)));
    }
    found
}

/// Names the limit that the kernel may have outgrown, if it recurses or allocates.
pub(super) fn write_limits(page: &mut Page, launch: &Launched, is_trap: bool) -> Option<()> {
    registry::devices(Some(launch.device)).find(|open| open.device.gpu().is_some())?;
    let name = bytes_of(launch.kernel)?;
    let file = bytes_of(LoadedFile::at(name.as_ptr() as usize)?.path)?;
    let file = OsStr::from_bytes(if file.is_empty() { b"/proc/self/exe" } else { file });
    let section = loaded::section(file.as_ref(), b".llvm.offloading")?;
    let mut cubins = Containers::new(&section).filter_map(|it| it.ok()?.image().ok()?.cubin());
    let (cubin, kernel) = cubins.find_map(|cubin| {
        Some((cubin, cubin.kernels().find(|kernel| kernel.name() == name)?.index()))
    })?;
    let calls = calls(&cubin);
    let reached = callees(&calls, kernel);
    let mut functions = cubin.symbols().filter(|it| reached.contains(&it.index()));
    let recursive = functions.clone().find(|it| {
        it.kind() == SymbolKind::Function && callees(&calls, it.index()).contains(&it.index())
    });
    if let Some(function) = recursive.filter(|_| !is_trap) {
        page.hint(format_args!(
            "{} is recursive, and may have overflowed its thread's stack: raise LIBOMPTARGET_STACK_SIZE, \
             which is 1K by default",
            Demangled(function.name()),
        ));
    }
    if !is_trap && functions.any(|it| it.name() == b"malloc") {
        page.hint(
            "the kernel allocates, and may have exhausted the GPU's heap: raise LIBOMPTARGET_HEAP_SIZE, \
             which is 8M by default",
        );
    }
    Some(())
}
