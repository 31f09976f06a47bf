//! Passes the core's activities to everything that wants them.

use oxload_core::device::activity::{Activity, Listener, QueueId};
use oxload_core::device::{Device, Services};

use crate::report::{stacks, trace};
use crate::{check, info, nvtx, ompt, profile, registry};

struct Everyone;

impl Listener for Everyone {
    fn notify(&self, device: &Device, activity: &Activity<'_>) {
        if check::is_at_work() {
            return;
        }
        check::notify(device, activity);
        info::notify(device, activity);
        ompt::notify(device, activity);
        trace::notify(device, activity);
        stacks::notify(device, activity);
        nvtx::notify(activity);
        profile::notify(device, activity);
    }

    fn times(&self, device: &Device, queue: QueueId) -> bool {
        ompt::is_wanted() || profile::times(device, queue)
    }

    fn follows_counts(&self) -> bool {
        info::is_wanted() || trace::is_wanted() || ompt::is_wanted() || registry::is_checking()
    }
}

/// Starts listening, unless nothing would come of it: activities are not free once somebody listens.
pub fn attach_if_wanted(services: &Services) {
    if nvtx::is_wanted()
        || info::is_wanted()
        || trace::is_wanted()
        || stacks::wanted() > 0
        || registry::is_checking()
        || profile::is_wanted()
    {
        attach(services);
    }
}

/// Starts listening.
pub fn attach(services: &Services) {
    services.listener.call_once(|| &Everyone);
}
