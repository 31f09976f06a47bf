//! Times launches and copies through each contender in turn, in one context.
//!
//! `driver`, `rust`, `c` and `cudarc` launch plainly, on one stream. `rust_fast` and `c_fast` each
//! have a prepared launch, a queue of their own, and the drop-in's threads as workers.
//!
//! It takes the names of cases, or none for all, and prints "case microseconds contender".

mod contenders;

use std::time::Instant;
use std::{env, fs};

use contenders::{Bare, CLibrary, Contender, Cudarc, RustApi};
use oxload_core::embed::{Capacities, Device, Source};
use oxload_process::workers::WorkerPool;

#[derive(Clone, Copy)]
enum Case {
    /// The calls alone: the wait for them is not timed.
    Launch(Arguments),
    LaunchAndWait(Arguments),
    /// From ordinary memory, with its wait.
    Upload(usize),
    Download(usize),
}

/// Whether each launch has the arguments of the one before.
#[derive(Clone, Copy, PartialEq)]
enum Arguments {
    Same,
    New,
}

const CONTENDERS: usize = 6;
const LARGEST: usize = 16 << 20;

/// The kit lists cases by the pattern `("name", Case`.
const CASES: [(&str, Case); 14] = [
    ("launch", Case::Launch(Arguments::Same)),
    ("launch_new", Case::Launch(Arguments::New)),
    ("launch_wait", Case::LaunchAndWait(Arguments::Same)),
    ("launch_new_wait", Case::LaunchAndWait(Arguments::New)),
    ("up_8", Case::Upload(8)),
    ("up_4k", Case::Upload(4 << 10)),
    ("up_64k", Case::Upload(64 << 10)),
    ("up_1m", Case::Upload(1 << 20)),
    ("up_16m", Case::Upload(LARGEST)),
    ("down_8", Case::Download(8)),
    ("down_4k", Case::Download(4 << 10)),
    ("down_64k", Case::Download(64 << 10)),
    ("down_1m", Case::Download(1 << 20)),
    ("down_16m", Case::Download(LARGEST)),
];

impl Case {
    /// How many rounds are timed, and how many operations each has.
    fn effort(self) -> (usize, u32) {
        match self {
            Self::Launch(_) | Self::LaunchAndWait(_) => (401, 100),
            Self::Upload(..=0x1_0000) | Self::Download(..=0x1_0000) => (101, 50),
            Self::Upload(_) | Self::Download(_) => (21, 2),
        }
    }
}

/// Times one round, checks its result, and returns the microseconds of one operation.
fn round(contender: &mut dyn Contender, case: Case, serial: u8, host: &mut [u8]) -> f64 {
    let (_, count) = case.effort();
    let time = |operation: &mut dyn FnMut()| {
        let start = Instant::now();
        (0..count).for_each(|_| operation());
        start.elapsed().as_secs_f64() * 1e6 / f64::from(count)
    };
    let bytes = match case {
        Case::Upload(bytes) | Case::Download(bytes) => bytes,
        Case::Launch(arguments) | Case::LaunchAndWait(arguments) => {
            contender.upload(&[0; 8]);
            contender.wait();
            let (mut offset, step) = (0, if arguments == Arguments::New { 4 } else { 0 });
            let took = time(&mut || {
                offset ^= step;
                contender.launch(offset);
                if matches!(case, Case::LaunchAndWait(_)) {
                    contender.wait();
                }
            });
            let mut launches = [[0; 4]; 2];
            contender.download(launches.as_flattened_mut());
            let expected = if step == 0 { [count, 0] } else { [count / 2; 2] };
            assert_eq!(launches.map(u32::from_le_bytes), expected, "wrong result");
            return took;
        }
    };

    let host = &mut host[..bytes];
    host.fill(serial);
    let up = time(&mut || {
        contender.upload(host);
        contender.wait();
    });
    host.fill(!serial);
    let down = time(&mut || contender.download(host));
    assert!(host.iter().all(|&byte| byte == serial), "wrong result");
    if matches!(case, Case::Upload(_)) { up } else { down }
}

fn main() {
    let image = env::current_exe().and_then(|path| fs::read(path.with_extension("cubin")));
    let image = image.expect("the kernels lie beside the program");
    let capacities = Capacities::default();
    let mut arenas = [(); 2].map(|()| Box::new_uninit_slice(capacities.arena_bytes().unwrap()));
    let [first, second] = &mut arenas;
    let devices = [
        Device::open(Source::Gpu(0), &capacities, first).unwrap(),
        Device::open_with_workers(Source::Gpu(0), &capacities, second, Some(&WorkerPool)).unwrap(),
    ];
    // SAFETY: the image is the benchmark's own.
    let modules = devices.each_ref().map(|device| unsafe { device.load(&image) }.unwrap());
    let kernels = modules.each_ref().map(|module| module.kernel(c"bump").unwrap());

    let mut cudarc = Cudarc::new(&image);
    let stream = cudarc.stream();
    let contenders: [(&str, &mut dyn Contender); CONTENDERS] = [
        ("driver", &mut Bare::new(&image, stream)),
        ("rust", &mut RustApi::plain(&devices[0], &kernels[0], stream)),
        ("c", &mut CLibrary::plain(&image, stream)),
        ("cudarc", &mut cudarc),
        ("rust_fast", &mut RustApi::fast(&devices[1], &kernels[1])),
        ("c_fast", &mut CLibrary::fast(&image)),
    ];

    let (chosen, mut host) = (env::args().skip(1).collect::<Vec<_>>(), vec![0; LARGEST]);
    for (name, case) in CASES {
        if !chosen.is_empty() && !chosen.iter().any(|wanted| wanted == name) {
            continue;
        }
        let mut times = [const { Vec::new() }; CONTENDERS];
        // Round 0 warms up. Each round starts with another contender.
        for serial in 0..=case.effort().0 {
            for index in (0..CONTENDERS).map(|turn| (serial + turn) % CONTENDERS) {
                let took = round(contenders[index].1, case, serial as u8, &mut host);
                times[index].extend((serial > 0).then_some(took));
            }
        }
        for ((contender, _), mut times) in contenders.iter().zip(times) {
            times.sort_by(f64::total_cmp);
            println!("{name} {:.3} {contender}", times[times.len() / 2]);
        }
    }
}
