//! Runs threads' constructs under shuttle, which tries many orders of them.
//!
//! The real table, queues and fences run on a [`Lazy`] device. Threads are switched before the
//! table is locked, wherever one waits, and at every call of the device.

#![allow(unsafe_code, reason = "the test device reads and writes raw addresses")]

extern crate std;

mod lazy;

use core::cell::Cell;
use std::boxed::Box;
use std::vec::Vec;

use allocator_api2::alloc::Global;
use lazy::{Body, Lazy};
use shuttle::scheduler::RandomScheduler;
use shuttle::{Config, Runner, thread};

use crate::Text;
use crate::base::storage::Heap;
use crate::device::{Device, Process, Services, Settings};
use crate::driver::Module;
use crate::image::Abi;
use crate::kernel::{Calls, Kernel, Request};
use crate::mapping::{Construct, Item, MapType};
use crate::queue::{Call, Fallback};
use crate::region::{DataEnvironment, Pace, Region};

const THREADS: usize = 3;
const SCHEDULES: usize = 600;
const WORD: usize = size_of::<usize>();

std::thread_local!(static IS_SCHEDULED: Cell<bool> = const { Cell::new(false) });

/// Lets shuttle run another thread. Returns `false` in tests that do not use it.
pub(crate) fn switch() -> bool {
    IS_SCHEDULED.get().then(thread::yield_now).is_some()
}

#[derive(Clone, Copy)]
struct Program<'e, 'd> {
    environment: &'e DataEnvironment<'d>,
    kernel: &'e Kernel,
    /// Words that the threads share, and then one for each.
    memory: usize,
}

impl<'e, 'd> Program<'e, 'd> {
    fn word(self, index: usize) -> usize {
        self.memory + index * WORD
    }

    fn begin(self, construct: Construct, items: &[(usize, MapType)]) -> Region<'e, 'd> {
        let mut region = self.environment.begin(construct, Text::NONE).unwrap();
        for &(index, kind) in items {
            let (begin, kind) = (self.word(index), kind | MapType::TARGET_PARAM);
            // SAFETY: the word outlives every thread.
            unsafe {
                region.push(Item { base: begin, begin, bytes: WORD, kind, name: Text::NONE })
            }
            .unwrap();
        }
        region
    }

    fn data(self, construct: Construct, items: &[(usize, MapType)]) {
        self.begin(construct, items).run().unwrap();
    }

    /// Runs `body` on the device's copies of two words.
    fn target(self, is_nowait: bool, items: [(usize, MapType); 2], body: Body) {
        let kernel = self.kernel;
        let mut region = self.begin(Construct::Target, &items);
        let pace = if is_nowait { Pace::Nowait } else { Pace::Blocking };
        let (queue, values) = region.begin_launch(kernel, pace).unwrap();
        let words: Vec<_> =
            [body as usize].into_iter().chain(values.map(|argument| argument.value)).collect();
        let call =
            Call { request: Request::default(), fallback: Fallback::Abort, abi: Abi::OLDEST };
        // SAFETY: these are the arguments that the device expects.
        unsafe { queue.launch_region(kernel, &call, words.into_iter()) }.unwrap();
        region.end_launch().and_then(|()| region.finish()).unwrap();
    }
}

/// A process with threads, and no other CUDA library.
struct Threads;

impl Process for Threads {
    fn has_other_cuda_users(&self) -> bool {
        false
    }

    fn has_other_threads(&self) -> bool {
        true
    }

    fn set_in_construct(&self, _: bool) {}

    fn handles_memory_faults(&self) -> bool {
        false
    }

    fn prepare_printf(&self, _: &crate::driver::cuda::Gpu) {}

    fn show_records(&self) {}
}

/// Word 0 starts as 7, and the rest as 0. Nothing may stay mapped.
fn explore(each: fn(Program<'_, '_>, usize), check: fn(&[usize])) {
    for (has_copy_kernels, runs_ahead) in [(false, false), (true, false), (true, true)] {
        explore_with(has_copy_kernels, runs_ahead, each, check);
    }
}

