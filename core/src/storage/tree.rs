//! An ordered map in a [`Slab`], since `BTreeMap` can neither reserve memory nor report its lack.

use core::cell::Cell;
use core::iter;
use core::ops::{Index, IndexMut, Not};

use Side::{Greater, Less};

use super::{Heap, Id, Slab};
use crate::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Side {
    Less,
    Greater,
}

impl Not for Side {
    type Output = Self;

    fn not(self) -> Self {
        if self == Less { Greater } else { Less }
    }
}

impl<T> Index<Side> for [T; 2] {
    type Output = T;

    fn index(&self, side: Side) -> &T {
        &self[side as usize]
    }
}

impl<T> IndexMut<Side> for [T; 2] {
    fn index_mut(&mut self, side: Side) -> &mut T {
        &mut self[side as usize]
    }
}

/// Where a subtree hangs: from a node, on one side; or with `None`, from the root.
type Hook = Option<(Id, Side)>;

struct Node<K> {
    key: K,
    hook: Hook,
    children: [Option<Id>; 2],
    /// Those of its children, so that balancing it need not visit them.
    heights: [u8; 2],
    /// The entries just before and just after it.
    neighbours: [Option<Id>; 2],
}

impl<K> Node<K> {
    fn height(&self) -> u8 {
        1 + self.heights[Less].max(self.heights[Greater])
    }
}

/// An AVL tree. An entry keeps its [`Id`] until it is removed.
pub struct Tree<K, V> {
    /// Apart from the values, so that a search touches few cache lines. Both slabs see the same
    /// insertions and removals, and so give out the same ids.
    nodes: Slab<Node<K>>,
    values: Slab<V>,
    root: Option<Id>,
    /// Where the last two searches ended. A deep copy goes to and fro between a parent and one
    /// child after another, and so never has to start from the root.
    recent: Cell<[Option<Id>; 2]>,
}

impl<K: Ord + Copy, V> Tree<K, V> {
    /// An empty tree with room for `capacity` entries.
    pub fn new(heap: Heap, capacity: usize) -> Result<Self> {
        Ok(Self {
            nodes: Slab::new(heap, capacity)?,
            values: Slab::new(heap, capacity)?,
            root: None,
            recent: Cell::new([None; 2]),
        })
    }

    /// The key of an entry.
    pub fn key(&self, id: Id) -> K {
        self.nodes[id].key
    }

    /// The entry with the greatest key up to `key`, and the one with the least key above it.
    pub fn around(&self, key: K) -> (Option<Id>, Option<Id>) {
        let [last, earlier] = self.recent.get();
        let (found, other) = match last.and_then(|id| self.beside(id, key)) {
            Some(found) => (found, earlier),
            None => (
                earlier.and_then(|id| self.beside(id, key)).unwrap_or_else(|| self.descend(key)),
                last,
            ),
        };
        self.recent.set([found.0.or(found.1), other]);
        found
    }

    /// What [`around`](Self::around) gives, if that includes `id` or the entry after it.
    #[inline(always)]
    fn beside(&self, id: Id, key: K) -> Option<(Option<Id>, Option<Id>)> {
        let Node { key: own, neighbours: [before, after], .. } = self.nodes[id];
        let is_reached = |id: Id| self.key(id) <= key;
        if key < own {
            return before.is_none_or(is_reached).then_some((before, Some(id)));
        }
        let Some(reached) = after.filter(|&after| is_reached(after)) else {
            return Some((Some(id), after));
        };
        let above = self.next(reached);
        (!above.is_some_and(is_reached)).then_some((Some(reached), above))
    }

    fn descend(&self, key: K) -> (Option<Id>, Option<Id>) {
        let (mut at_most, mut above, mut next) = (None, None, self.root);
        while let Some(id) = next {
            let node = &self.nodes[id];
            if node.key <= key {
                (at_most, next) = (Some(id), node.children[Greater]);
            } else {
                (above, next) = (Some(id), node.children[Less]);
            }
        }
        (at_most, above)
    }

