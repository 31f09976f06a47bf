//! Takes a construct's items from the compiler, and with them the promise that their memory is valid.

#![allow(unsafe_code, reason = "it turns the compiler's addresses into ranges")]

use super::Region;
use crate::base::HostRange;
use crate::base::journal::Outcome;
use crate::base::loaded::LoadedFile;
use crate::image::Abi;
use crate::mapping::{Construct, Item, MapType, Rows, Section, Slot, WORD};
use crate::{Error, Result};

impl Region<'_, '_> {
    /// Adds an item.
    ///
    /// # Safety
    ///
    /// The host memory that it describes, with the pointer at its base and any dimension records,
    /// must stay valid until the construct is over.
    #[inline(always)]
    pub unsafe fn push(&mut self, item: Item) -> Result<()> {
        // SAFETY: the item's memory stays valid until the construct is over.
        unsafe {
            if item.kind.contains(MapType::NON_CONTIGUOUS) {
                return self.add_section(item);
            }
            self.add_implied_pointer(&item)?;
            self.add(item, Rows::ONE, false).map(drop)
        }
    }

    /// Adds an item that a user-defined mapper expands through
    /// [`push_component`](Self::push_component). It maps nothing itself, but still needs a device
    /// address.
    ///
    /// # Safety
    ///
    /// As for [`push`](Self::push).
    pub unsafe fn push_replaced(&mut self, item: Item) -> Result<()> {
        // The mapper has already copied `present` and `delete` to the components they apply to.
        let kind = (item.kind | MapType::MAPPER) - (MapType::PRESENT | MapType::DELETE);
        // SAFETY: this only shortens `item`, whose memory stays valid until the construct is over.
        unsafe { self.add(Item { bytes: 0, kind, ..item }, Rows::ONE, false) }?.declared_bytes =
            item.bytes;
        Ok(())
    }

    /// Adds an item produced by a user-defined mapper. The first one of each mapper call
    /// (`is_first`) covers the whole struct or array.
    ///
    /// # Safety
    ///
    /// As for [`push`](Self::push).
    #[inline]
    pub unsafe fn push_component(&mut self, mut item: Item, is_first: bool) -> Result<()> {
        item.kind -= MapType::TARGET_PARAM | MapType::RETURN_PARAM;
        // SAFETY: the item's memory stays valid until the construct is over.
        unsafe {
            self.add_implied_pointer(&item)?;
            item.kind.set(MapType::MAPPER, is_first);
            self.add(item, Rows::ONE, true).map(drop)
        }
    }

    /// Makes the slot of an item, whose memory must be as for [`push`](Self::push).
    #[inline(always)]
    unsafe fn add(&mut self, item: Item, rows: Rows, is_component: bool) -> Result<&mut Slot> {
        let Item { base, begin, bytes, kind, .. } = item;
        let is_possible =
            |&bytes: &usize| isize::try_from(bytes).is_ok() && begin.checked_add(bytes).is_some();
        let extent =
            rows.extent(bytes).filter(is_possible).or(kind.contains(MapType::LITERAL).then_some(0));
        let extent = extent.ok_or(Error::BadRange(item.variable()))?;
        // An `ATTACH` item has its pointer's size, which for a Fortran descriptor is over a word.
        let pointer_bytes = if kind.contains(MapType::ATTACH) { bytes.max(WORD) } else { WORD };
        let pointer_bytes =
            if kind.is_indirect() { pointer_bytes.min(usize::MAX - base) } else { 0 };
        // SAFETY: whichever of them the item's kind has copied is valid until the construct is over.
        let (memory, pointer) =
            unsafe { (HostRange::new(begin, extent), HostRange::new(base, pointer_bytes)) };
        let state = &mut *self.state;
        let index = state.slots.push_with(|| Slot {
            item,
            declared_bytes: bytes,
            is_component,
            host_base: base,
            device_base: None,
            rows,
            memory,
            pointer,
            mapping_use: None,
            pointer_use: None,
            private: None,
            is_read_ahead: false,
        })?;
        let slot = &mut state.slots[index];
        // A pointer that is only to be attached is read once it is known to be mapped. Otherwise it
        // may be a local variable that has gone since its `nowait` construct was reached.
        if matches!(state.construct, Construct::Target | Construct::Enter) && !kind.only_attaches()
        {
            slot.resolve_base();
        }
        Ok(slot)
    }

    /// Maps the pointer of a section, which clang before 22 passes no item for: `map(p[0:n])` for a
    /// global `p` arrives as one `PTR_AND_OBJ` item, as does any `map(p, p[0:n])` from clang 19.
    /// LLVM maps `p` for both, and programs rely on it. A `target` gets the pointer by value.
    #[inline(always)]
    unsafe fn add_implied_pointer(&mut self, item: &Item) -> Result<()> {
        let Item { base, kind, name, .. } = *item;
        if !kind.implies_pointer()
            || !matches!(self.state.construct, Construct::Enter | Construct::Exit)
        {
            return Ok(());
        }
        // On a data construct, only `TARGET_PARAM` tells `map(p, p[0:n])` from `map(p[0:n])`.
        let is_named = kind.contains(MapType::TARGET_PARAM);
        let mut kind = kind & (MapType::DELETE | MapType::HOLD);
        kind.set(MapType::IMPLIED_POINTER, !is_named);
        // SAFETY: the pointer at the base is part of the item's memory.
        unsafe { self.add(Item { base, begin: base, bytes: WORD, kind, name }, Rows::ONE, true) }
            .map(drop)
    }

    /// Adds a strided section, as items with evenly spaced rows.
    #[inline(never)]
    unsafe fn add_section(&mut self, item: Item) -> Result<()> {
        let site = self.state.site;
        let parent =
            item.kind.parent().and_then(|parent| self.slots().get(parent)).map(|it| it.item);
        // For a struct member, clang 16 and 19 pass neither a size nor dimension records.
        if item.bytes == 0 && item.kind.parent().is_none() {
            return Ok(());
        }
        // SAFETY: if the item has a size, it starts at the dimension records.
        let record = |index| unsafe { (item.begin as *const [usize; 3]).add(index).read() };
        // The linked libomptarget only hints at the compiler's release, so also try without it.
        let abi = LoadedFile::llvm_release_at(site).and_then(Abi::of_release);
        let read =
            || Section::read(&item, abi, record).or_else(|| Section::read(&item, None, record));
        let base = match item.base {
            // SAFETY: the base of an indirect item is the address of a pointer.
            at @ 1.. if item.kind.is_indirect() => unsafe { (at as *const usize).read_unaligned() },
            base => base,
        };
        let section = (item.bytes > 0).then(read).flatten();
        let Some((begin, section)) = section.and_then(|it| Some((it.locate(base, parent)?, it)))
        else {
            self.environment.device().record(
                Error::UnreadableSection(item.variable()),
                Outcome::Recovered,
                site,
            );
            return Ok(());
        };
        // SAFETY: every row lies inside the array that the item describes.
        section.split(item, begin, &mut |row, rows| unsafe { self.add(row, rows, false) }.map(drop))
    }
}
