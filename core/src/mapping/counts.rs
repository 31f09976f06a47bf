//! OpenMP's reference counts.

/// A mapping lives while either count is above zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// Ordinary references; `usize::MAX` stands for infinity.
    pub dynamic: usize,
    /// References with `ompx_hold`, which an ordinary `delete` cannot clear.
    pub hold: usize,
    /// The number of [`Reference::Shared`] references, which together count as 1 in `dynamic`.
    sharers: u32,
    /// How many of the ordinary references are [`Reference::Pointer`].
    pointers: u32,
}

/// A kind of reference. LLVM takes `Shared` and `Pointer` references and never drops them. We count
/// them separately, so that dropping one never removes an ordinary reference.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reference {
    /// Taken by an ordinary `map` clause.
    Dynamic,
    /// Taken by a `map` clause with `ompx_hold`.
    Hold,
    /// Taken by a mapper on its struct, or by a member that is mapped without its struct. Only the
    /// one that creates the mapping increments the count.
    Shared,
    /// Taken on a global pointer `p` by `map(p[0:n])`, before clang 22.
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

    /// Adds a reference, and returns whether it did. A `Shared` one is not added to a mapping that
    /// has references of other kinds only.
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