    /// The entry with exactly this key.
    pub fn find(&self, key: K) -> Option<Id> {
        self.around(key).0.filter(|&id| self.key(id) == key)
    }

    /// The entries whose keys are `key` or greater, in order.
    pub fn from(&self, key: K) -> impl Iterator<Item = Id> {
        let (at_most, above) = self.around(key);
        iter::successors(at_most.filter(|&id| self.key(id) == key).or(above), |&id| self.next(id))
    }

    /// The entry after `id`.
    pub fn next(&self, id: Id) -> Option<Id> {
        self.nodes[id].neighbours[Greater]
    }

    /// Adds an entry. No entry may have that key already.
    pub fn insert(&mut self, key: K, value: V) -> Result<Id> {
        let (before, after) = self.around(key);
        // Of two neighbours, one has no child on the side of the other.
        let below = before.filter(|&id| self.nodes[id].children[Greater].is_none());
        let hook = below.map(|id| (id, Greater)).or(after.map(|id| (id, Less)));
        let node =
            Node { key, hook, children: [None; 2], heights: [0; 2], neighbours: [before, after] };
        let id = self.nodes.insert(node)?;
        self.values.insert(value).inspect_err(|_| _ = self.nodes.remove(id))?;
        self.point([before, after], [Some(id); 2]);
        *self.hanging_from(hook) = Some(id);
        self.rebalance(hook, 1);
        Ok(id)
    }

    /// Removes an entry.
    #[inline]
    pub fn remove(&mut self, id: Id) -> V {
        self.unlink(id);
        self.values.remove(id)
    }

    fn unlink(&mut self, id: Id) {
        let Node { hook, children, heights, neighbours: [before, after], .. } =
            self.nodes.remove(id);
        match (children, after) {
            // The next entry, which has no lesser child, takes its place.
            ([Some(_), Some(greater)], Some(heir)) => {
                let node = &self.nodes[heir];
                let (orphan, height) = (node.children[Greater], node.heights[Greater]);
                let gap = if heir == greater { Some((heir, Greater)) } else { node.hook };
                self.nodes[heir].heights = heights;
                self.hang(Some((heir, Less)), children[Less]);
                self.hang(Some((heir, Greater)), children[Greater]);
                self.hang(hook, Some(heir));
                self.hang(gap, orphan);
                self.rebalance(gap, height);
            }
            ([less, greater], _) => {
                self.hang(hook, less.or(greater));
                self.rebalance(hook, heights[Less].max(heights[Greater]));
            }
        }
        self.point([before, after], [after, before]);
        let moved = |recent| if recent == Some(id) { after.or(before) } else { recent };
        self.recent.set(self.recent.get().map(moved));
    }

    /// Gives `before` a new next entry, and `after` a new previous one.
    #[inline(always)]
    fn point(&mut self, [before, after]: [Option<Id>; 2], [next, previous]: [Option<Id>; 2]) {
        if let Some(id) = before {
            self.nodes[id].neighbours[Greater] = next;
        }
        if let Some(id) = after {
            self.nodes[id].neighbours[Less] = previous;
        }
    }

    #[inline(always)]
    fn hanging_from(&mut self, hook: Hook) -> &mut Option<Id> {
        match hook {
            Some((parent, side)) => &mut self.nodes[parent].children[side],
            None => &mut self.root,
        }
    }

    #[inline(always)]
    fn hang(&mut self, hook: Hook, subtree: Option<Id>) {
        *self.hanging_from(hook) = subtree;
        if let Some(id) = subtree {
            self.nodes[id].hook = hook;
        }
    }

