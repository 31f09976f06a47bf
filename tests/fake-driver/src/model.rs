//! The figures that differ between GPUs.

/// One product, which stands for its architecture.
pub struct Model {
    architecture: u32,
    pub multiprocessors: u32,
    /// The threads that a multiprocessor holds at once.
    pub threads: u32,
    /// The blocks that it holds.
    pub blocks: u32,
    /// Its shared memory.
    pub shared_bytes: u32,
}

const MODELS: [Model; 8] = [
    Model::new(70, 80, 2048, 32, 96),    // V100
    Model::new(75, 40, 1024, 16, 64),    // T4
    Model::new(80, 108, 2048, 32, 164),  // A100
    Model::new(86, 84, 1536, 16, 100),   // A40
    Model::new(89, 142, 1536, 24, 100),  // L40
    Model::new(90, 132, 2048, 32, 228),  // H100
    Model::new(100, 148, 2048, 32, 228), // B200
    Model::new(120, 170, 1536, 24, 100), // RTX 5090
];

impl Model {
    const fn new(
        architecture: u32,
        multiprocessors: u32,
        threads: u32,
        blocks: u32,
        shared_kibibytes: u32,
    ) -> Self {
        Self {
            architecture,
            multiprocessors,
            threads,
            blocks,
            shared_bytes: shared_kibibytes << 10,
        }
    }

    /// The model of `architecture`, or else of the nearest one before it.
    pub fn of(architecture: u32) -> &'static Self {
        MODELS.iter().rfind(|model| model.architecture <= architecture).unwrap_or(&MODELS[0])
    }

    /// The shared memory that a block may have after `cuFuncSetAttribute`. From sm_80 on, the system
    /// keeps 1 KiB.
    pub fn block_shared_bytes(&self) -> u32 {
        self.shared_bytes - if self.architecture >= 80 { 1 << 10 } else { 0 }
    }
}
