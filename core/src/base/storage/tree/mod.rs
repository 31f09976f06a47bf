//! An ordered map in a [`Slab`]. `BTreeMap` can neither preallocate nor report allocation failure.

mod index;

use core::cell::Cell;
use core::iter;
use core::ops::{Index, IndexMut};

use index::Branch;
use index::Side::{Greater, Less};

use super::{Heap, Id, Slab};
use crate::Result;

/// One entry in this many is indexed. Balancing is most of what an insertion or a removal costs.
const SPACING: u32 = 8;

struct Node<K> {
    key: K,
    /// The entries just before and just after it.
    neighbours: [Option<Id>; 2],
    is_indexed: bool,
    branch: Branch,
}

/// A sorted list, with an AVL tree over a random few of its entries, so that a search is expected
/// to take logarithmic time. An entry keeps its [`Id`] until it is removed.
pub struct Tree<K, V> {
    /// Stored separately from the values, so that a search touches few cache lines. Both slabs get
    /// the same insertions and removals, so their ids match.
    nodes: Slab<Node<K>>,
    values: Slab<V>,
    first: Option<Id>,
    root: Option<Id>,
    /// The state of a linear congruential generator, which picks the entries to index.
    random: u32,
    /// Where the last two searches ended. A deep copy alternates between a parent and consecutive
    /// children, so its searches need not start from the root.
    recent: Cell<[Option<Id>; 2]>,
}

impl<K: Ord + Copy, V> Tree<K, V> {
    /// An empty tree with room for `capacity` entries.
    pub fn new(heap: Heap, capacity: usize) -> Result<Self> {
        Ok(Self {
            nodes: Slab::new(heap, capacity)?,
            values: Slab::new(heap, capacity)?,
            first: None,
            root: None,
            random: 0,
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
        let (mut at_most, _) = self.search_index(key);
        let mut above = at_most.map_or(self.first, |id| self.next(id));
        while let Some(id) = above.filter(|&id| self.key(id) <= key) {
            (at_most, above) = (above, self.next(id));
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
    #[inline(always)]
    pub fn insert(&mut self, key: K, value: V) -> Result<Id> {
        let (before, after) = self.around(key);
        self.random = self.random.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        let is_indexed = self.random < u32::MAX / SPACING;
        let node = Node { key, neighbours: [before, after], is_indexed, branch: Branch::default() };
        let id = self.nodes.insert(node)?;
        self.values.insert(value).inspect_err(|_| _ = self.nodes.remove(id))?;
        self.point([before, after], [Some(id); 2]);
        if is_indexed {
            self.add_to_index(id);
        }
        Ok(id)
    }

    /// Removes an entry.
    #[inline(always)]
    pub fn remove(&mut self, id: Id) -> V {
        self.unlink(id);
        self.remove_unlinked(id)
    }

    /// Removes an entry after [`unlink`](Self::unlink).
    #[inline(always)]
    pub fn remove_unlinked(&mut self, id: Id) -> V {
        self.nodes.remove(id);
        self.values.remove(id)
    }

    /// Takes an entry out of the key order, so that its key can be reused. Its id stays valid.
    #[inline(always)]
    pub fn unlink(&mut self, id: Id) {
        let Node { neighbours: [before, after], is_indexed, branch, .. } = self.nodes[id];
        self.point([before, after], [after, before]);
        if is_indexed {
            self.remove_from_index(branch);
        }
        let moved = |recent| if recent == Some(id) { after.or(before) } else { recent };
        self.recent.set(self.recent.get().map(moved));
    }

    /// Gives `before` a new next entry, and `after` a new previous one.
    #[inline(always)]
    fn point(&mut self, [before, after]: [Option<Id>; 2], [next, previous]: [Option<Id>; 2]) {
        match before {
            Some(id) => self.nodes[id].neighbours[Greater] = next,
            None => self.first = next,
        }
        if let Some(id) = after {
            self.nodes[id].neighbours[Less] = previous;
        }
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

    proptest! {
        #![proptest_config(Config { cases: 16, rng_seed: RngSeed::Fixed(1), ..Config::default() })]

        #[test]
        fn agrees_with_the_standard_map(keys in prop::collection::vec(any::<u8>(), 0..3000)) {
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
                tree.assert_balanced(tree.root, None);
                let listed: Vec<_> = tree.from(key).map(|id| (tree.key(id), tree[id])).collect();
                assert_eq!(listed, model.range(key..).map(|(&key, &value)| (key, value)).collect::<Vec<_>>());
            }
        }
    }

    #[test]
    fn the_index_leaves_no_long_walk() {
        let mut tree = Tree::new(Heap::growing(&Global), 1).unwrap();
        let ids: Vec<_> = (0..100_000).map(|key| tree.insert(key, ()).unwrap()).collect();
        let walks = ids.split(|&id| tree.nodes[id].is_indexed).map(<[_]>::len);
        assert!(walks.max() < Some(16 * SPACING as usize));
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
