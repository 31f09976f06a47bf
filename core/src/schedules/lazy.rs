//! A device that does its work as late as it may, so that a missing wait gives a wrong result.

use core::ffi::CStr;

use shuttle::rand::{Rng, thread_rng};

use super::std::sync::{Mutex, MutexGuard};
use super::std::vec::Vec;
use super::switch;
use crate::Result;
use crate::base::{DeviceRange, HostRange};
use crate::driver::host::Host;
use crate::driver::{
    Backend, Direction, Event, Function, Graph, Launch, MemoryKind, Module, Object, Properties,
    Span, Stream,
};
use crate::image::Image;

/// A kernel. It is passed as the first argument, before the addresses of its two words.
pub(super) type Body = fn(&mut usize, &mut usize);

/// A position in a stream: the stream's index, and a count of its steps.
type Point = (usize, usize);

#[derive(Clone, Copy)]
enum Step {
    Copy(Span),
    Kernel([usize; 3]),
    Follow(Point),
    Signal(HostRange, u32),
    /// The parameter of `oxload_copy_few`.
    Copies([usize; 26]),
    /// The parameters of `oxload_store`.
    Store([usize; 2]),
}

/// The kernels that it has. The first stands for any of the program's.
pub(super) const KERNELS: [&CStr; 4] =
    [c"any", c"oxload_copy_few", c"oxload_store", c"oxload_copy_many"];

impl Step {
    fn of(launch: &Launch<'_>) -> Self {
        // SAFETY: each argument is a word.
        let word = |index: usize| unsafe { *launch.arguments[index].cast() };
        match launch.function.as_raw::<u8>() as usize {
            0 => Self::Kernel(core::array::from_fn(word)),
            1 => Self::Copies(core::array::from_fn(word)),
            2 => Self::Store(core::array::from_fn(word)),
            _ => unreachable!("no construct here has so many items"),
        }
    }
}

#[derive(Default)]
struct Queues {
    /// Each stream's steps, and how many have run.
    streams: Vec<(Vec<Step>, usize)>,
    events: Vec<Point>,
    /// Each graph's kernels, and the stream of its last launch.
    graphs: Vec<(Vec<Step>, Option<Stream>)>,
}

impl Queues {
    fn end_of(&self, stream: Stream) -> Point {
        let stream = stream.as_raw::<u8>() as usize;
        (stream, self.streams[stream].0.len())
    }

    fn push(&mut self, stream: Stream, step: Step) -> Result<()> {
        self.streams[stream.as_raw::<u8>() as usize].0.push(step);
        Ok(())
    }

    /// Runs the next step towards a point, and says whether that had been reached already.
    fn advance(&mut self, (stream, count): Point) -> bool {
        let done = self.streams[stream].1;
        if done >= count {
            return true;
        }
        let step = self.streams[stream].0[done];
        match step {
            Step::Follow(point) if !self.advance(point) => return false,
            Step::Follow(_) => {}
            // SAFETY: the word is one of the queue's flags, which outlive its work.
            Step::Store([address, word]) => unsafe { *(address as *mut usize) = word },
            // SAFETY: the ranges and the flag stay valid until a wait on the stream has ended.
            Step::Copies([flag, value, copies @ ..]) => unsafe {
                for &[to, from, bytes] in copies.as_chunks().0.iter().filter(|it| it[2] > 0) {
                    core::ptr::copy(from as *const u8, to as _, bytes);
                }
                (flag as *mut u32).as_mut().into_iter().for_each(|flag| *flag = value as u32);
            },
            Step::Signal(word, value) => word.write(&value.to_ne_bytes()),
            // SAFETY: both ranges stay valid until a wait on the stream has ended (see `Backend`).
            Step::Copy(span) => unsafe {
                core::ptr::copy(span.from as *const u8, span.to as _, span.bytes);
            },
            // SAFETY: `Program::target` passes a body and two words of device memory.
            Step::Kernel([body, first, second]) => unsafe {
                core::mem::transmute::<usize, Body>(body)(
                    &mut *(first as *mut _),
                    &mut *(second as *mut _),
                );
            },
        }
        self.streams[stream].1 += 1;
        false
    }
}

pub(super) struct Lazy {
    memory: Host,
    /// A GPU's, so that graphs and signals are used.
    properties: Properties,
    queues: Mutex<Queues>,
}

impl Default for Lazy {
    fn default() -> Self {
        let memory = Host::open(false);
        Self {
            properties: Properties {
                sm: Some(90),
                reaches_host_memory: false,
                ..*memory.properties()
            },
            memory,
            queues: Mutex::default(),
        }
    }
}

impl Lazy {
    pub(super) fn has_launched_a_graph(&self) -> bool {
        self.queues.lock().unwrap().graphs.iter().any(|(_, stream)| stream.is_some())
    }

    /// Locks the queues. It first lets other threads run, and may run a step of a random stream.
    fn queues(&self) -> MutexGuard<'_, Queues> {
        switch();
        let mut queues = self.queues.lock().unwrap();
        let stream = thread_rng().gen_range(0..16);
        if let Some((steps, _)) = queues.streams.get(stream) {
            let point = (stream, steps.len());
            queues.advance(point);
        }
        queues
    }
}

