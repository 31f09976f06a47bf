//! The device's end of LLVM's GPU libc: where its client is, and what that must be told.

use core::ffi::CStr;

use crate::device::Ports;
use crate::image::Image;
use crate::{Error, Result};

pub(crate) const CLIENT: &CStr = c"__llvm_rpc_client";
/// Up to LLVM 19, with another protocol.
const OLD_CLIENT: &[u8] = b"__llvm_libc_rpc_client";

/// The layouts of `rpc::Client`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ClientLayout {
    /// That of LLVM 20 to 22.
    Plain,
    /// That of LLVM 23.
    WithDoorbell,
}

impl ClientLayout {
    /// The fields with which a client of `ports` starts. Its locks follow, and start at zero.
    pub(super) fn fields(self, ports: Ports) -> heapless::Vec<usize, 6> {
        let doorbell = (self == Self::WithDoorbell).then(|| ports.doorbell());
        let pointers =
            [ports.server_flags(), ports.client_flags(), ports.headers(), ports.packets()];
        [Ports::COUNT].into_iter().chain(doorbell).chain(pointers).collect()
    }

    /// That of the client which the image's code uses, if it uses one. LLVM 22's device runtime
    /// leaves a client in most images, so only a relocation against it shows a use.
    pub(crate) fn used_by(image: &Image<'_>) -> Result<Option<Self>> {
        let Some(cubin) = image.cubin() else { return Ok(None) };
        let used = |name| {
            let symbol = cubin.symbols().find(|symbol| symbol.name() == name)?;
            cubin.referrers(name).next().map(|_| symbol.size())
        };
        // Five or six words, and then a bit for each of the most ports: a power of two.
        let has_words = |bytes: u64, words: u64| bytes.wrapping_sub(8 * words).is_power_of_two();
        match (used(CLIENT.to_bytes()), used(OLD_CLIENT)) {
            (None, None) => Ok(None),
            (Some(bytes @ 128..), _) if has_words(bytes, 5) => Ok(Some(Self::Plain)),
            (Some(bytes @ 128..), _) if has_words(bytes, 6) => Ok(Some(Self::WithDoorbell)),
            _ => Err(Error::UnknownRpcClient),
        }
    }
}
