//! Launches that are held back to be submitted together, and the CUDA graph that submits them.

use core::hash::BuildHasher;
use core::slice;

use oxload_cuda_sys::CUresult;
use rustc_hash::FxBuildHasher;

use super::{Factory, Function, Geometry, Graph, Launch, Owned, Stream};
use crate::base::storage::{Heap, List};
use crate::{Error, Result};

#[derive(Clone, Copy, PartialEq)]
struct Link {
    function: Function,
    geometry: Geometry,
    /// Where its arguments start and end among the chain's words.
    words: (usize, usize),
}

/// Launches that are to run in order, with copies of their arguments.
pub(crate) struct Chain {
    links: List<Link>,
    words: List<usize>,
    /// The address of each argument of one launch.
    addresses: List<usize>,
    kernels: u64,
}

impl Chain {
    /// An empty chain with room for one launch with `words` arguments.
    pub(crate) fn new(heap: Heap, words: usize) -> Result<Self> {
        let (links, addresses) = (List::new(heap, words.min(1))?, List::new(heap, words)?);
        Ok(Self { links, words: List::new(heap, words)?, addresses, kernels: 0 })
    }

    /// # Safety
    ///
    /// The kernel's parameters must be these words, or one struct of them. It must be sound with
    /// them until the chain has been submitted and has run.
    #[inline]
    pub(crate) unsafe fn push(
        &mut self,
        function: Function,
        geometry: Geometry,
        words: impl IntoIterator<Item = usize>,
    ) -> Result<()> {
        let start = self.words.len();
        words.into_iter().try_for_each(|word| self.words.push(word).map(drop))?;
        self.links.push(Link { function, geometry, words: (start, self.words.len()) })?;
        self.kernels = FxBuildHasher.hash_one((self.kernels, function.0));
        Ok(())
    }

    pub(crate) fn len(&self) -> usize {
        self.links.len()
    }

    /// A hash of its kernels, in order. Chains with the same kernels can share a graph.
    pub(crate) fn kernels(&self) -> u64 {
        self.kernels
    }

    pub(crate) fn clear(&mut self) {
        self.links.clear();
        self.words.clear();
        self.kernels = 0;
    }

    pub(crate) fn launch(&mut self, index: usize) -> Result<Launch<'_>> {
        let Link { function, ref geometry, words: (start, end) } = self.links[index];
        self.addresses.clear();
        for word in &self.words[start..end] {
            self.addresses.push(&raw const *word as usize)?;
        }
        // SAFETY: the addresses are those of the words that the kernel is sound with (see `push`).
        Ok(unsafe {
            Launch::new(
                function,
                geometry,
                slice::from_raw_parts(self.addresses.as_ptr().cast(), end - start),
            )
        })
    }
}

/// A CUDA graph whose nodes run one after another.
struct KernelGraph<'b> {
    graph: Owned<'b, Graph>,
    last_node: Option<usize>,
}

impl<'b> KernelGraph<'b> {
    fn new(factory: Factory<'b>) -> Result<Self> {
        Ok(Self { graph: factory.graph()?, last_node: None })
    }

    /// Adds a node at the end, and gives its handle.
    fn add(&mut self, launch: &Launch<'_>) -> Result<usize> {
        // SAFETY: the graph is borrowed exclusively, and the node is its own.
        let node = unsafe { self.graph.backend().add_node(*self.graph, self.last_node, launch) }?;
        Ok(*self.last_node.insert(node))
    }

    /// Makes it fit to launch. Call it once, after the last node was added.
    fn instantiate(&mut self) -> Result<()> {
        // SAFETY: the graph is borrowed exclusively.
        self.graph.object.executable = unsafe { self.graph.backend().instantiate(*self.graph) }?;
        Ok(())
    }

    /// # Safety
    ///
    /// `node` must be one that [`add`](Self::add) gave for this graph.
    #[inline]
    unsafe fn update(&mut self, node: usize, launch: &Launch<'_>) -> Result<()> {
        // SAFETY: the graph is borrowed exclusively, and the node is its own.
        unsafe { self.graph.backend().update_node(*self.graph, node, launch) }
    }

