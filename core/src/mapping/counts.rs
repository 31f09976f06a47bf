//! OpenMP's reference counts.

/// A mapping lives while either count is above zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// Ordinary references; `usize::MAX` stands for infinity.
    pub dynamic: usize,
    /// References with `ompx_hold`, which an ordinary `delete` cannot clear.
    pub hold: usize,
}

/// One of the two counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reference {
    Dynamic,
    Hold,
}

impl Reference {
    pub(crate) const ALL: [Self; 2] = [Self::Dynamic, Self::Hold];
}

impl Counts {
    /// The counts of a global or of associated memory.
    pub const PERMANENT: Self = Self { dynamic: usize::MAX, hold: 0 };

    pub(crate) fn is_zero(self) -> bool {
        self == Self::default()
    }

    fn finite(&mut self, reference: Reference) -> Option<&mut usize> {
        let count = match reference {
            Reference::Dynamic => &mut self.dynamic,
            Reference::Hold => &mut self.hold,
        };
        (*count != usize::MAX).then_some(count)
    }

    pub(crate) fn add(&mut self, reference: Reference) {
        if let Some(count) = self.finite(reference) {
            *count += 1;
        }
    }

    /// Drops `amount` references, or all if there are fewer.
    pub(crate) fn drop(&mut self, reference: Reference, amount: usize) {
        if let Some(count) = self.finite(reference) {
            *count = count.saturating_sub(amount);
        }
    }
}
