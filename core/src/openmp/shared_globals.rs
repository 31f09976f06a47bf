//! `declare target` variables that several images define, and that the host's loader has merged.

use allocator_api2::vec::Vec;

use super::Descriptor;
use crate::base::journal::Outcome;
use crate::base::loaded::LoadedFile;
use crate::base::storage::{Heap, List};
use crate::image::{Image, ImageError};
use crate::region::DataEnvironment;
use crate::{Error, Result, Text};

/// Returns a copy of `image` that is patched to use earlier images' variables, if it shares any.
/// Each variable that cannot be rebound is reported, with the library that `owner_of` gives.
pub(super) fn bind_to_earlier<'d>(
    environment: &DataEnvironment<'_>,
    image: &Image<'_>,
    library: &Descriptor,
    owner_of: impl Fn(usize) -> Option<&'d Descriptor>,
) -> Result<Option<Vec<u8, Heap>>> {
    let device = environment.device();
    let (heap, cubin) = (device.services().heap, image.cubin().zip(device.properties().sm));
    let mut bound = List::new(heap, 0)?;
    for (entry, name) in library.variables()? {
        let Some(address) = environment.global_at(entry.address) else { continue };
        let symbol = cubin.and_then(|(cubin, sm)| {
            cubin.globals().find(|it| it.c_name() == name).filter(|it| cubin.can_bind(it, sm))
        });
        if let Some(symbol) = symbol {
            bound.push((symbol.index(), address as u64))?;
        } else if !is_constant(entry.address) {
            let files = [owner_of(entry.address), Some(library)].map(path_of);
            device.record(
                Error::SharedGlobal { name: name.into(), files },
                Outcome::Recovered,
                Text::NONE,
            );
        }
    }
    let Some((cubin, _)) = cubin.filter(|_| !bound.is_empty()) else { return Ok(None) };
    bound.sort_unstable();
    let mut copy = Vec::new_in(heap);
    copy.try_reserve_exact(image.bytes().len()).map_err(|_| Error::HeapExhausted)?;
    copy.extend_from_slice(image.bytes());
    let address_of = |index| Some(bound[bound.binary_search_by_key(&index, |it| it.0).ok()?].1);
    cubin.bind(&mut copy, address_of).ok_or(ImageError::BrokenSectionTable)?;
    Ok(Some(copy))
}

fn is_constant(address: usize) -> bool {
    LoadedFile::find_map(|file| file.is_constant(address).then_some(())).is_some()
}

fn path_of(library: Option<&Descriptor>) -> Text {
    let file = library.and_then(|it| LoadedFile::at(core::ptr::from_ref(it) as usize));
    file.map_or(Text::NONE, |file| file.path)
}
