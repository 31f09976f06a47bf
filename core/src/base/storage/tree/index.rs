//! The AVL tree over some of a [`Tree`]'s entries.

use core::ops::{Index, IndexMut, Not};

use Side::{Greater, Less};

use super::{Id, Tree};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Side {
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

/// The link to a subtree: its parent and the side, or `None` for the root.
type Link = Option<(Id, Side)>;

/// An entry's place in the index.
#[derive(Clone, Copy, Default)]
pub(super) struct Branch {
    link: Link,
    children: [Option<Id>; 2],
    /// The heights of its children, cached so that rebalancing need not visit them.
    heights: [u8; 2],
}

impl Branch {
    fn height(&self) -> u8 {
        1 + self.heights[Less].max(self.heights[Greater])
    }
}

impl<K: Ord + Copy, V> Tree<K, V> {
    /// The last indexed entry whose key is at most `key`, and the empty link where `key` belongs.
    pub(super) fn search_index(&self, key: K) -> (Option<Id>, Link) {
        let (mut at_most, mut link, mut next) = (None, None, self.root);
        while let Some(id) = next {
            let node = &self.nodes[id];
            let side = if node.key <= key { Greater } else { Less };
            at_most = if side == Greater { Some(id) } else { at_most };
            (link, next) = (Some((id, side)), node.branch.children[side]);
        }
        (at_most, link)
    }

    #[inline(never)]
    pub(super) fn add_to_index(&mut self, id: Id) {
        let (_, link) = self.search_index(self.key(id));
        self.attach(link, Some(id));
        self.rebalance(link, 1);
    }

    /// Removes the entry that had this `Branch` from the AVL tree.
    #[inline(never)]
    pub(super) fn remove_from_index(&mut self, Branch { link, children, heights }: Branch) {
        let [Some(_), Some(greater)] = children else {
            self.attach(link, children[Less].or(children[Greater]));
            return self.rebalance(link, heights[Less].max(heights[Greater]));
        };
        // The next indexed entry, which has no lesser child, takes its place.
        let mut successor = greater;
        while let Some(less) = self.branch(successor).children[Less] {
            successor = less;
        }
        let left = *self.branch(successor);
        let gap = if successor == greater { Some((successor, Greater)) } else { left.link };
        self.branch(successor).heights = heights;
        self.attach(Some((successor, Less)), children[Less]);
        self.attach(Some((successor, Greater)), children[Greater]);
        self.attach(link, Some(successor));
        self.attach(gap, left.children[Greater]);
        self.rebalance(gap, left.heights[Greater]);
    }

    fn branch(&mut self, id: Id) -> &mut Branch {
        &mut self.nodes[id].branch
    }

    fn attach(&mut self, link: Link, subtree: Option<Id>) {
        match link {
            Some((parent, side)) => self.branch(parent).children[side] = subtree,
            None => self.root = subtree,
        }
        if let Some(id) = subtree {
            self.branch(id).link = link;
        }
    }

    /// Rebalances upwards from a subtree that now has this `height`, until a height is unchanged.
    fn rebalance(&mut self, mut link: Link, mut height: u8) {
        while let Some((id, side)) = link {
            let branch = self.branch(id);
            let before = branch.height();
            branch.heights[side] = height;
            (link, height) = (branch.link, branch.height());
            let [less, greater] = branch.heights;
            let tall = if greater > less { Greater } else { Less };
            if let Some(mut pivot) = branch.children[tall].filter(|_| less.abs_diff(greater) > 1) {
                let Branch { children, heights, .. } = *self.branch(pivot);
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
        let Branch { children, heights, .. } = *self.branch(pivot);
        let lowered = self.branch(top);
        lowered.heights[side] = heights[!side];
        let (link, lowered_height) = (lowered.link, lowered.height());
        self.attach(Some((top, side)), children[!side]);
        self.attach(Some((pivot, !side)), Some(top));
        self.attach(link, Some(pivot));
        let lifted = self.branch(pivot);
        lifted.heights[!side] = lowered_height;
        lifted.height()
    }

    /// Returns the subtree's height.
    #[cfg(test)]
    pub(super) fn assert_balanced(&self, subtree: Option<Id>, link: Link) -> u8 {
        let Some(id) = subtree else { return 0 };
        let branch = self.nodes[id].branch;
        let heights = [Less, Greater]
            .map(|side| self.assert_balanced(branch.children[side], Some((id, side))));
        assert!(heights[Less].abs_diff(heights[Greater]) < 2);
        assert_eq!((branch.link, branch.heights), (link, heights));
        branch.height()
    }
}
