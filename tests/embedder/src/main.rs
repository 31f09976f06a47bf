//! Whatever safe code drops or forgets, memory outlives the work that uses it, and the device
//! takes nothing from its allocator after start-up.
//!
//! Takes `host`, `fake` or `gpu`, and the image of `fixtures/embed/kernels.c`. The fake driver runs
//! work only when it is waited for, so there a missing wait gives a wrong value.

use std::alloc::{self, Layout};
use std::ptr::NonNull;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::{env, fs, mem, thread};

use oxload_core::base::storage::{AllocError, Allocator};
use oxload_core::embed::{
    Argument, Buffer, Capacities, Contents, Device, Geometry, Kernel, Misuse, Queue, Slice, Source,
};
use oxload_core::{Error, Result};

/// How many blocks the device has taken, and how many it has given back.
struct Counted([AtomicUsize; 2]);

static HEAP: Counted = Counted([const { AtomicUsize::new(0) }; 2]);

impl Counted {
    fn counts(&self) -> [usize; 2] {
        self.0.each_ref().map(|count| count.load(Relaxed))
    }
}

// SAFETY: it forwards to the global allocator.
unsafe impl Allocator for Counted {
    fn allocate(&self, layout: Layout) -> Result<NonNull<[u8]>, AllocError> {
        assert!(layout.size() > 0);
        self.0[0].fetch_add(1, Relaxed);
        // SAFETY: the size is not 0.
        let start = NonNull::new(unsafe { alloc::alloc(layout) }).ok_or(AllocError)?;
        Ok(NonNull::slice_from_raw_parts(start, layout.size()))
    }

    unsafe fn deallocate(&self, block: NonNull<u8>, layout: Layout) {
        self.0[1].fetch_add(1, Relaxed);
        // SAFETY: the block came from `allocate`.
        unsafe { alloc::dealloc(block.as_ptr(), layout) }
    }
}

fn add(queue: &mut Queue, kernel: &Kernel, x: &dyn Argument, amount: i32) -> Result<()> {
    // SAFETY: the kernel adds to one `int`, and every caller gives one.
    unsafe { queue.launch(kernel, &Geometry::linear(1, 1), &[x, &amount]) }
}

fn read<'a>(queue: &mut Queue, x: impl Into<Slice<'a, i32>>) -> Result<i32> {
    let mut value = [0];
    queue.download(&mut value, x).map(|()| value[0])
}

fn holding<'d>(device: &'d Device, value: i32) -> Result<Buffer<'d, i32>> {
    let mut buffer = device.allocate(1)?;
    device.queue()?.upload(&mut buffer, &[value]).map(|()| buffer)
}

fn a_dropped_buffer_waits_for_a_forgotten_queue(device: &Device, kernel: &Kernel) -> Result<()> {
    let (mut queue, mut old) = (device.queue()?, holding(device, 0)?);
    let address = old.slice().address();
    queue.upload(&mut old, &[1])?;
    add(&mut queue, kernel, &old, 1)?;
    mem::forget(queue);
    drop(old);

    let new = holding(device, 100)?;
    device.wait()?;
    assert_eq!((new.slice().address(), read(&mut device.queue()?, &new)?), (address, 100));
    Ok(())
}

fn pinned_memory_waits_for_its_copies_in_every_queue(device: &Device, _: &Kernel) -> Result<()> {
    const LEN: usize = 1 << 16;
    let (mut first, mut second) = (device.queue()?, device.queue()?);
    let (mut pinned, mut source) = (device.allocate_pinned::<u8>(LEN)?, device.allocate(LEN)?);
    let mut target = device.allocate(LEN)?;
    first.fill(&mut source, 9)?;
    first.download_pinned(&mut pinned, &source)?;
    second.upload_pinned(&mut target, &mut pinned)?;
    assert_eq!(mem::replace(&mut pinned.contents()?[0], 1), 9);

    // As an ordinary slice, it has been read when the call returns.
    first.upload(&mut source, pinned.contents()?)?;
    pinned.contents()?[0] = 2;
    for (buffer, expected) in [(&target, 9), (&source, 1)] {
        let mut byte = [0];
        first.download(&mut byte, buffer.slice().get(0..1).unwrap())?;
        assert_eq!(byte, [expected]);
    }
    Ok(())
}

