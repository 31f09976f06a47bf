//! Passes the compiler's map items to a region, and expands those that have a mapper.

use std::ffi::c_char;

use oxload_core::mapping::{Item, MapType};
use oxload_core::region::Region;
use oxload_core::{Result, Text};

use crate::kernel_arguments::Arrays;

/// The handle for one call of a mapper. A zeroed one only counts components, like LLVM's empty
/// `MapperComponentsTy`.
#[repr(C)]
struct Expansion<'r, 's, 'e> {
    sink: Option<&'r mut (&'s mut Region<'e, 'static>, Result<()>)>,
    components: u64,
}

impl Arrays {
    /// Gives `region` the first `count` items.
    ///
    /// # Safety
    ///
    /// The arrays, and the memory that they describe, must be the compiler's for this construct.
    #[inline(always)]
    pub(super) unsafe fn push_to(
        &self,
        region: &mut Region<'_, 'static>,
        count: usize,
    ) -> Result<()> {
        for index in 0..count {
            // SAFETY: each non-null array has `count` values, and each item's memory is valid until
            // the construct ends.
            unsafe {
                let name =
                    if self.names.is_null() { std::ptr::null() } else { *self.names.add(index) };
                let mapper = if self.mappers.is_null() { None } else { *self.mappers.add(index) };
                let (base, begin, bytes) =
                    (*self.bases.add(index), *self.begins.add(index), *self.sizes.add(index));
                let kind = MapType::from_bits_retain(*self.kinds.add(index));
                let item = Item { base, begin, bytes, kind, name: Text::new(name) };
                match mapper.filter(|_| {
                    !kind.intersects(MapType::LITERAL | MapType::PRIVATE | MapType::ATTACH)
                }) {
                    None => region.push(item)?,
                    Some(mapper) => {
                        let mut sink = (&mut *region, Ok(()));
                        let mut expansion = Expansion { sink: Some(&mut sink), components: 0 };
                        mapper((&raw mut expansion).cast(), base, begin, bytes, kind.bits(), name);
                        sink.1?;
                        region.push_replaced(item)?;
                    }
                }
            }
        }
        Ok(())
    }

    /// Writes the device addresses that `use_device_ptr` and `use_device_addr` asked for.
    ///
    /// # Safety
    ///
    /// `region` must have got its items from these arrays.
    pub(super) unsafe fn return_addresses(&self, region: &Region<'_, 'static>) {
        for (index, slot) in region.slots().iter().filter(|slot| !slot.is_component).enumerate() {
            if slot.item.kind.contains(MapType::RETURN_PARAM) {
                // SAFETY: each item gave one slot that is not a component, in order.
                unsafe { self.bases.add(index).write(region.returned_address(slot)) };
            }
        }
    }
}

/// A mapper adds the result to each 16-bit `MEMBER_OF` field, which the true count could overflow.
/// Members are placed by address, so only zero or non-zero matters, and the count saturates.
#[unsafe(no_mangle)]
extern "C" fn __tgt_mapper_num_components(expansion: &Expansion<'_, '_, '_>) -> i64 {
    expansion.components.min(u8::MAX.into()).cast_signed()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_push_mapper_component(
    expansion: &mut Expansion<'_, '_, '_>,
    base: usize,
    begin: usize,
    bytes: usize,
    kind: u64,
    name: *const c_char,
) {
    let component =
        Item { base, begin, bytes, kind: MapType::from_bits_retain(kind), name: Text::new(name) };
    if let Some((region, result @ Ok(()))) = expansion.sink
        // SAFETY: the compiler's mapper describes memory that belongs to the replaced item.
        && let Err(error) = unsafe { region.push_component(component, expansion.components == 0) }
    {
        *result = Err(error);
    }
    expansion.components += 1;
}
