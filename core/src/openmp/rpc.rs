//! Finding and initialising the RPC client of LLVM's GPU libc in a device image.

use core::ffi::CStr;

use crate::device::Ports;
use crate::image::Image;
use crate::{Error, Result};

pub(crate) const CLIENT: &CStr = c"__llvm_rpc_client";
/// The client's symbol up to LLVM 19, which has another protocol.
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

    /// The layout of the client that the image's code uses, if any. LLVM 22's device runtime leaves
    /// a client in most images, so only a relocation against it shows a use.
    pub(crate) fn used_by(image: &Image<'_>) -> Result<Option<Self>> {
        let Some(cubin) = image.cubin() else { return Ok(None) };
        let used = |name| {
            let symbol = cubin.symbols().find(|symbol| symbol.name() == name)?;
            cubin.referrers(name).next().map(|_| symbol.size())
        };
        // A client is five or six words, and then a lock bitmap whose size is a power of two.
        let has_words = |bytes: u64, words: u64| bytes.wrapping_sub(8 * words).is_power_of_two();
        match (used(CLIENT.to_bytes()), used(OLD_CLIENT)) {
            (None, None) => Ok(None),
            (Some(bytes @ 128..), _) if has_words(bytes, 5) => Ok(Some(Self::Plain)),
            (Some(bytes @ 128..), _) if has_words(bytes, 6) => Ok(Some(Self::WithDoorbell)),
            _ => Err(Error::UnknownRpcClient),
        }
    }
}
