//! Reading the fake driver's log.

/// The calls that allocate memory or create an object.
const ALLOCATING: [&str; 7] = [
    "cuMemAlloc",
    "cuMemHostAlloc",
    "cuMemHostRegister",
    "cuStreamCreate",
    "cuEventCreate",
    "cuGraphCreate",
    "cuModuleLoad",
];

/// What the fake driver saw, in order.
#[derive(Debug)]
pub struct DriverLog {
    text: String,
}

/// A launch of one of the program's own kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Launch<'a> {
    /// The kernel's whole name.
    pub kernel: &'a str,
    /// Its blocks in the first dimension.
    pub blocks: u32,
    /// Its threads in the first dimension.
    pub threads: u32,
}

impl DriverLog {
    pub(crate) fn new(text: String) -> Self {
        Self { text }
    }

    /// Every line, as `tests/fake-driver/README.md` describes them.
    pub fn lines(&self) -> impl Iterator<Item = &str> {
        self.text.lines()
    }

    /// The function of each call.
    pub fn calls(&self) -> impl Iterator<Item = &str> {
        self.lines().filter_map(|line| line.strip_prefix("call "))
    }

    /// How often `function` was called.
    pub fn count(&self, function: &str) -> usize {
        self.calls().filter(|&call| call == function).count()
    }

    /// How many calls allocated memory or created an object.
    pub fn allocations(&self) -> usize {
        self.calls().filter(|call| ALLOCATING.iter().any(|name| call.starts_with(name))).count()
    }

    /// How many calls waited or polled. Under `FAKE_CUDA_NOT_READY=0` a wait takes one.
    pub fn waits(&self) -> usize {
        self.calls().filter(|call| call.ends_with("Synchronize") || call.ends_with("Query")).count()
    }

    /// The launches of the program's own kernels.
    pub fn launches(&self) -> impl Iterator<Item = Launch<'_>> {
        let first = |shape: &str| shape.split(',').next()?.parse().ok();
        let launches = self.lines().filter_map(move |line| {
            let mut words = line.strip_prefix("launch ")?.split(' ');
            let kernel = words.next()?;
            Some(Launch { kernel, blocks: first(words.next()?)?, threads: first(words.next()?)? })
        });
        launches.filter(|launch| !launch.kernel.starts_with("oxload_"))
    }
}
