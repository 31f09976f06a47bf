//! A lane's [`Window`]: the memory that needs no copies.

use super::Lane;
use crate::memory::{Block, Window};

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

    #[inline]
    pub(super) fn window_in_use(&mut self) -> Option<&mut Window> {
        self.window.as_mut().filter(|window| window.is_in_use())
    }

    /// Ends the loans. If `is_occupied` finds a block still in use, the lane loses its window.
    #[inline]
    pub(crate) fn reclaim_window(&mut self, is_occupied: impl FnOnce() -> bool) {
        let device = self.device;
        let Some(window) = self.window_in_use() else { return };
        if !is_occupied() {
            window.reclaim(device);
        } else if let Some(window) = self.window.take() {
            window.forfeit(device);
        }
    }
}