fn a_forgotten_mapping_gives_no_stale_data(device: &Device, kernel: &Kernel) -> Result<()> {
    let (mut queue, mut host) = (device.queue()?, [1]);
    let forgotten = device.map(&mut host, Contents::Copied)?;
    add(&mut queue, kernel, &forgotten, 1000)?;
    mem::forget(forgotten);

    host = [5];
    let mut mapped = device.map(&mut host, Contents::Copied)?;
    add(&mut queue, kernel, &mapped, 1)?;
    mapped.update_host()?;
    mapped.host()[0] *= 2;
    mapped.update_device()?;
    add(&mut queue, kernel, &mapped, 1)?;
    mapped.unmap(Contents::Copied)?;
    assert_eq!(host, [13]);
    Ok(())
}

fn handles_move_between_threads(device: &Device, kernel: &Kernel) -> Result<()> {
    let (mut queue, x, event) = (device.queue()?, holding(device, 1)?, device.event()?);
    let launch = || add(&mut queue, kernel, &x, 2).and_then(|()| queue.record(&event));
    thread::scope(|scope| scope.spawn(launch).join().unwrap())?;
    event.wait()?;
    assert_eq!(read(&mut device.queue()?, &x)?, 3);
    Ok(())
}

fn a_prepared_launch_moves_between_queues(device: &Device, kernel: &Kernel) -> Result<()> {
    let (x, y) = (holding(device, 0)?, holding(device, 0)?);
    let (mut first, mut second) = (device.queue()?, device.queue()?);
    // SAFETY: the kernel adds to one `int`, and each queue has its own.
    unsafe {
        let mut step = first.prepare(kernel, &Geometry::linear(1, 1), &[&x, &0_i32])?;
        for amount in [1_i32, 1, 10] {
            first.launch_prepared(&mut step, &[&x, &amount])?;
        }
        let launch = || second.launch_prepared(&mut step, &[&y, &5_i32]);
        thread::scope(|scope| scope.spawn(launch).join().unwrap())?;
    }
    assert_eq!((read(&mut first, &x)?, read(&mut second, &y)?), (12, 5));
    Ok(())
}

fn misuse_is_refused_and_recorded(device: &Device, kernel: &Kernel) -> Result<()> {
    let capacities = Capacities { queues: 1, ..Capacities::default() };
    let mut arena = Box::new_uninit_slice(capacities.arena_bytes()?);
    let other = Device::open(Source::Host, &capacities, &mut arena)?;
    let (mut queue, mut x, foreign) = (other.queue()?, other.allocate(1)?, holding(device, 0)?);
    let refusals = [
        (queue.upload(&mut x, &[1, 2]), Misuse::Lengths { to: 4, from: 8 }.into()),
        (queue.copy(&mut x, &foreign), Misuse::ForeignHandle.into()),
        (add(&mut queue, kernel, &x, 1), Misuse::ForeignHandle.into()),
        (other.queue().map(drop), Error::TableFull),
        (other.allocate::<u64>(usize::MAX).map(drop), Error::OutOfMemory(usize::MAX)),
    ];
    for (result, error) in refusals {
        assert_eq!((result, other.take_failure().unwrap().error), (Err(error), error));
    }
    Ok(())
}

fn main() -> Result<()> {
    let [_, place, image] = &env::args().collect::<Vec<_>>()[..] else { panic!("bad arguments") };
    let source = if place == "host" { Source::Host } else { Source::Gpu(0) };
    let image = fs::read(image).unwrap();
    let device = Device::open_with(source, &Capacities::default(), &HEAP)?;
    let at_start = HEAP.counts();
    // SAFETY: the image is the tests' own.
    let module = unsafe { device.load(&image) }?;
    let kernel = module.kernel(c"add")?;
    for test in [
        a_dropped_buffer_waits_for_a_forgotten_queue,
        pinned_memory_waits_for_its_copies_in_every_queue,
        a_forgotten_mapping_gives_no_stale_data,
        handles_move_between_threads,
        a_prepared_launch_moves_between_queues,
        misuse_is_refused_and_recorded,
    ] {
        test(&device, &kernel)?;
    }

    let (mut queue, x) = (device.queue()?, holding(&device, 1)?);
    add(&mut queue, &kernel, &x, 1)?;
    module.unload()?;
    assert_eq!(read(&mut queue, &x)?, 2);
    mem::forget((queue, x));
    assert!(device.take_failure().is_none());
    assert!(device.allocate::<u8>(1 << 60).is_err() && device.take_failure().is_some());
    assert_eq!(HEAP.counts(), at_start);
    device.close()?;
    assert_eq!(HEAP.counts(), [at_start[0]; 2]);
    println!("ok");
    Ok(())
}
