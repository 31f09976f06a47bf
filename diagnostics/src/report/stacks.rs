//! `OFFLOAD_TRACK_NUM_KERNEL_LAUNCH_TRACES`: the host stacks that made the recent launches.

use std::sync::LazyLock;

use heapless::HistoryBuf;
use oxload_core::Text;
use oxload_core::base::journal::{LAUNCHES, Launched};
use oxload_core::base::sync::Mutex;
use oxload_core::device::Device;
use oxload_core::device::activity::Activity;

use crate::fault::HostStack;
use crate::output::Page;
use crate::settings;

/// The most launches that a report lists.
pub(super) const MOST: usize = 8;

static WANTED: LazyLock<usize> =
    LazyLock::new(|| settings::count("OFFLOAD_TRACK_NUM_KERNEL_LAUNCH_TRACES").unwrap_or(0));
static RECORDED: LazyLock<Box<Mutex<HistoryBuf<Recorded, LAUNCHES>>>> = LazyLock::new(Box::default);

#[derive(Clone)]
struct Recorded {
    kernel: Text,
    device: usize,
    stack: HostStack,
}

/// How many of the recent launches are shown with their stack.
pub fn wanted() -> usize {
    *WANTED
}

/// Remembers the stack of a launch.
pub fn notify(device: &Device, activity: &Activity<'_>) {
    if let (Activity::Launch { kernel, .. }, 1..) = (activity, wanted()) {
        let (kernel, stack) = (kernel.name().into(), HostStack::capture());
        RECORDED.lock().write(Recorded { kernel, device: device.number(), stack });
    }
}

/// The stacks that a report has not shown yet, oldest first.
pub(super) struct Stacks(Vec<Recorded>);

impl Stacks {
    pub(super) fn recorded() -> Self {
        let recorded = (wanted() > 0).then(|| RECORDED.lock().oldest_ordered().cloned().collect());
        Self(recorded.unwrap_or_default())
    }

    /// Writes the newest remaining stack that launched this kernel.
    pub(super) fn write(&mut self, page: &mut Page, launch: &Launched) {
        let is_it = |it: &Recorded| (it.kernel, it.device) == (launch.kernel, launch.device);
        let Some(position) = self.0.iter().rposition(is_it) else { return };
        page.detail("launched from:");
        for (level, frame) in self.0.remove(position).stack.callers().iter().enumerate() {
            page.detail(format_args!("#{level} {frame}"));
        }
    }
}
