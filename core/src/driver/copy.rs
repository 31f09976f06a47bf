//! What describes a copy.

use crate::base::{DeviceRange, HostRange};

/// Which way a copy goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// From the host to the device.
    Up,
    /// From the device to the host.
    Down,
    /// From device memory to device memory.
    Across,
}

/// One contiguous copy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Span {
    /// The destination.
    pub to: usize,
    /// The source.
    pub from: usize,
    /// The size.
    pub bytes: usize,
}

impl Span {
    /// The copy between `host` and `device` in this direction.
    pub fn between(direction: Direction, host: usize, device: usize, bytes: usize) -> Self {
        match direction {
            Direction::Down => Self { to: host, from: device, bytes },
            Direction::Up | Direction::Across => Self { to: device, from: host, bytes },
        }
    }
}

/// A 2D copy: rows of one size, with a pitch on each side.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Strided {
    /// The first row.
    pub first: Span,
    /// How many rows there are.
    pub count: usize,
    /// From the start of one row of the destination to that of the next.
    pub to_pitch: usize,
    /// The same for the source.
    pub from_pitch: usize,
}

impl Strided {
    /// Whether one copy can have rows of `bytes` at this `pitch`.
    pub fn fits(bytes: usize, pitch: usize) -> bool {
        (bytes..=i32::MAX as usize).contains(&pitch)
    }

    /// Each row.
    pub fn spans(self) -> impl Iterator<Item = Span> {
        let Self { first: Span { to, from, bytes }, count, to_pitch, from_pitch } = self;
        (0..count).map(move |row| Span {
            to: to + row * to_pitch,
            from: from + row * from_pitch,
            bytes,
        })
    }
}

/// An upload or a download between two valid ranges of one size.
#[derive(Clone, Copy)]
pub(crate) struct Transfer {
    pub(crate) is_download: bool,
    pub(crate) host: HostRange,
    pub(crate) device: DeviceRange,
}

impl Transfer {
    pub(crate) fn direction(self) -> Direction {
        if self.is_download { Direction::Down } else { Direction::Up }
    }

    pub(crate) fn span(self) -> Span {
        debug_assert_eq!(self.host.bytes(), self.device.bytes());
        let bytes = self.host.bytes().min(self.device.bytes());
        Span::between(self.direction(), self.host.address(), self.device.address(), bytes)
    }

    /// Up to `bytes` of it, from `offset` on.
    pub(crate) fn part(self, offset: usize, bytes: usize) -> Self {
        Self {
            host: self.host.part(offset, bytes),
            device: self.device.part(offset, bytes),
            ..self
        }
    }
}
