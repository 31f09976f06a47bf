//! An ordered map in a [`Slab`], since `BTreeMap` can neither reserve memory nor report its lack.

use core::cell::Cell;
use core::iter;
use core::ops::{Index, IndexMut};

use super::{Heap, Id, Slab};
use crate::Result;

const LESS: usize = 0;
const GREATER: usize = 1;

struct Node<K> {
    key: K,
    parent: Option<Id>,
    children: [Option<Id>; 2],
    /// The entries just before and just after it.
    neighbours: [Option<Id>; 2],
    height: u8,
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
    #[inline]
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
                (at_most, next) = (Some(id), node.children[GREATER]);
            } else {
                (above, next) = (Some(id), node.children[LESS]);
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
        self.nodes[id].neighbours[GREATER]
    }

    /// Adds an entry. No entry may have that key already.
    pub fn insert(&mut self, key: K, value: V) -> Result<Id> {
        let (before, after) = self.around(key);
        // Of two neighbours, one has no child on the side of the other.
        let parent = before.filter(|&id| self.nodes[id].children[GREATER].is_none()).or(after);
        let node = Node { key, parent, children: [None; 2], neighbours: [None; 2], height: 1 };
        let id = self.nodes.insert(node)?;
        self.values.insert(value).inspect_err(|_| _ = self.nodes.remove(id))?;
        match parent {
            Some(parent) => self.link(parent, usize::from(Some(parent) == before), Some(id)),
            None => self.root = Some(id),
        }
        self.join(before, Some(id));
        self.join(Some(id), after);
        self.rebalance(parent);
        Ok(id)
    }

    /// Removes an entry.
    pub fn remove(&mut self, id: Id) -> V {
        let has_two_children = self.nodes[id].children.iter().all(Option::is_some);
        let heir = has_two_children.then(|| self.next(id)).flatten();
        // Whichever of the two is cut out has at most one child.
        let cut = heir.unwrap_or(id);
        let Node { mut parent, children: [less, greater], .. } = self.nodes[cut];
        self.replace(cut, less.or(greater));
        if let Some(heir) = heir {
            let Node { children, height, .. } = self.nodes[id];
            self.replace(id, Some(heir));
            self.link(heir, LESS, children[LESS]);
            self.link(heir, GREATER, children[GREATER]);
            self.nodes[heir].height = height;
            parent = parent.filter(|&parent| parent != id).or(Some(heir));
        }
        self.rebalance(parent);
        let [before, after] = self.nodes.remove(id).neighbours;
        self.join(before, after);
        let moved = |recent| if recent == Some(id) { after.or(before) } else { recent };
        self.recent.set(self.recent.get().map(moved));
        self.values.remove(id)
    }

    fn join(&mut self, before: Option<Id>, after: Option<Id>) {
        if let Some(id) = before {
            self.nodes[id].neighbours[GREATER] = after;
        }
        if let Some(id) = after {
            self.nodes[id].neighbours[LESS] = before;
        }
    }

    fn link(&mut self, parent: Id, side: usize, child: Option<Id>) {
        self.nodes[parent].children[side] = child;
        if let Some(child) = child {
            self.nodes[child].parent = Some(parent);
        }
    }

    /// Hangs `new` where `old` hangs.
    fn replace(&mut self, old: Id, new: Option<Id>) {
        match self.nodes[old].parent {
            Some(parent) => self.link(
                parent,
                usize::from(self.nodes[parent].children[GREATER] == Some(old)),
                new,
            ),
            None => {
                self.root = new;
                new.into_iter().for_each(|new| self.nodes[new].parent = None);
            }
        }
    }

    /// Walks up from a node whose children changed, until a subtree keeps its height.
    fn rebalance(&mut self, mut next: Option<Id>) {
        while let Some(mut top) = next {
            let Node { parent, children, height: before, .. } = self.nodes[top];
            let heights = self.measure(top);
            let tall = usize::from(heights[GREATER] > heights[LESS]);
            if let Some(mut pivot) =
                children[tall].filter(|_| heights[tall] > heights[1 - tall] + 1)
            {
                let below = self.nodes[pivot].children;
                if let Some(inner) = below[1 - tall]
                    && self.height(Some(inner)) > self.height(below[tall])
                {
                    pivot = self.rotate(pivot, 1 - tall, inner);
                }
                top = self.rotate(top, tall, pivot);
            }
            next = parent.filter(|_| self.nodes[top].height != before);
        }
    }

    /// Lifts `pivot`, the child of `top` on `side`, above it.
    fn rotate(&mut self, top: Id, side: usize, pivot: Id) -> Id {
        self.replace(top, Some(pivot));
        self.link(top, side, self.nodes[pivot].children[1 - side]);
        self.link(pivot, 1 - side, Some(top));
        self.measure(top);
        self.measure(pivot);
        pivot
    }

    /// Brings a node's height up to date, and returns those of its children.
    #[inline(always)]
    fn measure(&mut self, id: Id) -> [u8; 2] {
        let [less, greater] = self.nodes[id].children;
        let heights = [self.height(less), self.height(greater)];
        self.nodes[id].height = 1 + heights[LESS].max(heights[GREATER]);
        heights
    }

    #[inline]
    fn height(&self, subtree: Option<Id>) -> u8 {
        subtree.map_or(0, |id| self.nodes[id].height)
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
    fn assert_balanced(tree: &Tree<u8, usize>, subtree: Option<Id>, parent: Option<Id>) -> u8 {
        let Some(id) = subtree else { return 0 };
        let node = &tree.nodes[id];
        let [less, greater] = node.children.map(|child| assert_balanced(tree, child, subtree));
        assert!(less.abs_diff(greater) < 2);
        assert_eq!((node.parent, node.height), (parent, 1 + less.max(greater)));
        node.height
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
