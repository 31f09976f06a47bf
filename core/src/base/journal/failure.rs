//! Failure records. Each copies its name, so it stays readable after the module is unloaded.

use super::{Outcome, Record};
use crate::{Error, Text};

/// What the [`name`](Failure::name) of a failure refers to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    /// It is empty.
    Nothing,
    /// The kernel or global that was looked up.
    Symbol,
    /// The kernel that was to be launched.
    Kernel,
    /// The last kernel launched on the queue, and not known to have ended. Faults are reported
    /// asynchronously, so an earlier kernel, or one in another queue, may be the cause.
    LastKernel,
    /// The dynamic loader's reason for refusing an image.
    Loader,
}

/// A record from a device's journal. It borrows nothing, and `oxload_text::Described` shows it.
///
/// ```
/// # use oxload_core::embed::{Capacities, Device, Source};
/// # use oxload_core::Error;
/// # let mut arena = Box::new_uninit_slice(1 << 20);
/// # let device = Device::open(Source::Host, &Capacities::default(), &mut arena)?;
/// assert!(device.allocate::<u8>(1 << 60).is_err());
/// let failure = device.take_failure().unwrap();
/// assert_eq!(failure.error, Error::OutOfMemory(1 << 60));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Failure {
    /// The cause. A [`Text`](crate::Text) in it stands for [`name`](Self::name), and is never read.
    pub error: Error,
    /// Whether the call recovered, so that its caller got no error.
    pub is_recovered: bool,
    /// What its name refers to.
    pub subject: Subject,
    name: Name,
    origin: (Outcome, Option<usize>, Text),
}

impl Failure {
    pub(crate) fn new(record: Record, subject: Subject, name: &[u8]) -> Self {
        let Record { error, outcome, device, site } = record;
        let (is_recovered, name) = (outcome != Outcome::Failed, Name::new(name));
        Self { error, is_recovered, subject, name, origin: (outcome, device, site) }
    }

    pub(super) fn record(&self) -> Record {
        let (outcome, device, site) = self.origin;
        Record { error: self.error, outcome, device, site }
    }

    /// The name that goes with it. One of over 510 bytes is cut short, and ends in `...`.
    pub fn name(&self) -> &[u8] {
        self.name.get()
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::new(Record::failed(error), Subject::Nothing, b"")
    }
}

/// A copy of a symbol.
#[derive(Clone, Copy)]
pub(crate) struct Name {
    length: u16,
    bytes: [u8; Self::LONGEST],
}

impl Name {
    const LONGEST: usize = 510;

    pub(crate) fn new(name: &[u8]) -> Self {
        let mut copy = Self { length: 0, bytes: [0; Self::LONGEST] };
        copy.set(name);
        copy
    }

    #[inline]
    pub(crate) fn set(&mut self, name: &[u8]) {
        let length = name.len().min(Self::LONGEST);
        self.bytes[..length].copy_from_slice(&name[..length]);
        if length < name.len() {
            self.bytes[Self::LONGEST - 3..].fill(b'.');
        }
        self.length = length as u16;
    }

    #[inline]
    pub(crate) fn get(&self) -> &[u8] {
        self.bytes.get(..self.length.into()).unwrap_or_default()
    }
}

impl core::fmt::Debug for Name {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        write!(f, "\"{}\"", self.get().escape_ascii())
    }
}
