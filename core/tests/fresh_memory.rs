//! Safe Rust can read what it has allocated on the host device and never written.

use oxload_core::embed::{Capacities, Device, Source};

#[test]
fn is_initialised() -> oxload_core::Result<()> {
    // SAFETY: this only has glibc fill what it allocates with a pattern.
    assert_eq!(unsafe { libc::mallopt(libc::M_PERTURB, 0x5a) }, 1);
    let capacities = Capacities::default();
    let mut arena = Box::new_uninit_slice(capacities.arena_bytes()?);
    let device = Device::open(Source::Host, &capacities, &mut arena)?;
    for bytes in [16, 3 << 20] {
        let mut values = vec![1_u8; bytes];
        device.queue()?.download(&mut values, &device.allocate(bytes)?)?;
        assert!(values.iter().all(|&value| value == 0));
    }
    Ok(())
}
