//! How many blocks of a kernel a multiprocessor holds, worked out without a GPU.

use super::Resources;

/// The shared memory that the system keeps for each block, from sm_80 on.
pub(super) const RESERVED_SHARED_BYTES: u32 = 1 << 10;
const WARP_THREADS: u32 = 32;
/// A multiprocessor's registers are split among four schedulers, and a warp takes them in eights.
const SCHEDULERS: u32 = 4;
const REGISTERS_PER_LANE: u32 = 512;
const REGISTER_UNIT: u32 = 8;

/// What one multiprocessor holds of a kernel.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Occupancy {
    /// Its blocks.
    pub blocks: u32,
    /// The share of the multiprocessor's warps that those fill, from 0 to 1.
    pub fraction: f64,
}

impl Resources {
    /// The occupancy with blocks of `threads` that have `dynamic_bytes` more shared memory, or
    /// `None` for an architecture that is not known.
    pub fn occupancy(&self, sm: u16, threads: u32, dynamic_bytes: u32) -> Option<Occupancy> {
        let (most_warps, most_blocks, shared_kibibytes): (u32, u32, u32) = match sm {
            70 | 72 => (64, 32, 96),
            75 => (32, 16, 64),
            80 => (64, 32, 164),
            86 => (48, 16, 100),
            87 => (48, 16, 164),
            89 => (48, 24, 100),
            90 | 100 | 103 => (64, 32, 228),
            120 | 121 => (48, 24, 100),
            _ => return None,
        };
        let (reserved, unit) = if sm >= 80 { (RESERVED_SHARED_BYTES, 128) } else { (0, 256) };
        let shared = self.shared_bytes.checked_add(dynamic_bytes)?.checked_add(reserved)?;
        let by_shared =
            (shared_kibibytes << 10).checked_div(shared.checked_next_multiple_of(unit)?);

        let registers = self.registers.max(1).checked_next_multiple_of(REGISTER_UNIT)?;
        let warps = REGISTERS_PER_LANE.checked_div(registers)?.checked_mul(SCHEDULERS)?;
        let block_warps = threads.div_ceil(WARP_THREADS);
        let by_warps = warps.min(most_warps).checked_div(block_warps)?;

        let blocks = most_blocks.min(by_warps).min(by_shared.unwrap_or(u32::MAX));
        let fraction = f64::from(blocks.checked_mul(block_warps)?) / f64::from(most_warps);
        Some(Occupancy { blocks, fraction })
    }
}
