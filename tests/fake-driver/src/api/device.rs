//! Start-up, errors' text and questions about devices.

use std::ffi::{CStr, OsStr, c_char, c_void};
use std::os::unix::ffi::OsStrExt;

use oxload_cuda_sys::{CUcoredumpSettings, CUdevice, CUdevice_attribute, CUresult, CUuuid};

use super::argument::{DeviceId, Out};
use crate::error::{self, INVALID_VALUE, ensure};
use crate::machine::machine;
use crate::record::log;
use crate::settings::SETTINGS;
use crate::{coredump, gate, version};

entry_points!(
    fn cuInit(flags: u32) {
        ensure(flags == 0, INVALID_VALUE)?;
        gate::start()
    }

    fn cuDriverGetVersion(version: Out<i32>) {
        version.put(SETTINGS.version as i32)
    }

    fn cuGetErrorString(code: CUresult, text: Out<*const c_char>) {
        let known = error::text(code);
        text.put(known.map_or(std::ptr::null(), |known| known.as_ptr()))?;
        ensure(known.is_some(), INVALID_VALUE)
    }

    fn cuDeviceGetCount(count: Out<i32>) {
        count.put(machine().devices.len() as i32)
    }

    fn cuDeviceGet(device: Out<CUdevice>, ordinal: DeviceId) {
        device.put(ordinal.ordinal()? as CUdevice)
    }

    fn cuDeviceGetName(name: *mut c_char, capacity: i32, device: DeviceId) {
        device.ordinal()?;
        ensure(!name.is_null() && capacity > 0, INVALID_VALUE)?;
        // SAFETY: the caller's buffer has that capacity.
        unsafe { libc::snprintf(name, capacity as usize, c"Fake GPU".as_ptr()) };
        Ok(())
    }

    /// MIG instances all get the UUID of their whole GPU.
    fn cuDeviceGetUuid(uuid: Out<CUuuid>, device: DeviceId) {
        let device = device.ordinal()?;
        uuid.put(uuid_of(if SETTINGS.is_mig { 0 } else { machine().devices[device].physical }))
    }

    fn cuDeviceGetUuid_v2(uuid: Out<CUuuid>, device: DeviceId) {
        let device = device.ordinal()?;
        uuid.put(uuid_of(machine().devices[device].physical))
    }

    fn cuDeviceGetAttribute(value: Out<i32>, attribute: CUdevice_attribute, device: DeviceId) {
        let device = device.ordinal()?;
        value.put(machine().devices[device].attribute(attribute)? as i32)
    }

    fn cuDeviceTotalMem_v2(bytes: Out<usize>, device: DeviceId) {
        device.ordinal()?;
        bytes.put(SETTINGS.device_bytes)
    }

    fn cuDeviceCanAccessPeer(answer: Out<i32>, device: DeviceId, peer: DeviceId) {
        answer.put((device.ordinal()? != peer.ordinal()? && SETTINGS.peer_access).into())
    }

    #[since = 12010]
    fn cuCoredumpSetAttributeGlobal(
        setting: CUcoredumpSettings,
        value: *mut c_void,
        size: *mut usize,
    ) {
        let known = version::coredump_settings();
        ensure(known.contains(&setting.0) && !value.is_null() && !size.is_null(), INVALID_VALUE)?;
        log(format_args!("coredump {}", setting.0));
        match setting {
            CUcoredumpSettings::CU_COREDUMP_ENABLE_ON_EXCEPTION => {
                // SAFETY: this setting's value is a C `bool`.
                coredump::request().enabled = unsafe { *value.cast::<u8>() } != 0;
            }
            CUcoredumpSettings::CU_COREDUMP_FILE => {
                // SAFETY: this setting's value is a C string.
                let file = unsafe { CStr::from_ptr(value.cast()) }.to_bytes();
                coredump::request().file = Some(OsStr::from_bytes(file).into());
            }
            _ => {}
        }
        Ok(())
    }
);

fn uuid_of(physical: usize) -> CUuuid {
    CUuuid { bytes: std::array::from_fn(|index| (index * 16 + physical) as c_char) }
}
