//! Passes the core's events to everything that wants them.

use oxload_core::Services;
use oxload_core::device::Device;
use oxload_core::event::{Event, Listener};

use crate::report::{stacks, trace};
use crate::{info, ompt, profile};

struct Everyone;

impl Listener for Everyone {
    fn hear(&self, device: &Device, event: &Event<'_>) {
        info::hear(device, event);
        ompt::hear(device, event);
        trace::hear(device, event);
        stacks::hear(device, event);
        profile::hear(device, event);
    }
}

/// Starts listening, unless nothing would come of it: events are not free once somebody listens.
pub fn attach_if_wanted(services: &Services) {
    if info::is_wanted() || trace::is_wanted() || stacks::wanted() > 0 || profile::is_wanted() {
        attach(services);
    }
}

/// Starts listening.
pub fn attach(services: &Services) {
    services.listener.call_once(|| &Everyone);
}
