//! Reads and writes device memory, through a few windows of host memory and a queue of its own.

use std::iter;

use oxload_core::Result;
use oxload_core::base::{DeviceRange, HostRange};
use oxload_core::device::{Device, Scratch};
use oxload_core::queue::Queue;

pub const WINDOW: usize = 1 << 20;
const WINDOWS: usize = 3;

pub struct Memory {
    queue: Queue<'static>,
    /// It is never freed, so it may stay pinned.
    windows: &'static mut [u8],
}

/// The offset and size of each window of `range`. Only the first may start inside a word.
pub fn windows(range: DeviceRange) -> impl Iterator<Item = (usize, usize)> {
    let head = (range.address().wrapping_neg() % size_of::<usize>()).min(range.bytes());
    let rest = (head..range.bytes()).step_by(WINDOW);
    let rest = rest.map(move |offset| (offset, WINDOW.min(range.bytes() - offset)));
    iter::once((0, head)).chain(rest).filter(|&(_, bytes)| bytes > 0)
}

fn range_of(window: &mut [u8]) -> HostRange {
    // SAFETY: each caller waits for its copy before the window is used again.
    unsafe { HostRange::new(window.as_mut_ptr() as usize, window.len()) }
}

impl Memory {
    pub fn new(device: &'static Device) -> Result<Self> {
        let windows = vec![0; WINDOWS * WINDOW].leak();
        // Pinning only makes the copies faster.
        device.gpu().map(|gpu| gpu.pin(range_of(windows)));
        // SAFETY: the windows are never freed, and the checker forgets a block before it is.
        Ok(Self { queue: unsafe { Queue::for_raw_ranges(device) }?, windows })
    }

    /// The contents of `parts`, each of at most a window, once all earlier work has ended.
    pub fn read<const N: usize>(&mut self, parts: [DeviceRange; N]) -> Result<[&mut [u8]; N]> {
        let mut windows = self.windows.chunks_mut(WINDOW);
        let mut contents = parts.map(|it| &mut windows.next().unwrap_or_default()[..it.bytes()]);
        for (window, part) in contents.iter_mut().zip(parts) {
            self.queue.read(range_of(window), part)?;
        }
        self.queue.signal_end(true)?;
        self.queue.wait()?;
        Ok(contents)
    }

    /// The first bytes of each of `cells`.
    pub fn read_cells(&mut self, cells: impl Iterator<Item = DeviceRange>) -> Result<Vec<u32>> {
        let (mut slots, mut count) = (self.windows.chunks_mut(size_of::<u32>()), 0);
        for (cell, slot) in cells.zip(&mut slots) {
            slot.fill(0);
            self.queue.read(range_of(slot).part(0, cell.bytes()), cell)?;
            count += 1;
        }
        self.queue.wait()?;
        Ok(self.windows.as_chunks().0[..count].iter().copied().map(u32::from_ne_bytes).collect())
    }

    /// Writes the first window of the last [`read`](Self::read) to `to`.
    pub fn write_back(&mut self, to: DeviceRange) -> Result<()> {
        self.queue.write(to, range_of(&mut self.windows[..to.bytes()]), 0)?;
        self.queue.wait()
    }

    /// Queues a fill.
    pub fn fill(&mut self, range: DeviceRange, value: u8) -> Result<()> {
        if range.bytes() == 0 { Ok(()) } else { self.queue.fill(range, value) }
    }

    /// Queues a copy.
    pub fn copy(&mut self, to: DeviceRange, from: DeviceRange) -> Result<()> {
        self.queue.copy_across(self.queue.device(), to, from)
    }

    /// Queues a copy of `range` to new device memory, which must be kept until the next wait.
    pub fn snapshot(&mut self, range: DeviceRange) -> Result<Scratch<'static>> {
        let scratch = self.queue.device().scratch(range.bytes())?;
        self.copy(scratch.range(), range).map(|()| scratch)
    }

    pub fn wait(&mut self) -> Result<()> {
        self.queue.signal_end(true)?;
        self.queue.wait()
    }
}
