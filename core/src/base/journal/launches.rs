//! The recent launches, with their arguments.

use heapless::HistoryBuf;

use crate::Text;

/// How many launches the journal remembers, over all devices.
pub const LAUNCHES: usize = 64;
/// How many arguments it remembers, over all launches.
pub const ARGUMENTS: usize = 512;

/// What the value of an [`Argument`] stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Passing {
    /// Unknown: the caller passed a raw word, and not a map item.
    Unknown,
    /// A scalar that the region captured.
    Captured,
    /// A value that a clause named: `firstprivate`, or a pointer in `is_device_ptr`.
    Named,
    /// The address of a copy on the device.
    Mapped,
    /// A pointer for which the device has no copy.
    Unmapped,
}

/// One word that a kernel is called with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Argument {
    /// The word.
    pub value: usize,
    /// What it stands for.
    pub passing: Passing,
    /// The size of the value, or of the mapped section: 0 for a pointer that was only looked up.
    pub bytes: usize,
    /// Its name and source location, if the program was built with `-g`.
    pub name: Text,
}

impl From<usize> for Argument {
    fn from(value: usize) -> Self {
        Self { value, passing: Passing::Unknown, bytes: size_of::<usize>(), name: Text::NONE }
    }
}

/// One launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Launched {
    /// Counts launches from 1.
    pub serial: u64,
    /// The kernel's symbol.
    pub kernel: Text,
    /// The device's number.
    pub device: usize,
    /// Its arguments' positions among all that were ever recorded.
    arguments: (usize, usize),
}

/// The recent launches. Arguments are in a separate ring, so a launch stores only those it has.
#[derive(Clone)]
pub struct Launches {
    launches: HistoryBuf<Launched, LAUNCHES>,
    arguments: HistoryBuf<Argument, ARGUMENTS>,
    launch_count: u64,
    argument_count: usize,
}

impl Launches {
    pub(super) const fn new() -> Self {
        Self {
            launches: HistoryBuf::new(),
            arguments: HistoryBuf::new(),
            launch_count: 0,
            argument_count: 0,
        }
    }

    #[inline]
    pub(super) fn add(&mut self, kernel: Text, device: usize, arguments: &[Argument]) -> u64 {
        let (serial, first) = (self.launch_count + 1, self.argument_count);
        (self.launch_count, self.argument_count) = (serial, first + arguments.len());
        self.arguments.extend_from_slice(arguments);
        let arguments = (first, self.argument_count);
        self.launches.write(Launched { serial, kernel, device, arguments });
        serial
    }

    pub(super) fn clear(&mut self) {
        self.launches.clear();
    }

    /// The launches, newest first.
    pub fn iter(&self) -> impl Iterator<Item = &Launched> {
        self.launches.oldest_ordered().rev()
    }

    /// The arguments of one of these launches, unless later ones have overwritten them.
    pub fn arguments(&self, launch: &Launched) -> Option<impl Iterator<Item = &Argument>> {
        let (first, end) = launch.arguments;
        let offset = first.checked_sub(self.argument_count - self.arguments.len())?;
        Some(self.arguments.oldest_ordered().skip(offset).take(end - first))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_launch_has_its_own_arguments_or_none_after_the_ring_wraps() {
        const EACH: usize = 100;
        let mut launches = Launches::new();
        for launch in 1..=20 {
            let arguments: [_; EACH] = core::array::from_fn(|at| (launch * EACH + at).into());
            launches.add(Text::NONE, 0, &arguments);
        }
        for (age, launch) in launches.iter().enumerate() {
            let first = launch.serial as usize * EACH;
            let kept = launches.arguments(launch);
            let intact = kept.map(|kept| kept.map(|kept| kept.value).eq(first..first + EACH));
            assert_eq!(intact, (age < ARGUMENTS / EACH).then_some(true));
        }
    }
}
