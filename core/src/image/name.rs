//! The parts of the names that clang gives to kernels.

use core::str::FromStr;

/// A kernel's or a device function's name, split for display. Look-ups use the whole name.
///
/// ```
/// use oxload_core::image::{KernelName, RegionName};
///
/// assert_eq!(
///     KernelName::split(b"__omp_offloading_fd02_1a2b_main_l30"),
///     KernelName::Region(RegionName { parent: b"main", line: 30, count: None, suffix: b"" }),
/// );
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KernelName<'a> {
    /// `__omp_offloading_<hex>_<hex>_<parent>_l<line>[_<count>][<suffix>]`.
    Region(RegionName<'a>),
    /// `<function>.internalized`: the optimiser's private copy of this function.
    Internalized(&'a [u8]),
    /// Any other name, whole.
    Other(&'a [u8]),
}

/// Where a `target` region stands in the source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RegionName<'a> {
    /// The mangled name of the function around the region.
    pub parent: &'a [u8],
    /// The line of the directive.
    pub line: u32,
    /// Tells apart further regions on the same line.
    pub count: Option<u32>,
    /// What marks a helper of the region, such as `_debug__`. Often empty.
    pub suffix: &'a [u8],
}

impl<'a> KernelName<'a> {
    /// Splits any name.
    pub fn split(name: &'a [u8]) -> Self {
        match name.strip_suffix(b".internalized") {
            Some(function @ [_, ..]) => Self::Internalized(function),
            _ => RegionName::split(name).map_or(Self::Other(name), Self::Region),
        }
    }
}

impl<'a> RegionName<'a> {
    fn split(name: &'a [u8]) -> Option<Self> {
        let rest = skip_id(skip_id(name.strip_prefix(b"__omp_offloading_")?)?)?;
        // The parent may hold `_l` and digits too, but clang's suffixes do not.
        let line_at = rest.windows(3).rposition(|w| matches!(w, [b'_', b'l', b'0'..=b'9']))?;
        let (parent, rest) = rest.split_at_checked(line_at)?;
        let (line, rest) = number(rest.strip_prefix(b"_l")?)?;
        let (count, suffix) = match rest.strip_prefix(b"_").and_then(number) {
            Some((count, suffix)) => (Some(count), suffix),
            None => (None, rest),
        };
        (!parent.is_empty()).then_some(Self { parent, line, count, suffix })
    }
}

/// What follows `<hex>_`.
fn skip_id(text: &[u8]) -> Option<&[u8]> {
    leading(text, u8::is_ascii_hexdigit)?.1.strip_prefix(b"_")
}

/// The decimal number that `text` starts with, and the rest.
pub(super) fn number<T: FromStr>(text: &[u8]) -> Option<(T, &[u8])> {
    let (digits, rest) = leading(text, u8::is_ascii_digit)?;
    Some((str::from_utf8(digits).ok()?.parse().ok()?, rest))
}

/// Splits `text` after its leading bytes of `class`, of which there must be one.
fn leading(text: &[u8], class: fn(&u8) -> bool) -> Option<(&[u8], &[u8])> {
    let length = text.iter().take_while(|byte| class(byte)).count();
    text.split_at_checked(length).filter(|_| length > 0)
}
