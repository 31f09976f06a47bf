//! Work happens as late as the driver's rules allow.

use std::time::Duration;

use crate::support::*;

const POISON: u32 = 0xA5A5_A5A5;

#[test]
fn pageable_memory_is_read_at_the_call_and_pinned_memory_at_the_wait() {
    isolated(&[], || {
        enter(0);
        let (stream, block, source) = (new_stream(), allocate(8), pinned(1));
        let mut words = [1_u32; 2];
        call!(cuMemcpyHtoDAsync_v2(block, words.as_ptr().cast(), 4, stream));
        call!(cuMemcpyHtoDAsync_v2(block + 4, source as _, 4, stream));
        words.fill(3);
        poke(source, 2);
        assert_eq!(peek(block), POISON);

        call!(cuMemcpyDtoHAsync_v2(words.as_mut_ptr().cast(), block, 8, stream));
        assert_eq!(words, [1, 2]);
    });
}

#[test]
fn a_query_says_not_ready_before_it_runs_the_work() {
    isolated(&[], || {
        enter(0);
        let (stream, word) = (new_stream(), pinned(0));
        call!(cuMemsetD8Async(word, 1, 1, stream));
        let answers = [(); 3].map(|()| (code!(cuStreamQuery(stream)), peek(word)));
        assert_eq!(answers, [(600, 0), (600, 0), (0, 1)]);
    });
}

#[test]
fn only_an_event_orders_two_streams() {
    isolated(&[], || {
        enter(0);
        let (writer, reader, shared, seen) = (new_stream(), new_stream(), pinned(0), pinned(9));
        call!(cuMemsetD8Async(shared, 1, 1, writer));
        let written = record(writer);
        call!(cuMemsetD8Async(shared, 2, 1, writer));
        let read = || {
            call!(cuMemcpyAsync(seen, shared, 4, reader));
            call!(cuStreamSynchronize(reader));
            peek(seen)
        };
        assert_eq!(read(), 0);
        call!(cuStreamWaitEvent(reader, written, 0));
        assert_eq!(read(), 1);

        call!(cuMemFree_v2(allocate(8)));
        assert_eq!(peek(shared), 2);
    });
}

#[test]
fn slow_kernels_overlap_without_a_waiter() {
    isolated(&[("FAKE_CUDA_TWIN", "none"), ("FAKE_CUDA_KERNEL_MS", "50")], || {
        enter(0);
        let launches = [(); 2].map(|()| Launch::of(load(PTX, c"store")));
        assert_eq!(launches.map(|launch| launch.run(&[0, 0])), [0, 0]);
        std::thread::sleep(Duration::from_millis(50));
        for launch in launches {
            assert_eq!([(); 3].map(|()| code!(cuStreamQuery(launch.stream))), [600, 600, 0]);
        }
    });
}

#[test]
fn a_query_does_not_hurry_a_slow_kernel() {
    isolated(&[("FAKE_CUDA_TWIN", "none"), ("FAKE_CUDA_KERNEL_MS", "3600000")], || {
        enter(0);
        let launch = Launch::of(load(PTX, c"store"));
        assert_eq!(launch.run(&[0, 0]), 0);
        assert_eq!([(); 5].map(|()| code!(cuStreamQuery(launch.stream))), [600; 5]);
    });
}

#[test]
fn the_copy_kernel_runs_backwards_and_checks_its_bounds() {
    isolated(&[], || {
        enter(0);
        let text = c".version 7.0 .target sm_50 .entry oxload_copy_many(.param .u64 copies) {}";
        let launch = Launch { blocks: 2, ..Launch::of(load(text, c"oxload_copy_many")) };
        let (table, target) = (allocate(48), allocate(4));
        let run = |bytes| {
            let copies = [target, pinned(1), bytes, target, pinned(2), 4];
            call!(cuMemcpyHtoDAsync_v2(table, copies.as_ptr().cast(), 48, launch.stream));
            assert_eq!(launch.run(&[table]), 0);
            code!(cuStreamSynchronize(launch.stream))
        };
        assert_eq!((run(4), peek(target)), (0, 1));
        assert_eq!(run(5), 700);
    });
}
