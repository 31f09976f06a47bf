//! OpenMP's `requires` clauses.

bitflags::bitflags! {
    /// The clauses of `#pragma omp requires`.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Requirements: u64 {
        /// `reverse_offload`.
        const REVERSE_OFFLOAD = 0x2;
        /// `unified_address`.
        const UNIFIED_ADDRESS = 0x4;
        /// `unified_shared_memory`.
        const UNIFIED_SHARED_MEMORY = 0x8;
    }
}
