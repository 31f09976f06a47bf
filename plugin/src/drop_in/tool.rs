//! Joins the OMPT tool that libomp has started, if any.

use super::{libomp, queries};
use crate::ompt::{self, Guest};

/// Must come before the first event.
pub(super) fn connect() {
    ompt::connect(queries::omp_get_num_devices(), libomp::offer);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ompt_libomptarget_connect(guest: Option<&Guest>) {
    connect();
    // SAFETY: the caller passes its own functions.
    guest.inspect(|guest| unsafe { ompt::admit(guest) });
}
