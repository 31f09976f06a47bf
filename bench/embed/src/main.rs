//! Times launches and copies through each contender in turn, on one stream of one context.
//!
//! It takes the names of cases, or none for all, and prints "case microseconds contender".

mod contenders;

use std::time::Instant;
use std::{env, fs};

use contenders::{Bare, CLibrary, Contender, Cudarc, RustApi};
use oxload_core::embed::{Capacities, Device, Source};

#[derive(Clone, Copy)]
enum Case {
    /// The calls alone: the wait for them is not timed.
    Launch,
    LaunchAndWait,
    /// From ordinary memory, with its wait.
    Upload(usize),
    Download(usize),
}

const LARGEST: usize = 16 << 20;

/// The kit lists cases by the pattern `("name", Case`.
const CASES: [(&str, Case); 12] = [
    ("launch", Case::Launch),
    ("launch_wait", Case::LaunchAndWait),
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
            Self::Launch | Self::LaunchAndWait => (401, 100),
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
    let (Case::Upload(bytes) | Case::Download(bytes)) = case else {
        contender.upload(&[0; 4]);
        contender.wait();
        let took = time(&mut || {
            contender.launch();
            if matches!(case, Case::LaunchAndWait) {
                contender.wait();
            }
        });
        let mut launches = [0; 4];
        contender.download(&mut launches);
        assert_eq!(u32::from_le_bytes(launches), count, "wrong result");
        return took;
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
    let mut arena = Box::new_uninit_slice(capacities.arena_bytes().unwrap());
    let device = Device::open(Source::Gpu(0), &capacities, &mut arena).unwrap();
    // SAFETY: the image is the benchmark's own.
    let module = unsafe { device.load(&image) }.unwrap();

    let mut cudarc = Cudarc::new(&image);
    let stream = cudarc.stream();
    let contenders: [(&str, &mut dyn Contender); 4] = [
        ("driver", &mut Bare::new(&image, stream)),
        ("rust", &mut RustApi::new(&device, &module, stream)),
        ("c", &mut CLibrary::new(&image, stream)),
        ("cudarc", &mut cudarc),
    ];

    let (chosen, mut host) = (env::args().skip(1).collect::<Vec<_>>(), vec![0; LARGEST]);
    for (name, case) in CASES {
        if !chosen.is_empty() && !chosen.iter().any(|wanted| wanted == name) {
            continue;
        }
        let mut times = [const { Vec::new() }; 4];
        // Round 0 warms up. Each round starts with another contender.
        for serial in 0..=case.effort().0 {
            for index in (0..4).map(|turn| (serial + turn) % 4) {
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
