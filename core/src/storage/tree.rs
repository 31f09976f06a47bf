//! An ordered map in a [`Slab`], since `BTreeMap` can neither reserve memory nor report its lack.

use core::cmp::Ordering;
use core::iter;
use core::ops::{Index, IndexMut};

use super::{Heap, Id, Slab};
use crate::Result;

const LESS: usize = 0;
const GREATER: usize = 1;

struct Node<K, V> {
    key: K,
    children: [Option<Id>; 2],
    height: u8,
    value: V,
}

/// An AVL tree. An entry keeps its [`Id`] until it is removed.
pub struct Tree<K, V> {
    nodes: Slab<Node<K, V>>,
    root: Option<Id>,
}

impl<K: Ord + Copy, V> Tree<K, V> {
    /// An empty tree with room for `capacity` entries.
    pub fn new(heap: Heap, capacity: usize) -> Result<Self> {
        Ok(Self { nodes: Slab::new(heap, capacity)?, root: None })
    }

    /// The key of an entry.
    pub fn key(&self, id: Id) -> K {
        self.nodes[id].key
    }

    /// The entry with the greatest key up to `key`, and the one with the least key above it.
    pub fn around(&self, key: K) -> (Option<Id>, Option<Id>) {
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
        let first = at_most.filter(|&id| self.key(id) == key).or(above);
        iter::successors(first, |&id| self.around(self.key(id)).1)
    }

    /// Adds an entry. No entry may have that key already.
    pub fn insert(&mut self, key: K, value: V) -> Result<Id> {
        let id = self.nodes.insert(Node { key, children: [None; 2], height: 1, value })?;
        self.root = Some(self.link(self.root, id, key));
        Ok(id)
    }

    /// Removes an entry.
    pub fn remove(&mut self, id: Id) -> V {
        self.root = self.unlink(self.root, self.key(id));
        self.nodes.remove(id).value
    }

    // The next three return the new root of the subtree that they were given.

    fn link(&mut self, subtree: Option<Id>, new: Id, key: K) -> Id {
        let Some(top) = subtree else { return new };
        let side = usize::from(key > self.key(top));
        let child = self.link(self.nodes[top].children[side], new, key);
        self.adopt(top, side, Some(child))
    }

    fn unlink(&mut self, subtree: Option<Id>, key: K) -> Option<Id> {
        let top = subtree?;
        let children = self.nodes[top].children;
        let side = match (key.cmp(&self.key(top)), children) {
            (Ordering::Less, _) => LESS,
            (Ordering::Greater, _) => GREATER,
            (Ordering::Equal, [only, None]) => return only,
            (Ordering::Equal, [less, Some(greater)]) => {
                let descent = iter::successors(Some(greater), |&id| self.nodes[id].children[LESS]);
                let heir = descent.last()?;
                let rest = self.unlink(Some(greater), self.key(heir));
                self.nodes[heir].children[LESS] = less;
                return Some(self.adopt(heir, GREATER, rest));
            }
        };
        let child = self.unlink(children[side], key);
        Some(self.adopt(top, side, child))
    }

    /// Gives `top` a new child, and restores the balance.
    fn adopt(&mut self, top: Id, side: usize, child: Option<Id>) -> Id {
        let heights = self.set_child(top, side, child);
        let tall = usize::from(heights[GREATER] > heights[LESS]);
        let Some(mut pivot) = self.nodes[top].children[tall] else { return top };
        if heights[tall] - heights[1 - tall] < 2 {
            return top;
        }
        let grandchildren = self.nodes[pivot].children;
        if let Some(inner) = grandchildren[1 - tall]
            && self.height(Some(inner)) > self.height(grandchildren[tall])
        {
            pivot = self.rotate(pivot, 1 - tall, inner);
        }
        self.rotate(top, tall, pivot)
    }

    /// Lifts `pivot`, the child of `top` on `side`, above it.
    fn rotate(&mut self, top: Id, side: usize, pivot: Id) -> Id {
        self.set_child(top, side, self.nodes[pivot].children[1 - side]);
        self.set_child(pivot, 1 - side, Some(top));
        pivot
    }

    /// Returns the heights of both children.
    fn set_child(&mut self, parent: Id, side: usize, child: Option<Id>) -> [u8; 2] {
        let mut children = self.nodes[parent].children;
        children[side] = child;
        let heights = children.map(|child| self.height(child));
        let node = &mut self.nodes[parent];
        (node.children, node.height) = (children, 1 + heights[LESS].max(heights[GREATER]));
        heights
    }

    fn height(&self, subtree: Option<Id>) -> u8 {
        subtree.map_or(0, |id| self.nodes[id].height)
    }
}

impl<K, V> Index<Id> for Tree<K, V> {
    type Output = V;

    fn index(&self, id: Id) -> &V {
        &self.nodes[id].value
    }
}

impl<K, V> IndexMut<Id> for Tree<K, V> {
    fn index_mut(&mut self, id: Id) -> &mut V {
        &mut self.nodes[id].value
    }
}
