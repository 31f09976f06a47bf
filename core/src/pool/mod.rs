//! A caching allocator of device memory. Once it is warm, it makes no call to the driver.
//!
//! A large block is one allocation of the driver's, and is reused only for a request that rounds
//! to the same size. So a live block never holds more memory than the driver would have given it.

#![allow(unsafe_code, reason = "it frees device memory")]

mod red_zones;
mod sub_allocator;

use red_zones::RedZones;
use sub_allocator::{SEGMENT, SubAllocator};

use crate::base::DeviceRange;
use crate::base::storage::{Heap, List};
use crate::base::sync::Mutex;
use crate::driver::{Backend, MemoryKind, Object};
use crate::{Error, Result};

const LARGEST_SUB_ALLOCATED: usize = SEGMENT / 2;

/// Device memory from the pool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    /// Where the padding before `address` starts.
    start: usize,
    address: usize,
    end: usize,
    segment: usize,
}

impl Block {
    /// The alignment that the driver gives, and so that CUDA's libraries may expect.
    pub const ALIGN: usize = 256;

    /// A dummy block, for a plan that is never carried out.
    pub(crate) const PLACEHOLDER: Self = Self { start: 0, address: 0, end: 0, segment: 0 };

    /// Its usable bytes.
    pub fn range(self) -> DeviceRange {
        // SAFETY: the segment is one allocation, and the block is not used once it is retired.
        unsafe { DeviceRange::new(self.segment, self.end - self.segment) }
            .within(self.address..self.end)
    }

    /// How many bytes before its [`range`](Self::range) are padding of its own.
    pub fn padding(self) -> usize {
        self.address - self.start
    }

    /// Makes it fit to be released.
    ///
    /// # Safety
    ///
    /// No queued work may use it, and neither it nor its ranges may be used again.
    pub(crate) unsafe fn retire(self) -> Retired {
        Retired(self)
    }

    /// Whether it starts exactly where `other` ends.
    pub fn follows(self, other: Self) -> bool {
        self.segment == other.segment && self.start == other.end
    }
}

/// A block that nothing uses any more.
pub(crate) struct Retired(Block);

impl Retired {
    pub(crate) fn bytes(&self) -> usize {
        self.0.end - self.0.address
    }
}

/// One allocation of the driver's.
#[derive(Clone, Copy)]
struct Segment {
    address: usize,
    bytes: usize,
}

struct State {
    sub_allocator: SubAllocator,
    /// Free segments that are cached for reuse, oldest first.
    idle: List<Segment>,
    idle_bytes: usize,
    /// The limit on `idle_bytes`, which is lowered while the device is low on memory.
    allowance: usize,
}

/// One device's memory. The driver is called with no lock of the pool's held.
pub(crate) struct Pool {
    state: Mutex<State>,
    bound: usize,
    /// A larger block is exactly one allocation, so that a memory checker sees its bounds.
    largest: usize,
    red_zones: Option<RedZones>,
}

impl Pool {
    /// A pool for `blocks` live blocks, on a device with `memory` bytes. Blocks of more than
    /// `largest` bytes go straight to the driver.
    pub(crate) fn new(
        heap: Heap,
        blocks: usize,
        memory: usize,
        largest: Option<usize>,
    ) -> Result<Self> {
        // The sub-allocator can hold two more idle segments.
        let bound = (memory / 50).max(1 << 30) - 2 * SEGMENT;
        let (sub_allocator, idle) =
            (SubAllocator::new(heap, 2 * blocks)?, List::new(heap, blocks)?);
        Ok(Self {
            state: Mutex::new(State { sub_allocator, idle, idle_bytes: 0, allowance: bound }),
            bound,
            largest: largest.unwrap_or(usize::MAX),
            red_zones: None,
        })
    }

    /// Gives every block red zones, if they are `wanted`.
    pub(crate) fn guarded(self, heap: Heap, wanted: bool) -> Result<Self> {
        Ok(Self { red_zones: wanted.then(|| RedZones::new(heap)).transpose()?, ..self })
    }

    /// The block that holds `address`, with its red zones.
    pub(crate) fn with_red_zones(&self, address: usize) -> Option<DeviceRange> {
        self.red_zones()?.around(address).map(Block::range)
    }

    /// Allocates `bytes`, which must not be 0, at an alignment of up to [`Block::ALIGN`].
    ///
    /// Idle memory is not freed to make room: the driver may wait for running kernels before it
    /// frees anything.
    pub(crate) fn allocate(
        &self,
        backend: &dyn Backend,
        bytes: usize,
        align: usize,
    ) -> Result<Block> {
        let allocated = self.allocate_with(bytes, align, |size| {
            if bytes <= self.largest {
                // Other libraries cannot reclaim our cache, so cache less as free memory runs out.
                let left = backend.available_memory()?.saturating_sub(size);
                self.state.lock().allowance = self.bound.min(left / 2);
            }
            backend.allocate(MemoryKind::Device, size)
        });
        allocated.map_err(|error| match error {
            Error::OutOfMemory(_) => Error::OutOfMemory(bytes),
            other => other,
        })
    }

