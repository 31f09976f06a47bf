//! What a construct maps.

use core::ops::Range;

use super::Reference;
use crate::base::HostRange;
use crate::base::journal::{Argument, Passing};
use crate::pool::Block;
use crate::{Text, Variable};

pub(crate) const WORD: usize = size_of::<usize>();

bitflags::bitflags! {
    /// The compiler's flags for one item.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct MapType: u64 {
        /// Copy to the device when the mapping is made.
        const TO = 0x1;
        /// Copy from the device when the mapping is removed.
        const FROM = 0x2;
        /// Copy regardless of the reference counts.
        const ALWAYS = 0x4;
        /// Drop every reference.
        const DELETE = 0x8;
        /// The base is the address of a pointer, which is attached to the range.
        const PTR_AND_OBJ = 0x10;
        /// The kernel has a parameter for this item.
        const TARGET_PARAM = 0x20;
        /// Return the device address, for `use_device_ptr` or `use_device_addr`.
        const RETURN_PARAM = 0x40;
        /// The kernel gets a copy of its own.
        const PRIVATE = 0x80;
        /// The base is a value, which the kernel gets as it is.
        const LITERAL = 0x100;
        /// No clause names it.
        const IMPLICIT = 0x200;
        /// Make a copy even under unified shared memory.
        const CLOSE = 0x400;
        /// It must be mapped already.
        const PRESENT = 0x1000;
        /// `ompx_hold`: use the reference count that `delete` cannot clear.
        const HOLD = 0x2000;
        /// Map nothing: only attach the pointer at the base to the range's start.
        const ATTACH = 0x4000;
        /// If the item is not mapped, use null and not its host address.
        const NULLIFY = 0x8000;
        /// Ours, not the compiler's: the first component of a mapper, or the item that it replaces.
        const MAPPER = 1 << 40;
        /// Ours, not the compiler's: the pointer of a section, which no clause names.
        const IMPLIED_POINTER = 1 << 41;
        /// The range's start points to the dimensions of a strided section.
        const NON_CONTIGUOUS = 1 << 44;
        /// One more than the index of the item that this is a member of.
        const MEMBER_OF = 0xffff << 48;
    }
}

impl MapType {
    pub(crate) fn parent(self) -> Option<usize> {
        ((self.bits() >> 48) as usize).checked_sub(1)
    }

    pub(crate) fn reference(self) -> Reference {
        if self.contains(Self::HOLD) {
            Reference::Hold
        } else if self.contains(Self::MAPPER) {
            Reference::Shared
        } else if self.contains(Self::IMPLIED_POINTER) {
            Reference::Pointer
        } else {
            Reference::Dynamic
        }
    }

    /// Whether the item is a struct member, whose reference its parent item takes.
    pub(crate) fn is_member(self) -> bool {
        self.parent().is_some() && !self.intersects(Self::PTR_AND_OBJ | Self::MAPPER)
    }

    /// Whether the item leaves the reference count of an existing mapping unchanged.
    pub(crate) fn shares_reference(self) -> bool {
        self.is_member() || self.contains(Self::MAPPER)
    }

    /// Whether the item has a mapping, and may take a reference to it.
    pub(crate) fn is_counted(self) -> bool {
        !self.intersects(Self::LITERAL | Self::PRIVATE | Self::ATTACH)
    }

    /// Whether the item also maps its pointer: it is `PTR_AND_OBJ`, and not a member of a struct.
    pub(crate) fn implies_pointer(self) -> bool {
        self & (Self::PTR_AND_OBJ | Self::LITERAL | Self::MEMBER_OF) == Self::PTR_AND_OBJ
    }

    /// Whether the base is the address of a pointer to the real base.
    pub(crate) fn is_indirect(self) -> bool {
        self.intersects(Self::PTR_AND_OBJ | Self::ATTACH) && !self.contains(Self::LITERAL)
    }

    /// Whether the item does nothing unless the pointer at its base is mapped.
    pub(crate) fn only_attaches(self) -> bool {
        self & (Self::ATTACH | Self::PRIVATE) == Self::ATTACH
    }
}

/// The kinds of construct.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Construct {
    /// `target`.
    Target,
    /// `target enter data`, or the start of `target data`.
    Enter,
    /// `target exit data`, or the end of `target data`.
    Exit,
    /// `target update`.
    Update,
}

