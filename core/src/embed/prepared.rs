//! A launch that is made ready at start-up, and what it remembers between uses.

use super::{Geometry, Kernel};
use crate::Result;
use crate::device::Fence;
use crate::driver::chain::LaunchGraph;

/// A kernel and its geometry, with a CUDA graph that launches them in half the time.
///
/// It comes from [`Queue::prepare`](super::Queue::prepare), and any queue of the device can
/// [launch](super::Queue::launch_prepared) it. Dropping it does not wait, and its queued launches
/// still run.
///
/// ```
/// # use oxload_core::embed::{Capacities, Device, Geometry, Source};
/// # mod compile { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/embed/compile.rs")); }
/// # use compile::shared_object;
/// # let mut arena = Box::new_uninit_slice(1 << 20);
/// # let device = Device::open(Source::Host, &Capacities::default(), &mut arena)?;
/// let image = shared_object("void add(int *x, int amount) { *x += amount; }");
/// // SAFETY: the image has no constructors.
/// let module = unsafe { device.load(&image) }?;
/// let (add, mut queue, mut x) = (module.kernel(c"add")?, device.queue()?, device.allocate(1)?);
/// // SAFETY: these are the kernel's parameters.
/// let mut step = unsafe { queue.prepare(&add, &Geometry::linear(1, 1), &[&x, &1_i32]) }?;
///
/// queue.upload(&mut x, &[0_i32])?;
/// for amount in [1_i32, 1, 40] {
///     // SAFETY: the kernel touches one `int`.
///     unsafe { queue.launch_prepared(&mut step, &[&x, &amount]) }?;
/// }
/// let mut sum = [0];
/// queue.download(&mut sum, &x)?;
/// assert_eq!(sum, [42]);
/// # Ok::<(), oxload_core::Error>(())
/// ```
pub struct Prepared<'k> {
    pub(super) kernel: &'k Kernel<'k>,
    pub(super) geometry: Geometry,
    pub(super) graph: Option<LaunchGraph<'k>>,
    pub(super) arguments: KnownArguments,
    /// The graph's latest launch. The driver would make one in another stream wait for it.
    pub(super) last_launch: Option<Fence<'static>>,
}

impl Prepared<'_> {
    /// Whether it has a graph. The host device and drivers before CUDA 12 launch it plainly.
    pub fn has_graph(&self) -> bool {
        self.graph.is_some()
    }

    /// Destroys it, like dropping it, but returns any failure.
    pub fn destroy(self) -> Result<()> {
        self.kernel.state.record_err(self.graph.map_or(Ok(()), LaunchGraph::close))
    }
}

/// The bytes of the arguments that a graph has, so that it is not given the same ones again.
#[derive(Default)]
pub(super) struct KnownArguments {
    bytes: heapless::Vec<u8, 256>,
    /// False if they do not fit, or the graph may not have taken them.
    is_valid: bool,
}

impl KnownArguments {
    /// Remembers `arguments`, and returns whether they are those that it knew.
    #[inline]
    pub(super) fn replace<'a>(
        &mut self,
        mut arguments: impl Iterator<Item = &'a [u8]> + Clone,
    ) -> bool {
        let rest = arguments.clone().try_fold(&self.bytes[..], |rest, it| rest.strip_prefix(it));
        let is_same = self.is_valid && rest.is_some_and(<[u8]>::is_empty);
        if !is_same {
            self.bytes.clear();
            self.is_valid = arguments.all(|it| self.bytes.extend_from_slice(it).is_ok());
        }
        is_same
    }

    pub(super) fn forget(&mut self) {
        self.is_valid = false;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_equal_arguments_that_fit_are_known() {
        let mut known = KnownArguments::default();
        let mut is_same = |arguments: &[&[u8]]| known.replace(arguments.iter().copied());
        assert!(!is_same(&[]) && is_same(&[]));
        assert!(!is_same(&[&[1], &[2]]) && is_same(&[&[1], &[2]]) && !is_same(&[&[1], &[3]]));
        assert!(!is_same(&[&[1], &[0; 256]]) && !is_same(&[&[1], &[0; 256]]) && !is_same(&[&[1]]));
    }
}
