//! The description of a device that `__tgt_print_device_info` prints, under LLVM's headings.

use std::ffi::CStr;
use std::io::{self, Write as _};

use oxload_core::Result;
use oxload_core::device::Device;
use oxload_core::driver::cuda::Gpu;
use oxload_cuda_sys::CUdevice_attribute as A;
use oxload_process::flush;
use oxload_text::Escaped;

/// How an attribute's value reads.
enum Form {
    Number(&'static str),
    YesOrNo,
    /// This attribute and the next two.
    Dimensions,
    ComputeMode,
}

#[rustfmt::skip]
const ATTRIBUTES: &[(&str, A, Form)] = &[
    ("Number of Multiprocessors", A::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, Form::Number("")),
    ("Concurrent Copy and Execution", A::CU_DEVICE_ATTRIBUTE_GPU_OVERLAP, Form::YesOrNo),
    ("Total Constant Memory", A::CU_DEVICE_ATTRIBUTE_TOTAL_CONSTANT_MEMORY, Form::Number(" bytes")),
    ("Max Shared Memory per Block", A::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, Form::Number(" bytes")),
    ("Registers per Block", A::CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK, Form::Number("")),
    ("Warp Size", A::CU_DEVICE_ATTRIBUTE_WARP_SIZE, Form::Number("")),
    ("Maximum Threads per Block", A::CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, Form::Number("")),
    ("Maximum Block Dimensions", A::CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X, Form::Dimensions),
    ("Maximum Grid Dimensions", A::CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, Form::Dimensions),
    ("Maximum Memory Pitch", A::CU_DEVICE_ATTRIBUTE_MAX_PITCH, Form::Number(" bytes")),
    ("Texture Alignment", A::CU_DEVICE_ATTRIBUTE_TEXTURE_ALIGNMENT, Form::Number(" bytes")),
    ("Clock Rate", A::CU_DEVICE_ATTRIBUTE_CLOCK_RATE, Form::Number(" kHz")),
    ("Execution Timeout", A::CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT, Form::YesOrNo),
    ("Integrated Device", A::CU_DEVICE_ATTRIBUTE_INTEGRATED, Form::YesOrNo),
    ("Can Map Host Memory", A::CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY, Form::YesOrNo),
    ("Compute Mode", A::CU_DEVICE_ATTRIBUTE_COMPUTE_MODE, Form::ComputeMode),
    ("Concurrent Kernels", A::CU_DEVICE_ATTRIBUTE_CONCURRENT_KERNELS, Form::YesOrNo),
    ("ECC Enabled", A::CU_DEVICE_ATTRIBUTE_ECC_ENABLED, Form::YesOrNo),
    ("Memory Clock Rate", A::CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, Form::Number(" kHz")),
    ("Memory Bus Width", A::CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH, Form::Number(" bits")),
    ("L2 Cache Size", A::CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, Form::Number(" bytes")),
    ("Max Threads Per SMP", A::CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, Form::Number("")),
    ("Async Engines", A::CU_DEVICE_ATTRIBUTE_ASYNC_ENGINE_COUNT, Form::Number("")),
    ("Unified Addressing", A::CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING, Form::YesOrNo),
    ("Managed Memory", A::CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY, Form::YesOrNo),
    ("Concurrent Managed Memory", A::CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS, Form::YesOrNo),
    ("Unified Shared Memory", A::CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS, Form::YesOrNo),
    ("Preemption Supported", A::CU_DEVICE_ATTRIBUTE_COMPUTE_PREEMPTION_SUPPORTED, Form::YesOrNo),
    ("Cooperative Launch", A::CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH, Form::YesOrNo),
    ("Multi-Device Board", A::CU_DEVICE_ATTRIBUTE_MULTI_GPU_BOARD, Form::YesOrNo),
];

fn describe(gpu: &Gpu, attribute: A, form: &Form) -> Result<String> {
    let ask = |offset| gpu.cuda().attribute(gpu.device(), A(attribute.0 + offset));
    Ok(match (form, ask(0)?) {
        (Form::Number(unit), value) => format!("{value}{unit}"),
        (Form::YesOrNo, 0) => "No".into(),
        (Form::YesOrNo, _) => "Yes".into(),
        (Form::Dimensions, x) => format!("{x} x {} x {}", ask(1)?, ask(2)?),
        (Form::ComputeMode, 0) => "Default".into(),
        (Form::ComputeMode, 2) => "Prohibited".into(),
        (Form::ComputeMode, _) => "Exclusive process".into(),
    })
}

fn rows(device: &Device) -> Result<Vec<(&'static str, String)>> {
    let (number, properties) = (device.number().to_string(), device.properties());
    let memory = ("Global Memory Size", format!("{} bytes", properties.memory));
    let Some((gpu, sm)) = device.gpu().zip(properties.sm) else {
        let kind = ("Device Type", "Generic-elf-64bit".into());
        return Ok(vec![("OpenMP Device Number", number), kind, memory]);
    };
    let name = gpu.cuda().name(gpu.device() as usize)?;
    let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_bytes();
    let mut rows = vec![
        ("CUDA Driver Version", gpu.cuda().version()?.to_string()),
        ("CUDA OpenMP Device Number", number),
        ("Device Name", Escaped(name).to_string()),
        memory,
    ];
    for (heading, attribute, form) in ATTRIBUTES {
        rows.push((heading, describe(gpu, *attribute, form)?));
    }
    rows.push(("Compute Capabilities", format!("sm_{sm}")));
    Ok(rows)
}

/// Prints what `device` is to standard output, after what the program has printed there.
pub fn print(device: &Device) -> Result<()> {
    let line = |(heading, value)| format!("    {heading:<33}{value}\n");
    let text: String = rows(device)?.into_iter().map(line).collect();
    flush::standard_output();
    _ = io::stdout().write_all(text.as_bytes());
    Ok(())
}
