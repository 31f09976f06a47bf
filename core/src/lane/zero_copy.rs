//! A lane's [`Window`]: the memory that needs no copies.

use core::time::Duration;

use super::Lane;
use crate::Result;
use crate::memory::{Block, Window};

/// A region that takes longer than this has little to gain from the window, and much to lose.
pub(crate) const SHORT_REGION: Duration = Duration::from_micros(200);

impl Lane<'_> {
    /// Gives it a window, if the device allows.
    pub(crate) fn open_window(&mut self) {
        self.window = Window::open(self.device);
    }

    pub(crate) fn has_window(&self) -> bool {
        self.window.is_some()
    }

    /// A block of the window, until [`reclaim_window`](Self::reclaim_window).
    pub(crate) fn lend(&mut self, bytes: usize, align: usize) -> Option<Block> {
        self.window.as_mut()?.lend(bytes, align)
    }

    /// Whether `address` is in such a block, which this thread can then use as it is.
    #[inline]
    pub(super) fn has_lent(&self, address: usize) -> bool {
        self.window.as_ref().is_some_and(|window| window.holds(address))
    }

    /// Ends the loans. If `is_occupied` finds a block still in use, the lane loses its window.
    #[inline]
    pub(crate) fn reclaim_window(&mut self, is_occupied: impl FnOnce() -> bool) {
        let Some(window) = self.window.as_mut().filter(|window| window.is_in_use()) else { return };
        if !is_occupied() {
            window.reclaim(self.device);
        } else if let Some(window) = self.window.take() {
            window.forfeit(self.device);
        }
    }

    /// Waits for the stream. A kernel that overstays in the window gets it moved to the device.
    #[inline]
    pub(super) fn wait_for_stream(&mut self) -> Result<()> {
        let (channel, backend) = (&self.progress.channel, self.device.backend());
        if let Some(window) = self.window.as_mut().filter(|window| window.is_in_use()) {
            if channel.wait_up_to(backend, SHORT_REGION)? {
                return Ok(());
            }
            window.evacuate(self.device);
        }
        channel.wait(backend)
    }
}