/// One item of a construct, as the compiler passes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Item {
    /// The start of the object that the range is a part of.
    pub base: usize,
    /// The start of the range.
    pub begin: usize,
    /// Its size.
    pub bytes: usize,
    /// What to do with it.
    pub kind: MapType,
    /// Its name and source location, as the compiler encodes them.
    pub name: Text,
}

impl Item {
    /// Its range and name.
    pub fn variable(&self) -> Variable {
        Variable { begin: self.begin, bytes: self.bytes, name: self.name }
    }
}

/// How often a range is repeated, and how far apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Rows {
    pub(crate) count: usize,
    pub(crate) stride: usize,
}

impl Rows {
    pub(crate) const ONE: Self = Self { count: 1, stride: 0 };

    /// From the start of the first row to the end of the last.
    pub(crate) fn extent(self, bytes: usize) -> Option<usize> {
        self.count.checked_sub(1)?.checked_mul(self.stride)?.checked_add(bytes)
    }
}

/// An item of a construct in progress, with its resolved addresses and mappings.
#[derive(Clone, Copy, Debug)]
pub struct Slot {
    /// What the compiler passed.
    pub item: Item,
    /// The size in the `map` clause. It differs from `item.bytes`, then 0, if a mapper expands it.
    pub declared_bytes: usize,
    /// Whether a user-defined mapper or the runtime added it to the compiler's items.
    pub is_component: bool,
    /// The base on the host, with a pointer's indirection resolved.
    pub host_base: usize,
    /// The base on the device, once the item is mapped; `None` if it has no copy there.
    pub device_base: Option<usize>,
    pub(crate) rows: Rows,
    /// From the start of the first row to the end of the last.
    pub(crate) memory: HostRange,
    /// The pointer or Fortran descriptor at the base of an indirect item. Otherwise it is empty.
    pub(crate) pointer: HostRange,
    /// The index, among the construct's `MappingUse`s, of the mapping that contains the range.
    pub(crate) mapping_use: Option<usize>,
    /// Likewise for the mapping that contains the pointer to attach.
    pub(crate) pointer_use: Option<usize>,
    /// Device memory to free when the construct ends, such as a `firstprivate` copy.
    pub(crate) private: Option<Block>,
    /// Whether its download to the staging buffer was queued right after the kernel.
    pub(crate) is_read_ahead: bool,
}

impl Slot {
    /// What the kernel gets for this item, and what `use_device_ptr` gives. Something that is
    /// not mapped keeps its host address, which may be one that the device can reach.
    pub fn value(&self) -> usize {
        let unmapped = if self.item.kind.contains(MapType::NULLIFY) { 0 } else { self.host_base };
        self.device_base.unwrap_or(unmapped)
    }

    /// Its [`value`](Self::value), with the details that a kernel fault report prints.
    pub(crate) fn argument(&self) -> Argument {
        let (Item { kind, name, .. }, bytes) = (self.item, self.declared_bytes);
        let passing = match (kind.contains(MapType::LITERAL), self.device_base) {
            (true, _) if kind.contains(MapType::IMPLICIT) => Passing::Captured,
            (true, _) => Passing::Named,
            (false, Some(_)) => Passing::Mapped,
            (false, None) => Passing::Unmapped,
        };
        Argument { value: self.value(), passing, bytes, name }
    }

    /// Reads the pointer of an indirect item into `host_base`.
    #[inline]
    pub(crate) fn resolve_base(&mut self) {
        if self.pointer.bytes() > 0 && self.item.base != 0 {
            self.host_base = usize::from_ne_bytes(self.pointer.read());
        }
    }

    /// The kind of reference that the item takes or drops, if any. `is_first` means that no earlier
    /// item of the construct lies in the same mapping: for a member, that it has no parent there.
    #[inline(always)]
    pub(crate) fn reference(&self, is_first: bool) -> Option<Reference> {
        let Item { kind, bytes, .. } = self.item;
        if !kind.intersects(
            MapType::MEMBER_OF | MapType::HOLD | MapType::MAPPER | MapType::IMPLIED_POINTER,
        ) {
            Some(Reference::Dynamic)
        } else if kind.is_member() {
            is_first.then_some(Reference::Shared)
        } else {
            (bytes > 0 || !kind.contains(MapType::MAPPER)).then(|| kind.reference())
        }
    }

    pub(crate) fn is_copied_back(&self) -> bool {
        self.item.kind.contains(MapType::FROM) && self.item.kind.is_counted() && self.item.bytes > 0
    }

    pub(crate) fn range(&self) -> Range<usize> {
        self.memory.address()..self.memory.end()
    }
}