    /// Walks up from a subtree that now has this `height`, until one keeps its own.
    fn rebalance(&mut self, mut hook: Hook, mut height: u8) {
        while let Some((id, side)) = hook {
            let node = &mut self.nodes[id];
            let before = node.height();
            node.heights[side] = height;
            (hook, height) = (node.hook, node.height());
            let [less, greater] = node.heights;
            let tall = if greater > less { Greater } else { Less };
            if let Some(mut pivot) = node.children[tall].filter(|_| less.abs_diff(greater) > 1) {
                let Node { children, heights, .. } = &self.nodes[pivot];
                if let Some(inner) = children[!tall].filter(|_| heights[!tall] > heights[tall]) {
                    self.rotate(pivot, !tall, inner);
                    pivot = inner;
                }
                height = self.rotate(id, tall, pivot);
            }
            if height == before {
                return;
            }
        }
    }

    /// Lifts `pivot`, the child of `top` on `side`, above it, and returns its new height.
    fn rotate(&mut self, top: Id, side: Side, pivot: Id) -> u8 {
        let lifted = &self.nodes[pivot];
        let (inner, inner_height) = (lifted.children[!side], lifted.heights[!side]);
        let lowered = &mut self.nodes[top];
        lowered.heights[side] = inner_height;
        let (hook, lowered_height) = (lowered.hook, lowered.height());
        self.hang(Some((top, side)), inner);
        self.hang(Some((pivot, !side)), Some(top));
        self.hang(hook, Some(pivot));
        let lifted = &mut self.nodes[pivot];
        lifted.heights[!side] = lowered_height;
        lifted.height()
    }
}

impl<K, V> Index<Id> for Tree<K, V> {
    type Output = V;

    fn index(&self, id: Id) -> &V {
        &self.values[id]
    }
}

impl<K, V> IndexMut<Id> for Tree<K, V> {
    fn index_mut(&mut self, id: Id) -> &mut V {
        &mut self.values[id]
    }
}

#[cfg(test)]
mod tests {
    extern crate std;

    use std::collections::BTreeMap;
    use std::vec::Vec;

    use allocator_api2::alloc::Global;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;
    use crate::Error;

    /// Returns the subtree's height.
    fn assert_balanced(tree: &Tree<u8, usize>, subtree: Option<Id>, hook: Hook) -> u8 {
        let Some(id) = subtree else { return 0 };
        let node = &tree.nodes[id];
        let heights = [Less, Greater]
            .map(|side| assert_balanced(tree, node.children[side], Some((id, side))));
        assert!(heights[Less].abs_diff(heights[Greater]) < 2);
        assert_eq!((node.hook, node.heights), (hook, heights));
        node.height()
    }

    proptest! {
        #![proptest_config(Config { cases: 64, rng_seed: RngSeed::Fixed(1), ..Config::default() })]

        #[test]
        fn agrees_with_the_standard_map(keys in prop::collection::vec(any::<u8>(), 0..600)) {
            let mut tree = Tree::new(Heap::growing(&Global), 1).unwrap();
            let mut model = BTreeMap::new();
            for (value, key) in keys.into_iter().enumerate() {
                match tree.find(key) {
                    Some(id) => assert_eq!(Some(tree.remove(id)), model.remove(&key)),
                    None => {
                        tree.insert(key, value).unwrap();
                        assert_eq!(model.insert(key, value), None);
                    }
                }
                assert_balanced(&tree, tree.root, None);
                let listed: Vec<_> = tree.from(key).map(|id| (tree.key(id), tree[id])).collect();
                assert_eq!(listed, model.range(key..).map(|(&key, &value)| (key, value)).collect::<Vec<_>>());
            }
        }
    }

    #[test]
    fn a_fixed_tree_is_full_until_an_entry_goes() {
        let mut tree = Tree::new(Heap::fixed(&Global), 3).unwrap();
        let ids = [1, 2, 3].map(|key| tree.insert(key, ()).unwrap());
        assert_eq!(tree.insert(4, ()), Err(Error::TableFull));
        tree.remove(ids[0]);
        assert_eq!(tree.insert(4, ()), Ok(ids[0]));
    }
}