fn explore_with(
    has_copy_kernels: bool,
    runs_ahead: bool,
    each: fn(Program<'_, '_>, usize),
    check: fn(&[usize]),
) {
    let mut config = Config::new();
    config.stack_size = 1 << 20;
    IS_SCHEDULED.set(true);
    Runner::new(RandomScheduler::new_from_seed(1, SCHEDULES), config).run(move || {
        let settings = Settings { uses_graphs: true, runs_ahead, ..Settings::default() };
        let services = Box::leak(Box::new(Services {
            settings,
            process: Some(&Threads),
            ..Services::new(Heap::growing(&Global))
        }));
        let lazy: &Lazy = Box::leak(Box::default());
        let device = Device::on(services, lazy).unwrap();
        if has_copy_kernels {
            device.copier().load(&device).unwrap();
        }
        let environment = DataEnvironment::new(&device).unwrap();
        // SAFETY: the device ignores the module.
        let kernel = Kernel::new(
            unsafe { Module::from_raw(core::ptr::null_mut()) },
            c"any",
            Calls::default(),
        );
        let mut words = [0; 2 + THREADS];
        words[0] = 7;
        let program = Program {
            environment: &environment,
            kernel: &kernel,
            memory: words.as_mut_ptr() as usize,
        };
        while !lazy.has_launched_a_graph() {
            program.target(false, [(0, MapType::empty()), (1, MapType::empty())], |_, _| {});
        }
        let shared = &raw const program as usize;
        let spawn = |thread| {
            thread::spawn(move || {
                // SAFETY: the thread is joined below.
                each(unsafe { *(shared as *const _) }, thread);
            })
        };
        (0..THREADS)
            .map(spawn)
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|thread| thread.join().unwrap());
        assert_eq!(environment.runs_ahead(), runs_ahead);
        assert_eq!(environment.mappings().count(), 0);
        check(&words);
    });
}

const BOTH: MapType = MapType::TO.union(MapType::FROM);

#[test]
fn no_update_is_lost_while_a_mapping_comes_and_goes() {
    explore(
        |program, thread| {
            for is_nowait in [false, true] {
                program.target(is_nowait, [(0, BOTH), (2 + thread, BOTH)], |shared, own| {
                    (*shared, *own) = (*shared + 1, *own + 1);
                });
            }
        },
        |words| assert_eq!(words, [7 + 2 * THREADS, 0, 2, 2, 2]),
    );
}

#[test]
fn constructs_that_map_in_opposite_orders_do_not_deadlock() {
    explore(
        |program, thread| {
            let items = [(thread % 2, BOTH), (1 - thread % 2, BOTH)];
            program.target(false, items, |first, second| {
                (*first, *second) = (*first + 1, *second + 1);
            });
        },
        |words| assert_eq!(words[..2], [7 + THREADS, THREADS]),
    );
}

#[test]
fn deferred_writes_arrive_before_any_kernel_reads_them() {
    explore(
        |program, thread| {
            program.data(Construct::Enter, &[(0, MapType::TO)]);
            program.target(
                false,
                [(0, MapType::empty()), (2 + thread, MapType::FROM)],
                |input, own| *own = *input,
            );
            program.data(Construct::Exit, &[(0, MapType::empty())]);
        },
        |words| assert_eq!(words, [7, 0, 7, 7, 7]),
    );
}

#[test]
fn a_deferred_write_never_lands_in_reused_memory() {
    explore(
        |program, thread| {
            program.data(Construct::Enter, &[(0, MapType::TO)]);
            program.data(Construct::Exit, &[(0, MapType::empty())]);
            program.target(false, [(1, MapType::empty()), (2 + thread, BOTH)], |_, own| *own += 1);
        },
        |words| assert_eq!(words, [7, 0, 1, 1, 1]),
    );
}

#[test]
fn whoever_copies_back_sees_every_kernel_and_update() {
    explore(
        |program, thread| {
            let (own, resident) = (2 + thread, MapType::empty());
            program.data(Construct::Enter, &[(0, MapType::TO), (own, MapType::TO)]);
            for round in 0..12 {
                if round % 6 == 0 {
                    // SAFETY: only this thread uses the word.
                    unsafe { (program.word(own) as *mut usize).write(round / 6 + 1) };
                    program.data(Construct::Update, &[(own, MapType::TO)]);
                }
                program.target(round % 5 == 0, [(0, resident), (own, resident)], |sum, step| {
                    *sum += *step;
                });
            }
            program.data(Construct::Exit, &[(0, MapType::FROM), (own, resident)]);
        },
        |words| assert_eq!(words[0], 7 + 18 * THREADS),
    );
}
