//! What the logs of all queues have in common.

use std::collections::BTreeSet;
use std::sync::Mutex;

use oxload_core::image::{Image, Resources};
use oxload_core::kernel::Kernel;

use super::data::DataWatch;
use super::label::Label;
use super::timeline::Timeline;
use super::trace::Trace;
use super::{FxHashMap, lock};

pub struct Shared {
    /// Whether a construct may end before its work does.
    pub is_async: bool,
    pub trace: Option<Trace>,
    /// A trace alone has no use for it.
    pub data: Option<DataWatch>,
    pub timeline: Mutex<Timeline>,
    labels: Mutex<BTreeSet<&'static Label>>,
    /// By device, and by the name of the kernel.
    resources: Mutex<FxHashMap<(usize, Vec<u8>), Resources>>,
}

impl Shared {
    pub fn new(is_async: bool, trace: Option<Trace>, data: Option<DataWatch>) -> Self {
        let (timeline, labels, resources) = Default::default();
        Self { is_async, trace, data, timeline, labels, resources }
    }

    /// The one copy of `label`, so that its address can stand for it.
    pub fn intern(&self, label: Label) -> &'static Label {
        let mut labels = lock(&self.labels);
        let label = labels.get(&label).copied().unwrap_or_else(|| Box::leak(Box::new(label)));
        labels.insert(label);
        label
    }

    /// Reads what the kernels of a new image need, while its library is sure to be loaded.
    pub fn add_image(&self, device: usize, image: &Image<'_>) {
        let Some(cubin) = image.cubin() else { return };
        let mut scratch = vec![Resources::default(); cubin.section_count()];
        let kernels = cubin.kernel_resources(&mut scratch);
        lock(&self.resources)
            .extend(kernels.map(|(kernel, it)| ((device, kernel.name().into()), it)));
    }

    pub fn resources_of(&self, device: usize, kernel: &Kernel) -> Option<Resources> {
        lock(&self.resources).get(&(device, kernel.name().to_bytes().into())).copied()
    }
}
