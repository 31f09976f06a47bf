//! The records of a cubin's `.nv.info` and `.nv.compat` sections.

use core::iter;

/// The format of an attribute whose value is the length of the data after it.
const SIZED: u8 = 4;

/// Each attribute's id and value, up to the first that is cut short.
pub fn attributes(mut section: &[u8]) -> impl Iterator<Item = (u8, &[u8])> {
    iter::from_fn(move || {
        let (head @ &[format, id, low, high], rest) = section.split_first_chunk()?;
        let value;
        (value, section) = match format {
            SIZED => rest.split_at_checked(u16::from_le_bytes([low, high]).into())?,
            _ => (&head[2..], rest),
        };
        Some((id, value))
    })
}
