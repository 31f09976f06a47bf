//! One port: a packet for each lane of a warp, and two flags that say which side may use them.
//!
//! Each side flips its own flag to hand the packets over. The server has them while the flags differ.

use std::future::poll_fn;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::task::Poll;
use std::{array, iter};

use oxload_core::device::Ports;

const LANES: usize = Ports::LANES;
const WORD: usize = size_of::<u64>();

/// What one lane sends or receives at a time.
pub type Packet = [u64; Ports::PACKET_BYTES / WORD];
/// A value for each lane. Lanes that take no part in the call have the default.
pub type PerLane<T> = [T; LANES];

/// What the client writes before its first packet.
#[derive(Clone, Copy)]
#[repr(C)]
struct CallHeader {
    lanes: u64,
    opcode: u32,
}

/// The server's end of one call.
pub struct Port {
    ports: Ports,
    index: usize,
    header: CallHeader,
    /// Whether the server has read the packets, and not handed them back since.
    is_read: bool,
}

fn flags(ports: Ports, index: usize) -> [&'static AtomicU32; 2] {
    // SAFETY: both arrays have an aligned word for each port, and are never freed.
    [ports.client_flags(), ports.server_flags()]
        .map(|flags| unsafe { AtomicU32::from_ptr((flags as *mut u32).add(index)) })
}

/// Whether the client has handed over the packets of port `index`.
#[inline]
pub fn is_servers_turn(ports: Ports, index: usize) -> bool {
    let [client, server] = flags(ports, index);
    client.load(Acquire) != server.load(Relaxed)
}

impl Port {
    /// Takes the call that waits at port `index`, where it must be the server's turn.
    pub fn accept(ports: Ports, index: usize) -> Self {
        // SAFETY: there is a header for each port, which the client wrote before it flipped its flag.
        let header = unsafe { (ports.headers() as *const CallHeader).add(index).read() };
        Self { ports, index, header, is_read: false }
    }

    pub fn opcode(&self) -> u32 {
        self.header.opcode
    }

    /// The lanes that take part in the call.
    pub fn lanes(&self) -> impl Iterator<Item = usize> + use<> {
        let mask = self.header.lanes;
        (0..LANES).filter(move |lane| mask >> lane & 1 != 0)
    }

    async fn packets(&mut self) -> &mut PerLane<Packet> {
        let (ports, index) = (self.ports, self.index);
        poll_fn(|_| if is_servers_turn(ports, index) { Poll::Ready(()) } else { Poll::Pending })
            .await;
        // SAFETY: there are packets for each port, which the client leaves alone until `hand_over`.
        unsafe { &mut *(ports.packets() as *mut PerLane<Packet>).add(index) }
    }

    fn hand_over(&mut self) {
        let [_, server] = flags(self.ports, self.index);
        server.store(server.load(Relaxed) ^ 1, Release);
        self.is_read = false;
    }

    /// Gives `read` each lane's next packet.
    pub async fn receive(&mut self, mut read: impl FnMut(usize, &Packet)) {
        if self.is_read {
            self.hand_over();
        }
        let (lanes, packets) = (self.lanes(), self.packets().await);
        lanes.for_each(|lane| read(lane, &packets[lane]));
        self.is_read = true;
    }

    /// Has `fill` write each lane's packet. It holds what the lane sent last.
    pub async fn send(&mut self, mut fill: impl FnMut(usize, &mut Packet)) {
        let (lanes, packets) = (self.lanes(), self.packets().await);
        lanes.for_each(|lane| fill(lane, &mut packets[lane]));
        self.hand_over();
    }

    /// Sends each lane one word.
    pub async fn send_word(&mut self, mut word: impl FnMut(usize) -> u64) {
        self.send(|lane, packet| packet[0] = word(lane)).await;
    }

    /// Receives a packet from each lane, and sends back the word that `answer` gives for it.
    pub async fn answer(&mut self, mut answer: impl FnMut(usize, &Packet) -> u64) {
        self.receive(|_, _| {}).await;
        self.send(|lane, packet| packet[0] = answer(lane, packet)).await;
    }

    /// The first word of each lane's next packet.
    pub async fn receive_word(&mut self) -> PerLane<u64> {
        let mut words = [0; LANES];
        self.receive(|lane, packet| words[lane] = packet[0]).await;
        words
    }

    /// Each lane's next message: its size, then its bytes in as many packets as the longest takes.
    pub async fn receive_bytes(&mut self) -> PerLane<Vec<u8>> {
        let (mut sizes, mut messages) = ([0; LANES], PerLane::<Vec<u8>>::default());
        self.receive(|lane, packet| {
            sizes[lane] = packet[0] as usize;
            messages[lane].extend_from_slice(&bytes_of(packet)[WORD..]);
        })
        .await;
        while iter::zip(&messages, sizes).any(|(message, size)| message.len() < size) {
            self.receive(|lane, packet| messages[lane].extend_from_slice(&bytes_of(packet))).await;
        }
        iter::zip(&mut messages, sizes).for_each(|(message, size)| message.truncate(size));
        messages
    }

    /// The reverse of [`receive_bytes`](Self::receive_bytes).
    pub async fn send_bytes(&mut self, messages: &PerLane<Vec<u8>>) {
        let longest = messages.iter().map(Vec::len).max().unwrap_or(0);
        for start in (0..WORD + longest).step_by(Ports::PACKET_BYTES) {
            self.send(|lane, packet| {
                let message = &messages[lane];
                let framed = message.len().to_le_bytes().into_iter().chain(message.iter().copied());
                let mut bytes = framed.skip(start);
                *packet = array::from_fn(|_| {
                    u64::from_le_bytes(array::from_fn(|_| bytes.next().unwrap_or(0)))
                });
            })
            .await;
        }
    }
}

/// A call that ends on the client's packet leaves the port to be handed back.
impl Drop for Port {
    fn drop(&mut self) {
        if self.is_read {
            self.hand_over();
        }
    }
}

pub fn bytes_of(packet: &Packet) -> [u8; Ports::PACKET_BYTES] {
    array::from_fn(|index| packet[index / WORD].to_le_bytes()[index % WORD])
}
