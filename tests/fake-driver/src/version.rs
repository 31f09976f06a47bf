//! What a driver of the chosen version knows, by that version's `cuda.h`. Its functions are marked
//! in `api`.

use std::ops::Range;

use oxload_cuda_sys::{CUcoredumpSettings, CUdevice_attribute, CUfunction_attribute};

use crate::settings::SETTINGS;

/// The value for the newest listed version that the driver has reached.
fn by_version(values: &[(u32, u32)]) -> u32 {
    values.iter().rfind(|&&(since, _)| since <= SETTINGS.version).unwrap_or(&values[0]).1
}

pub fn knows_device_attribute(attribute: CUdevice_attribute) -> bool {
    let end = by_version(&[
        (11040, 120),
        (11060, 122),
        (11070, 125),
        (12000, 130),
        (12010, 133),
        (12020, 135),
        (12050, 136),
        (12080, 144),
    ]);
    // CUDA 12.3 filled a gap in the numbers with this one.
    let is_gap = attribute == CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MPS_ENABLED
        && SETTINGS.version < 12030;
    (1..end).contains(&attribute.0) && !is_gap
}

pub fn knows_function_attribute(attribute: CUfunction_attribute) -> bool {
    attribute.0 < by_version(&[(11040, 10), (11080, 16)])
}

pub fn coredump_settings() -> Range<u32> {
    1..by_version(&[
        (12010, CUcoredumpSettings::CU_COREDUMP_GENERATION_FLAGS.0),
        (12050, CUcoredumpSettings::CU_COREDUMP_MAX.0),
    ])
}

/// The newest PTX that the driver compiles: 7.4 for CUDA 11.4, and 8.0 for 12.0.
pub fn newest_ptx() -> (u32, u32) {
    (SETTINGS.version / 1000 - 4, SETTINGS.version % 1000 / 10)
}