    /// As [`allocate`](Self::allocate), unless that takes a call to the driver.
    pub(crate) fn reuse(&self, bytes: usize, align: usize) -> Option<Block> {
        self.allocate_with(bytes, align, |_| Err(())).ok()
    }

    #[inline]
    fn allocate_with<E>(
        &self,
        bytes: usize,
        align: usize,
        from_driver: impl Fn(usize) -> Result<usize, E>,
    ) -> Result<Block, E> {
        let Some(zones) = self.red_zones() else { return self.take(bytes, align, from_driver) };
        let width = zones.width(bytes);
        let outer = self.take(bytes.saturating_add(2 * width), Block::ALIGN, from_driver)?;
        Ok(zones.carve(outer, width))
    }

    #[inline(always)]
    fn take<E>(
        &self,
        bytes: usize,
        align: usize,
        from_driver: impl Fn(usize) -> Result<usize, E>,
    ) -> Result<Block, E> {
        let segment = |size| self.take_idle(size).map_or_else(|| from_driver(size), Ok);
        if bytes > LARGEST_SUB_ALLOCATED.min(self.largest) {
            let address = match bytes.checked_next_multiple_of(SEGMENT) {
                Some(size) if bytes <= self.largest => segment(size),
                _ => from_driver(bytes),
            }?;
            return Ok(Block { start: address, address, end: address + bytes, segment: address });
        }
        let mut state = self.state.lock();
        loop {
            if let Some(block) = state.sub_allocator.allocate(bytes, align) {
                return Ok(block);
            }
            drop(state);
            let fresh = segment(SEGMENT)?;
            state = self.state.lock();
            state.sub_allocator.add_segment(fresh);
        }
    }

    fn take_idle(&self, bytes: usize) -> Option<usize> {
        let mut state = self.state.lock();
        let segment = state.idle.take_last(|segment| segment.bytes == bytes)?;
        state.idle_bytes -= bytes;
        Some(segment.address)
    }

    /// Only the OpenMP front ends have a checker, so the C library leaves this code out.
    #[inline(always)]
    fn red_zones(&self) -> Option<&RedZones> {
        if cfg!(feature = "openmp") { self.red_zones.as_ref() } else { None }
    }

    /// Takes one of its blocks back.
    pub(crate) fn release(&self, backend: &dyn Backend, Retired(block): Retired) -> Result<()> {
        let block = self.red_zones().map_or(block, |zones| zones.rejoin(block));
        if block.end - block.address > self.largest {
            // SAFETY: the block is a whole driver allocation, and no queued work uses it.
            return unsafe { backend.destroy(Object::Memory(MemoryKind::Device, block.address)) };
        }
        let mut state = self.state.lock();
        let segment = match block.end - block.address {
            ..=LARGEST_SUB_ALLOCATED => match state.sub_allocator.release(block) {
                Some(address) => Segment { address, bytes: SEGMENT },
                None => return Ok(()),
            },
            bytes => Segment { address: block.segment, bytes: bytes.next_multiple_of(SEGMENT) },
        };
        let kept = segment.bytes <= state.allowance && state.idle.push(segment).is_ok();
        if kept {
            state.idle_bytes += segment.bytes;
        }
        let allowance = state.allowance;
        drop(state);
        if !kept {
            // SAFETY: the segment holds no live block, and no queued work uses it.
            unsafe { backend.destroy(Object::Memory(MemoryKind::Device, segment.address)) }?;
        }
        self.shrink_to(backend, allowance)
    }

    /// Gives all idle memory back to the driver.
    pub(crate) fn trim(&self, backend: &dyn Backend) -> Result<()> {
        let empty = self.state.lock().sub_allocator.take_empty_segments();
        for address in empty.into_iter().flatten() {
            // SAFETY: the segment holds no block, and has been removed from the pool.
            unsafe { backend.destroy(Object::Memory(MemoryKind::Device, address)) }?;
        }
        self.shrink_to(backend, 0)
    }

    fn shrink_to(&self, backend: &dyn Backend, idle_bytes: usize) -> Result<()> {
        loop {
            let mut state = self.state.lock();
            let excess = (state.idle_bytes > idle_bytes).then(|| state.idle.take_first());
            let Some(oldest) = excess.flatten() else { return Ok(()) };
            state.idle_bytes -= oldest.bytes;
            drop(state);
            // SAFETY: the segment was idle, and has been removed from the pool.
            unsafe { backend.destroy(Object::Memory(MemoryKind::Device, oldest.address)) }?;
        }
    }
}
