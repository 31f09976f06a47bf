//! Recovers the pointer that clang 19 folds into its section.
//!
//! `map(p, p[0:n])` arrives as one [`PTR_AND_OBJ`](MapType::PTR_AND_OBJ) item, and so does
//! `map(p[0:n])` for a global `p`, which must not be mapped. Where the pointer lies tells them apart.

use super::item::WORD;
use super::work::Work;
use super::{Construct, Item, MapType, Rows};
use crate::Result;
use crate::loaded::LoadedFile;

impl Work<'_> {
    /// Adds an item for the pointer at the base of `item`, if the program's clauses named it.
    /// A `target` needs none, as its kernel gets the pointer by value.
    ///
    /// # Safety
    ///
    /// As for [`Region::push`](super::Region::push).
    pub(super) unsafe fn unfold_pointer(&mut self, item: &Item) -> Result<()> {
        let Item { base, kind, name, .. } = *item;
        let is_named = matches!(self.construct, Construct::Enter | Construct::Exit)
            && item.bytes > 0
            && kind.parent().is_none()
            && !self.slots.last().is_some_and(|outer| outer.range().contains(&base))
            && LoadedFile::at(base).is_none();
        if is_named {
            let kind = kind & (MapType::DELETE | MapType::HOLD);
            let pointer = Item { base, begin: base, bytes: WORD, kind, name };
            // SAFETY: the caller vouches for the pointer.
            unsafe { self.push(pointer, Rows::ONE, true) }?;
        }
        Ok(())
    }
}
