//! What a report can look up about the front end's open devices.

use std::sync::OnceLock;

use oxload_core::device::{Allocations, Device};
use oxload_core::region::DataEnvironment;

/// An open device, and what the program has on it.
#[derive(Clone, Copy)]
pub struct Holdings {
    /// The device.
    pub device: &'static Device,
    /// Memory that was asked for by size.
    pub allocations: &'static Allocations<'static>,
    /// The mappings, unless LLVM keeps them.
    pub environment: Option<&'static DataEnvironment<'static>>,
}

static SURVEY: OnceLock<fn() -> Vec<Holdings>> = OnceLock::new();

/// Tells reports how to list the open devices.
pub fn survey_with(survey: fn() -> Vec<Holdings>) {
    SURVEY.get_or_init(|| survey);
}

/// The device with this number if it is open, or with `None` every open device.
pub fn of(device: Option<usize>) -> impl Iterator<Item = Holdings> {
    let all = SURVEY.get().into_iter().flat_map(|survey| survey());
    all.filter(move |open| device.is_none_or(|number| number == open.device.number()))
}
