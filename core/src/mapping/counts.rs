//! OpenMP's reference counts.

/// A mapping lives while either count is above zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// Ordinary references; `usize::MAX` stands for infinity.
    pub dynamic: usize,
    /// References with `ompx_hold`, which an ordinary `delete` cannot clear.
    pub hold: usize,
    /// How many [`Reference::Shared`] make up one of the ordinary references.
    sharers: u32,
    /// How many of the ordinary references are [`Reference::Pointer`].
    pointers: u32,
}

/// A kind of reference. LLVM takes the last two and never drops them. They are told apart from
/// the others so that dropping one never costs the program a reference that it would have kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reference {
    Dynamic,
    Hold,
    /// A mapper's to its struct, or a member's that is mapped apart from its struct. Only the one
    /// that makes the mapping adds to the count.
    Shared,
    /// That of `map(p[0:n])` to a global `p`, before clang 22.
    Pointer,
}

impl Reference {
    pub(crate) const ALL: [Self; 4] = [Self::Dynamic, Self::Hold, Self::Shared, Self::Pointer];
}

impl Counts {
    /// The counts of a global or of associated memory.
    pub const PERMANENT: Self = Self { dynamic: usize::MAX, hold: 0, sharers: 0, pointers: 0 };

    pub(crate) fn is_zero(self) -> bool {
        self.dynamic == 0 && self.hold == 0
    }

    pub(crate) fn total(self) -> usize {
        self.dynamic.saturating_add(self.hold)
    }

    /// Returns whether it took a reference. It takes no shared one to what another kind mapped.
    #[inline(always)]
    pub(crate) fn add(&mut self, reference: Reference) -> bool {
        match reference {
            Reference::Hold => self.hold += 1,
            Reference::Shared if self.sharers > 0 => self.sharers = self.sharers.saturating_add(1),
            Reference::Shared if !self.is_zero() => return false,
            Reference::Shared => (self.dynamic, self.sharers) = (1, 1),
            Reference::Dynamic | Reference::Pointer => {
                self.dynamic = self.dynamic.saturating_add(1);
                self.pointers =
                    self.pointers.saturating_add((reference == Reference::Pointer).into());
            }
        }
        true
    }

    /// Drops `amount` references, or all if there are fewer or it is `u32::MAX`.
    #[inline(always)]
    pub(crate) fn drop(&mut self, reference: Reference, amount: u32) {
        let fewer = |count: usize, amount: u32| match amount {
            u32::MAX => 0,
            _ => count.saturating_sub(amount as usize),
        };
        let dynamic = match reference {
            Reference::Hold => return self.hold = fewer(self.hold, amount),
            Reference::Dynamic => amount,
            Reference::Shared => {
                let had_any = self.sharers > 0;
                self.sharers = self.sharers.saturating_sub(amount);
                (had_any && self.sharers == 0).into()
            }
            Reference::Pointer => {
                let dropped = amount.min(self.pointers);
                self.pointers -= dropped;
                dropped
            }
        };
        if self.dynamic != Self::PERMANENT.dynamic {
            self.dynamic = fewer(self.dynamic, dynamic);
        }
        if self.dynamic == 0 {
            (self.sharers, self.pointers) = (0, 0);
        }
    }
}