/// Methods that the constructs under test have no use for.
macro_rules! unused {
    ($(fn $name:ident($($type:ty),*) -> $result:ty;)*) => {$(
        fn $name(&self, $(_: $type),*) -> Result<$result> {
            unreachable!()
        }
    )*};
}

// SAFETY: the memory is the host device's.
unsafe impl Backend for Lazy {
    fn properties(&self) -> &Properties {
        &self.properties
    }

    fn allocate(&self, kind: MemoryKind, bytes: usize) -> Result<usize> {
        let address = self.memory.allocate(kind, bytes)?;
        // Poison it, as recycled memory could still hold the values that a test expects.
        // SAFETY: the allocation is new, and has at least that many bytes.
        unsafe { (address as *mut u8).write_bytes(0xa5, bytes.min(4096)) };
        Ok(address)
    }

    unsafe fn destroy(&self, object: Object) -> Result<()> {
        let Object::Memory(..) = object else { return Ok(()) };
        // SAFETY: it came from `self.memory`.
        unsafe { self.memory.destroy(object) }
    }

    fn available_memory(&self) -> Result<usize> {
        self.memory.available_memory()
    }

    fn is_pinned(&self, _: HostRange) -> bool {
        true
    }

    fn create_stream(&self) -> Result<Stream> {
        let streams = &mut self.queues().streams;
        streams.push(Default::default());
        // SAFETY: a handle is an index.
        Ok(unsafe { Stream::from_raw((streams.len() - 1) as _) })
    }

    fn create_event(&self) -> Result<Event> {
        let events = &mut self.queues().events;
        events.push((0, 0));
        // SAFETY: a handle is an index.
        Ok(unsafe { Event::from_raw((events.len() - 1) as _) })
    }

    fn record_event(&self, stream: Stream, event: Event) -> Result<()> {
        let mut queues = self.queues();
        queues.events[event.as_raw::<u8>() as usize] = queues.end_of(stream);
        Ok(())
    }

    fn wait_event(&self, stream: Stream, event: Event) -> Result<()> {
        let mut queues = self.queues();
        let point = queues.events[event.as_raw::<u8>() as usize];
        queues.push(stream, Step::Follow(point))
    }

    fn is_idle(&self, stream: Stream) -> Result<bool> {
        let mut queues = self.queues();
        let end = queues.end_of(stream);
        Ok(queues.advance(end))
    }

    unsafe fn copy(&self, stream: Stream, _: Direction, span: Span) -> Result<()> {
        self.queues().push(stream, Step::Copy(span))
    }

    unsafe fn load(&self, _: &Image<'_>) -> Result<Module> {
        // SAFETY: it is ignored.
        Ok(unsafe { Module::from_raw(core::ptr::null_mut()) })
    }

    fn function(&self, _: Module, name: &CStr) -> Result<Option<Function>> {
        let index = KERNELS.iter().position(|&known| known == name);
        // SAFETY: a handle is an index.
        Ok(index.map(|index| unsafe { Function::from_raw(index as _) }))
    }

    fn max_threads(&self, _: Function) -> Result<u32> {
        Ok(1)
    }

    fn resident_blocks(&self, _: Function, _: u32) -> Result<u32> {
        Ok(1)
    }

    fn launch(&self, stream: Stream, launch: &Launch<'_>) -> Result<()> {
        self.queues().push(stream, Step::of(launch))
    }

    fn signal(&self, stream: Stream, word: HostRange, value: u32) -> Result<()> {
        let mut queues = self.queues();
        queues.push(stream, Step::Signal(word, value))?;
        // Half of the time the word is written at once. Otherwise the waiter must poll the stream.
        let (end, is_prompt) = (queues.end_of(stream), thread_rng().gen_bool(0.5));
        while is_prompt && !queues.advance(end) {}
        Ok(())
    }

    fn create_graph(&self) -> Result<Graph> {
        let graphs = &mut self.queues().graphs;
        graphs.push(Default::default());
        Ok(Graph { template: graphs.len() - 1, executable: 0 })
    }

    unsafe fn add_node(
        &self,
        graph: Graph,
        _: Option<usize>,
        launch: &Launch<'_>,
    ) -> Result<usize> {
        let nodes = &mut self.queues().graphs[graph.template].0;
        nodes.push(Step::of(launch));
        Ok(nodes.len() - 1)
    }

    unsafe fn instantiate(&self, _: Graph) -> Result<usize> {
        Ok(1)
    }

    unsafe fn update_node(&self, graph: Graph, node: usize, launch: &Launch<'_>) -> Result<()> {
        self.queues().graphs[graph.template].0[node] = Step::of(launch);
        Ok(())
    }

    unsafe fn launch_graph(&self, stream: Stream, graph: Graph) -> Result<()> {
        let mut queues = self.queues();
        let (nodes, last) = &mut queues.graphs[graph.template];
        assert_eq!(*last.get_or_insert(stream), stream, "a launch could wait for another queue's");
        nodes.clone().into_iter().try_for_each(|node| queues.push(stream, node))
    }

    unused! {
        fn is_event_done(Event) -> bool;
        fn flush_output(Stream) -> ();
        fn fill(Stream, DeviceRange, u8) -> ();
        fn global(Module, &CStr) -> Option<DeviceRange>;
        fn allow_shared_memory(Function) -> u32;
    }
}
