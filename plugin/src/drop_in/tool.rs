//! Joins the OMPT tool that libomp has started, if any.

use oxload_core::openmp::Hardware;

use super::{RUNTIME, libomp};
use crate::ompt::{self, Guest};
use crate::report::Context;

/// Must come before the first event. It does nothing until the devices have been counted, and then
/// introduces them all, as tools expect to know a device before the program turns to it.
pub(super) fn connect() {
    let count = RUNTIME.hardware().count();
    if count == 0 || !ompt::connect(count as i32, libomp::offer) {
        return;
    }
    for (number, hardware) in RUNTIME.hardware().enumerate() {
        let sm = match *hardware {
            Hardware::Gpu(cuda, ordinal) => {
                Context::on(number).require(cuda.properties(ordinal)).sm
            }
            Hardware::Host => None,
        };
        ompt::introduce(number, sm);
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ompt_libomptarget_connect(guest: Option<&Guest>) {
    // Counting the devices connects.
    super::queries::omp_get_num_devices();
    // SAFETY: the caller passes its own functions.
    guest.inspect(|guest| unsafe { ompt::admit(guest) });
}
