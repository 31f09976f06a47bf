//! `target update`: copies that change no mapping.

use super::DataEnvironment;
use super::state::ConstructState;
use crate::device::activity::{Change, Counting};
use crate::mapping::MapType;
use crate::{Error, Result};

impl<'d> ConstructState<'d> {
    pub(super) fn update(&mut self, environment: &DataEnvironment<'d>) -> Result<()> {
        let (device, has_uploads) = (
            environment.device(),
            self.slots.iter().any(|slot| slot.item.kind.contains(MapType::TO)),
        );
        let is_private =
            has_uploads && !device.has_shared_memory() && !device.has_other_cuda_users();
        if has_uploads {
            self.queue.prepare_uploads()?;
        }
        let mut table = environment.lock();
        self.uses.begin(&mut table);
        for slot in self.slots.iter().filter(|slot| slot.item.kind.is_counted()) {
            let (kind, item) = (slot.item.kind, slot.item.variable());
            let Some(id) = table.present(table.look_up(slot)) else {
                if kind.contains(MapType::PRESENT) && !environment.shares_host_memory() {
                    return Err(Error::NotPresent { item, motion: true });
                }
                continue;
            };
            let index = self.uses.find_or_add(&mut table, id, None)?;
            self.uses.note(Change::Found, Counting::Unchanged, &table[id].mapping, &slot.item);
            let mapping_use = &mut self.uses.list[index];
            if kind.contains(MapType::TO) {
                self.plan.upload(&table, slot, mapping_use)?;
            }
            if slot.is_copied_back() {
                self.plan.download(&table, slot, mapping_use)?;
            }
        }
        if self.defer(environment, &mut table, is_private)? {
            return self.release_uses(table);
        }
        self.adopt_deferred(&mut table)?;
        self.copy_wait_and_release(environment, table)
    }
}
