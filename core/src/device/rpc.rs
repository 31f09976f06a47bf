//! The memory through which kernels call the host, and the server that answers them.

use core::mem::ManuallyDrop;

use super::Device;
use crate::Result;
use crate::driver::MemoryKind;

/// Answers the calls that kernels make through LLVM's GPU libc.
pub trait RpcServer: Sync {
    /// Provides the RPC ports for one image.
    fn open(&self, device: &Device) -> Result<Ports>;

    /// Takes back the ports of an image that is unloaded.
    fn close(&self, device: &Device, ports: Ports);

    /// Called before kernels that may make RPC calls are queued.
    fn begin_kernels(&self);

    /// Called when those have ended.
    fn end_kernels(&self);
}

/// The pinned memory through which one image's warps call the host. It is never freed.
#[derive(Clone, Copy, Debug)]
pub struct Ports(usize);

impl Ports {
    /// How many warps can call at once. Each polls host memory, so more would only slow all down.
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
        let memory = ManuallyDrop::new(device.factory().memory(MemoryKind::Pinned, Self::BYTES)?);
        memory.on_host().fill(0);
        Ok(Self(memory.on_host().address()))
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

    /// The address of LLVM 23's doorbell, which stays zero and so is never rung.
    pub fn doorbell(self) -> usize {
        self.packets() + Self::PACKETS_BYTES
    }
}
