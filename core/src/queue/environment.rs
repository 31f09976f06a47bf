//! The launch environment: device memory through which a kernel's teams share a reduction, and
//! from LLVM 23 on find their `dyn_groupprivate` memory.

use super::{Call, Queue};
use crate::device::OwnedBlock;
use crate::driver::Geometry;
use crate::image::{KernelInfo, LaunchEnvironment};
use crate::pool::Block;
use crate::{Error, Result};

/// What a kernel that needs no environment gets in its place.
const NO_ENVIRONMENT: usize = usize::MAX;

/// The words of a `KernelLaunchEnvironmentTy`, with its counters at zero.
type Header = [usize; 4];

/// What a team gets in place of dynamic shared memory that the GPU cannot give it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fallback {
    /// Nothing: the launch fails.
    Abort = 0,
    /// A null pointer.
    Null = 1,
    /// As many bytes of global memory.
    GlobalMemory = 2,
}

/// One queue's environment, followed by the buffers that it points to. The last team of a reduction
/// resets the counters, so the next kernel needs no new copy of the header.
pub(super) struct Environment<'d> {
    memory: OwnedBlock<'d>,
    header: Header,
}

impl Queue<'_> {
    /// The value of the environment parameter for one launch.
    #[inline]
    pub(super) fn launch_environment(
        &mut self,
        info: &KernelInfo,
        call: &Call,
        geometry: &Geometry,
    ) -> Result<usize> {
        let (reduction, team_bytes) = (info.reduction_bytes as usize, call.request.shared_bytes);
        match call.abi.launch_environment {
            LaunchEnvironment::CountersFirst if reduction > 0 => {
                self.prepare_environment(reduction, |buffer| [0, buffer, 0, 0])
            }
            LaunchEnvironment::BufferFirst if reduction > 0 || team_bytes > 0 => {
                let teams =
                    geometry.blocks.iter().fold(1, |all, &x| (x as usize).saturating_mul(all));
                let fallback = if geometry.shared_bytes < team_bytes {
                    call.fallback
                } else {
                    Fallback::Abort
                };
                let team_bytes = if fallback == Fallback::Null { 0 } else { team_bytes as usize };
                let spilled = if fallback == Fallback::GlobalMemory { team_bytes } else { 0 };
                let reduction = reduction.saturating_mul(teams).saturating_add(Block::ALIGN - 1)
                    & !(Block::ALIGN - 1);
                let bytes = reduction.saturating_add(spilled.saturating_mul(teams));
                // The third word is the counter, and above it the size.
                self.prepare_environment(bytes, |buffer| {
                    [buffer, buffer + reduction, team_bytes << u32::BITS, fallback as usize]
                })
            }
            _ => Ok(NO_ENVIRONMENT),
        }
    }

    /// Makes room for `bytes` of buffers, and writes the header that goes with their address.
    fn prepare_environment(
        &mut self,
        bytes: usize,
        header_for: impl FnOnce(usize) -> Header,
    ) -> Result<usize> {
        let bytes = bytes.checked_add(Block::ALIGN).ok_or(Error::OutOfMemory(bytes))?;
        if self.environment.as_ref().is_some_and(|old| old.memory.range().bytes() < bytes) {
            self.wait()?;
            self.environment = None;
        }
        let environment = match &mut self.environment {
            Some(environment) => environment,
            none => none.insert(Environment {
                memory: OwnedBlock::new(self.device, bytes)?,
                header: Header::default(),
            }),
        };
        let range = environment.memory.range();
        let header = header_for(range.address() + Block::ALIGN);
        if header != core::mem::replace(&mut environment.header, header) {
            self.write_bytes(range, bytemuck::bytes_of(&header))?;
        }
        Ok(range.address())
    }
}
