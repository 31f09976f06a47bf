//! A cache of CUDA graphs for the chains of launches that a device's queues submit most often.
//!
//! A graph of one kernel ends 2 µs sooner than a plain launch, and each further kernel costs the
//! host a sixth as much. But a graph takes 30 µs or more to make and destroy, and 112 KiB of device
//! memory to keep, so a chain gets one only after several submissions. Each queue has graphs of its
//! own, as the driver runs the launches of one graph one after another, even across streams.

use core::hash::BuildHasher;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU64};

use rustc_hash::FxBuildHasher;

use super::activity::QueueId;
use super::{Device, SERVES_OPENMP, Services};
use crate::Result;
use crate::base::storage::List;
use crate::base::sync::{Mutex, MutexGuard};
use crate::driver::{Chain, ChainGraph, Stream};

const SLOTS: usize = 256;
/// How many slots a chain may choose from.
const WAYS: usize = 8;
/// The submission at which a chain gets its graph.
const USES_BEFORE_GRAPH: u8 = 8;

pub(super) struct Graphs {
    /// Each slot, with the key of the queue and the chain that have it.
    slots: List<(AtomicU64, Mutex<GraphSlot>)>,
    /// Set if graphs are off, or since the last trim the driver has refused one.
    is_refused: AtomicBool,
}

#[derive(Default)]
struct GraphSlot {
    /// Incremented by its own chain's submissions, and decremented by those of chains that find no
    /// slot. At zero, the next of those takes it.
    hits: u8,
    graph: Option<ChainGraph<'static>>,
}

impl Graphs {
    pub(super) fn new(services: &Services, is_gpu: bool) -> Result<Self> {
        let count =
            if SERVES_OPENMP && is_gpu && services.settings.uses_graphs { SLOTS } else { 0 };
        let mut slots = List::new(services.heap, count)?;
        (0..count).try_for_each(|_| slots.push(Default::default()).map(drop))?;
        Ok(Self { slots, is_refused: AtomicBool::new(count == 0) })
    }

    /// The slot of `key`, if it has or can take one.
    #[inline]
    fn slot_for(&self, key: u64) -> Option<MutexGuard<'_, GraphSlot>> {
        let ways = (0..WAYS).filter_map(|way| self.slots.get((key as usize % SLOTS + way) % SLOTS));
        if let Some((owner, slot)) = ways.clone().find(|(owner, _)| owner.load(Relaxed) == key) {
            return slot.try_lock().filter(|_| owner.load(Relaxed) == key);
        }
        let vacant = ways
            .clone()
            .find_map(|(owner, slot)| Some((owner, slot.try_lock().filter(|it| it.hits == 0)?)));
        let Some((owner, mut slot)) = vacant else {
            ways.filter_map(|(_, slot)| slot.try_lock())
                .for_each(|mut it| it.hits = it.hits.saturating_sub(1));
            return None;
        };
        owner.store(key, Relaxed);
        slot.graph = None;
        Some(slot)
    }
}

impl Device {
    /// Whether often repeated chains go through graphs.
    #[inline]
    pub(crate) fn has_graphs(&self) -> bool {
        SERVES_OPENMP && !self.graphs.is_refused.load(Relaxed)
    }

    /// Submits `chain` through its graph, if it has or now gets one, and returns whether it did.
    /// Otherwise it makes the first `required` launches one by one.
    #[inline]
    pub(crate) fn submit_chain(
        &self,
        queue: QueueId,
        stream: Stream,
        chain: &mut Chain,
        required: usize,
    ) -> Result<bool> {
        if self.has_graphs() && self.submit_by_graph(queue, stream, chain).is_some() {
            return Ok(true);
        }
        for index in 0..required {
            let launch = chain.launch(index)?;
            self.retry_after_trim(|| self.backend().launch(stream, &launch))?;
        }
        Ok(false)
    }

    /// Any failure gives `None`. The plain launches then report it, if one of them is bad.
    #[inline]
    fn submit_by_graph(&self, queue: QueueId, stream: Stream, chain: &mut Chain) -> Option<()> {
        let mut slot = self.graphs.slot_for(FxBuildHasher.hash_one((queue, chain.kernels())))?;
        slot.hits = slot.hits.saturating_add(1);
        if slot.graph.is_none() && slot.hits == USES_BEFORE_GRAPH {
            // Saturate the counter, so that colliding chains do not thrash this slot.
            slot.hits = u8::MAX;
            slot.graph = ChainGraph::new(self.services.heap, self.factory, chain).ok();
            self.graphs.is_refused.fetch_or(slot.graph.is_none(), Relaxed);
        }
        let launched = slot.graph.as_mut()?.launch(stream, chain);
        launched.inspect_err(|_| self.graphs.is_refused.store(true, Relaxed)).ok()
    }

    /// Destroys the graphs that are not being launched. Those in flight still complete.
    pub(crate) fn drop_idle_graphs(&self) {
        let slots = self.graphs.slots.iter().filter_map(|(_, slot)| slot.try_lock());
        slots.for_each(|mut slot| *slot = GraphSlot::default());
        self.graphs.is_refused.store(self.graphs.slots.is_empty(), Relaxed);
    }
}
