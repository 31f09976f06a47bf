//! Maps the pointer of a section, which clang before 22 passes no item for.
//!
//! `map(p[0:n])` for a global `p` arrives as one [`PTR_AND_OBJ`](MapType::PTR_AND_OBJ) item, and so
//! does any `map(p, p[0:n])` from clang 19. LLVM maps `p` for both, and programs rely on it.

#![allow(unsafe_code, reason = "it adds an item for another's pointer")]

use super::work::ConstructState;
use crate::Result;
use crate::mapping::{Construct, Item, MapType, Rows, WORD};

impl ConstructState<'_> {
    /// Adds an item that maps the pointer at `item.base`. A `target` needs none: its kernel gets
    /// the pointer by value, and the mapping would end with the construct.
    ///
    /// # Safety
    ///
    /// As for [`Region::push`](super::Region::push).
    #[inline(never)]
    pub(super) unsafe fn unfold_pointer(&mut self, item: &Item) -> Result<()> {
        if !matches!(self.construct, Construct::Enter | Construct::Exit) {
            return Ok(());
        }
        let Item { base, kind, name, .. } = *item;
        // On a data construct, only `TARGET_PARAM` tells `map(p, p[0:n])` from `map(p[0:n])`.
        let is_named = kind.contains(MapType::TARGET_PARAM);
        let mut kind = kind & (MapType::DELETE | MapType::HOLD);
        kind.set(MapType::IMPLIED_POINTER, !is_named);
        let pointer = Item { base, begin: base, bytes: WORD, kind, name };
        // SAFETY: the pointer at `item.base` is part of what `item` describes, so it stays valid
        // until the construct ends.
        unsafe { self.push(pointer, Rows::ONE, true) }.map(drop)
    }
}
