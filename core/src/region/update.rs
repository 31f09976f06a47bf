//! `target update`: copies that change no mapping.

use super::work::Work;
use super::{DataEnvironment, MapType};
use crate::event::{Change, Counting};
use crate::{Error, Result};

impl<'d> Work<'d> {
    pub(super) fn update(&mut self, environment: &DataEnvironment<'d>) -> Result<()> {
        let mut table = environment.lock();
        self.holds.begin(&mut table);
        for slot in self.slots.iter().filter(|slot| slot.item.kind.is_counted()) {
            let (kind, item) = (slot.item.kind, slot.item.variable());
            let found = if item.bytes > 0 {
                table.containing(slot.range())
            } else {
                table.pointed_to(item.begin)
            };
            let Some(id) = found else {
                if kind.contains(MapType::PRESENT) && !environment.shares_host_memory() {
                    return Err(Error::NotPresent { item, motion: true });
                }
                continue;
            };
            let index = self.holds.take(&mut table, id, None)?;
            self.holds.note(Change::Found, Counting::Unchanged, &table[id].mapping, &slot.item);
            let hold = &mut self.holds.list[index];
            if kind.contains(MapType::TO) {
                self.plan.upload(&table, slot, hold)?;
            }
            if slot.is_copied_back() {
                // SAFETY: `push` had the host's memory vouched for.
                unsafe { self.plan.download(&table, slot, hold) }?;
            }
        }
        if self.defer(&mut table)? {
            return self.let_go(table);
        }
        self.adopt_deferred(&mut table)?;
        self.complete(environment, table)
    }
}
