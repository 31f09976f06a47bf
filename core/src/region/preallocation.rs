//! Device memory for a construct, which must not call the driver while it has the table locked.
//!
//! A warm pool has all that a construct needs. Otherwise the construct's pass is undone and made
//! twice more: once to learn what to order, and again when that has been allocated.

use crate::Result;
use crate::base::storage::{Heap, List};
use crate::device::Device;
use crate::pool::Block;

struct Order {
    bytes: usize,
    align: usize,
    /// From its allocation until a pass takes it.
    block: Option<Block>,
}

pub(super) struct Preallocation {
    /// In the order that a pass asks for them.
    orders: List<Order>,
    taken: usize,
    pub(super) is_dry_run: bool,
}

impl Preallocation {
    pub(super) fn new(heap: Heap, items: usize) -> Result<Self> {
        Ok(Self { orders: List::new(heap, items)?, taken: 0, is_dry_run: false })
    }

    /// A block that is ready, or `None` if the driver would have to allocate one. A dry run only
    /// notes the order, and gets a placeholder.
    #[inline(always)]
    pub(super) fn take(
        &mut self,
        device: &Device,
        bytes: usize,
        align: usize,
    ) -> Result<Option<Block>> {
        if self.is_dry_run {
            self.orders.push(Order { bytes, align, block: None })?;
            return Ok(Some(Block::PLACEHOLDER));
        }
        // Other threads may have mapped or unmapped something since the order.
        match self.orders.get_mut(self.taken) {
            Some(order) if (order.bytes, order.align) == (bytes, align) => {
                self.taken += 1;
                Ok(order.block.take())
            }
            _ => Ok(device.reuse(bytes, align)),
        }
    }

    /// Allocates what was ordered.
    pub(super) fn fill(&mut self, device: &Device) -> Result<()> {
        for Order { bytes, align, block } in self.orders.iter_mut() {
            *block = Some(device.allocate_aligned(*bytes, *align)?);
        }
        Ok(())
    }

    /// Forgets the orders, and gives the blocks that no pass took.
    pub(super) fn leftovers(&mut self) -> impl Iterator<Item = Block> {
        self.taken = 0;
        core::iter::from_fn(|| self.orders.pop()).filter_map(|order| order.block)
    }
}