    /// # Safety
    ///
    /// Each kernel must still be sound with the arguments that its node was last given.
    #[inline]
    unsafe fn launch(&mut self, stream: Stream) -> Result<()> {
        // SAFETY: the graph is borrowed exclusively.
        unsafe { self.graph.backend().launch_graph(stream, *self.graph) }
    }
}

/// The graph of one launch.
pub(crate) struct LaunchGraph<'b> {
    graph: KernelGraph<'b>,
    node: usize,
}

impl<'b> LaunchGraph<'b> {
    /// `None` if the device or its driver has no graphs.
    pub(crate) fn new(factory: Factory<'b>, launch: &Launch<'_>) -> Result<Option<Self>> {
        let made = KernelGraph::new(factory).and_then(|mut graph| {
            let node = graph.add(launch)?;
            graph.instantiate().map(|()| Self { graph, node })
        });
        match made {
            Err(
                Error::NoGpu
                | Error::NoDriver(_)
                | Error::Driver(_, CUresult::CUDA_ERROR_NOT_SUPPORTED),
            ) => Ok(None),
            made => made.map(Some),
        }
    }

    /// Destroys it now, and returns the failure that a drop would only record.
    pub(crate) fn close(self) -> Result<()> {
        self.graph.graph.close()
    }

    /// Submits `launch`.
    ///
    /// # Safety
    ///
    /// If `is_same`, it must equal the launch that the graph was last given with success.
    #[inline]
    pub(crate) unsafe fn launch(
        &mut self,
        stream: Stream,
        launch: &Launch<'_>,
        is_same: bool,
    ) -> Result<()> {
        if !is_same {
            // SAFETY: the node is this graph's.
            unsafe { self.graph.update(self.node, launch) }?;
        }
        // SAFETY: the node has the arguments of `launch`, which its kernel is sound with.
        unsafe { self.graph.launch(stream) }
    }
}

/// The graph of a chain. It remembers each node's parameters, as setting them costs 0.4 µs.
pub(crate) struct ChainGraph<'b> {
    graph: KernelGraph<'b>,
    nodes: List<(usize, Link)>,
    words: List<usize>,
}

impl<'b> ChainGraph<'b> {
    pub(crate) fn new(heap: Heap, factory: Factory<'b>, chain: &mut Chain) -> Result<Self> {
        let (mut nodes, mut words) =
            (List::new(heap, chain.len())?, List::new(heap, chain.words.len())?);
        let mut graph = KernelGraph::new(factory)?;
        for index in 0..chain.len() {
            nodes.push((graph.add(&chain.launch(index)?)?, chain.links[index]))?;
        }
        chain.words.iter().try_for_each(|&word| words.push(word).map(drop))?;
        graph.instantiate().map(|()| Self { graph, nodes, words })
    }

    /// Submits `chain`. After a failure, none of it was submitted.
    #[inline]
    pub(crate) fn launch(&mut self, stream: Stream, chain: &mut Chain) -> Result<()> {
        let layout = |link: &Link| (link.function, link.words);
        if !chain.links.iter().map(layout).eq(self.nodes.iter().map(|(_, link)| layout(link))) {
            return Err(Error::TableFull);
        }
        for (index, (node, known)) in self.nodes.iter_mut().enumerate() {
            let (link, words) = (chain.links[index], known.words.0..known.words.1);
            if *known != link || self.words[words.clone()] != chain.words[words.clone()] {
                // SAFETY: the node is this graph's.
                unsafe { self.graph.update(*node, &chain.launch(index)?) }?;
                *known = link;
                self.words[words.clone()].copy_from_slice(&chain.words[words]);
            }
        }
        // SAFETY: each node now has the arguments of its link, which its kernel is sound with.
        unsafe { self.graph.launch(stream) }
    }
}
