//! Primary contexts, the current context, limits and peers.

use oxload_cuda_sys::{CUcomputemode, CUcontext, CUdevice, CUlimit, CUresult};

use super::argument::{ContextId, DeviceId, Out};
use crate::coredump::Dump;
use crate::device;
use crate::error::{INVALID_CONTEXT, INVALID_VALUE, PEER_ALREADY_ENABLED, PEER_UNSUPPORTED};
use crate::error::{UNSUPPORTED_LIMIT, ensure};
use crate::machine::{context, machine};
use crate::queue::drain;
use crate::settings::SETTINGS;

entry_points!(
    fn cuDevicePrimaryCtxRetain(context: Out<CUcontext>, device: DeviceId) {
        let device = device.ordinal()?;
        let is_prohibited = SETTINGS.compute_mode == CUcomputemode::CU_COMPUTEMODE_PROHIBITED.0;
        ensure(!is_prohibited, CUresult::CUDA_ERROR_DEVICE_UNAVAILABLE)?;
        context.put(ContextId::of(device))?;
        let device = &mut machine().devices[device];
        device.retains += 1;
        if device.retains == 1 {
            device.dump = Dump::for_new_context();
        }
        Ok(())
    }

    fn cuDevicePrimaryCtxRelease_v2(device: DeviceId) {
        let device = device.ordinal()?;
        let mut machine = machine();
        let retains = &mut machine.devices[device].retains;
        *retains = retains.checked_sub(1).ok_or(INVALID_CONTEXT)?;
        if *retains == 0 {
            let _modules = machine.reset(device);
            drop(machine);
        }
        Ok(())
    }

    fn cuDevicePrimaryCtxGetState(device: DeviceId, flags: Out<u32>, active: Out<i32>) {
        let device = device.ordinal()?;
        let device = &machine().devices[device];
        flags.put(device.flags)?;
        active.put((device.retains > 0).into())
    }

    fn cuDevicePrimaryCtxSetFlags_v2(device: DeviceId, flags: u32) {
        let device = device.ordinal()?;
        machine().devices[device].flags = flags;
        Ok(())
    }

    fn cuCtxGetCurrent(context: Out<CUcontext>) {
        context.put(device::current().map_or(std::ptr::null_mut(), ContextId::of))
    }

    fn cuCtxSetCurrent(context: ContextId) {
        let next = (!context.is_null()).then(|| context.ordinal()).transpose()?;
        let _replaced = device::pop();
        next.map_or(Ok(()), device::push)
    }

    fn cuCtxPushCurrent_v2(context: ContextId) {
        ensure(!context.is_null(), INVALID_VALUE)?;
        device::push(context.ordinal()?)
    }

    fn cuCtxPopCurrent_v2(context: Out<CUcontext>) {
        context.offer(ContextId::of(device::pop()?));
        Ok(())
    }

    fn cuCtxGetDevice(device: Out<CUdevice>) {
        device.put(device::current().ok_or(INVALID_CONTEXT)? as CUdevice)
    }

    fn cuCtxSynchronize() {
        drain(context()?)
    }

    fn cuCtxSetLimit(limit: CUlimit, value: usize) {
        let device = context()?;
        drain(device)?;
        let limits = &mut machine().devices[device].limits;
        *limits.get_mut(limit.0 as usize).ok_or(UNSUPPORTED_LIMIT)? = value;
        Ok(())
    }

    fn cuCtxGetLimit(value: Out<usize>, limit: CUlimit) {
        let device = context()?;
        value.put(*machine().devices[device].limits.get(limit.0 as usize).ok_or(UNSUPPORTED_LIMIT)?)
    }

    fn cuCtxEnablePeerAccess(peer: ContextId, flags: u32) {
        let (device, peer) = (context()?, peer.ordinal()?);
        ensure(flags == 0, INVALID_VALUE)?;
        ensure(device != peer, INVALID_CONTEXT)?;
        ensure(SETTINGS.peer_access, PEER_UNSUPPORTED)?;
        ensure(machine().devices[device].peers.insert(peer), PEER_ALREADY_ENABLED)
    }
);
