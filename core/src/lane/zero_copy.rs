//! A lane's [`Window`]: the memory that needs no copies.

use super::Lane;
use crate::memory::{Block, Window};

impl Lane<'_> {
    /// Gives it a window, if the device allows, and the signal that a region in one ends with.
    pub(crate) fn open_window(&mut self) {
        self.window = Window::open(self.device);
        self.signal.prepare(self.device);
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

    /// Does without the window, as a block is to outlive its construct.
    #[cold]
    pub(crate) fn give_up_window(&mut self) {
        self.occupied_window = self.window.take().or(self.occupied_window.take());
    }

    /// Takes back every block that it has lent, none of which may be in use.
    #[inline]
    pub(crate) fn reclaim_window(&mut self) {
        if self.occupied_window.is_some() {
            self.window = self.occupied_window.take();
        }
        if let Some(window) = &mut self.window {
            window.reclaim();
        }
    }
}
