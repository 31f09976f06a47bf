//! The device's end of LLVM's GPU libc: where its client is, and what that must be told.

use core::ffi::CStr;
use core::ptr;

use crate::backend::MemoryKind;
use crate::device::Device;
use crate::image::Image;
use crate::{Error, Result};

pub(crate) const CLIENT: &CStr = c"__llvm_rpc_client";
/// Up to LLVM 19, with another protocol.
const OLD_CLIENT: &[u8] = b"__llvm_libc_rpc_client";

/// Answers the calls that kernels make through LLVM's GPU libc.
pub trait RpcServer: Sync {
    /// Ports for one image.
    fn open(&self, device: &Device) -> Result<Ports>;

    /// Takes back the ports of an image that is unloaded.
    fn close(&self, device: &Device, ports: Ports);

    /// Called before a stream gets kernels that may call.
    fn begin_kernels(&self);

    /// Called when those have ended.
    fn end_kernels(&self);
}

/// The pinned memory through which one image's warps call the host. It is never freed.
#[derive(Clone, Copy, Debug)]
pub struct Ports(usize);

impl Ports {
    /// How many warps can call at once. Each polls across the link, so more would only slow all down.
    pub const COUNT: usize = 256;
    /// The packets of one port: one for each thread of a warp.
    pub const LANES: usize = 32;
    /// The size of a packet.
    pub const PACKET_BYTES: usize = 64;

    const FLAGS_BYTES: usize = Self::COUNT * size_of::<u32>();
    const HEADERS_BYTES: usize = Self::COUNT * 16;
    const PACKETS_BYTES: usize = Self::COUNT * Self::LANES * Self::PACKET_BYTES;
    const DOORBELL_BYTES: usize = 64;
    const BYTES: usize =
        2 * Self::FLAGS_BYTES + Self::HEADERS_BYTES + Self::PACKETS_BYTES + Self::DOORBELL_BYTES;

    /// Ports with no call in progress.
    pub fn allocate(device: &Device) -> Result<Self> {
        let address = device.backend().allocate(MemoryKind::Pinned, Self::BYTES)?;
        // SAFETY: the allocation is new, and has that size.
        unsafe { ptr::write_bytes(address as *mut u8, 0, Self::BYTES) };
        Ok(Self(address))
    }

    /// The address of the word that the client flips, for each port.
    pub fn client_flags(self) -> usize {
        self.0
    }

    /// The same for the server.
    pub fn server_flags(self) -> usize {
        self.client_flags() + Self::FLAGS_BYTES
    }

    /// The address of each port's opcode and mask of threads.
    pub fn headers(self) -> usize {
        self.server_flags() + Self::FLAGS_BYTES
    }

    /// The address of each port's packets.
    pub fn packets(self) -> usize {
        self.headers() + Self::HEADERS_BYTES
    }

    /// The fields with which a client of this layout starts. Its locks follow, and start at zero.
    pub(super) fn client_fields(self, layout: ClientLayout) -> heapless::Vec<usize, 6> {
        // A doorbell of zeros is never rung.
        let doorbell =
            (layout == ClientLayout::WithDoorbell).then_some(self.packets() + Self::PACKETS_BYTES);
        let pointers = [self.server_flags(), self.client_flags(), self.headers(), self.packets()];
        [Self::COUNT].into_iter().chain(doorbell).chain(pointers).collect()
    }
}

/// The layouts of `rpc::Client`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ClientLayout {
    /// That of LLVM 20 to 22.
    Plain,
    /// That of LLVM 23.
    WithDoorbell,
}

impl ClientLayout {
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
