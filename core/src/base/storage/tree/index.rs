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
type Hook = Option<(Id, Side)>;

/// An entry's place in the index.
#[derive(Clone, Copy, Default)]
pub(super) struct Branch {
    hook: Hook,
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
    pub(super) fn search_index(&self, key: K) -> (Option<Id>, Hook) {
        let (mut at_most, mut hook, mut next) = (None, None, self.root);
        while let Some(id) = next {
            let node = &self.nodes[id];
            let side = if node.key <= key { Greater } else { Less };
            at_most = if side == Greater { Some(id) } else { at_most };
            (hook, next) = (Some((id, side)), node.branch.children[side]);
        }
        (at_most, hook)
    }

    #[inline(never)]
    pub(super) fn add_to_index(&mut self, id: Id) {
        let (_, hook) = self.search_index(self.key(id));
        self.hang(hook, Some(id));
        self.rebalance(hook, 1);
    }

    /// Removes the entry that had this `Branch` from the AVL tree.
    #[inline(never)]
    pub(super) fn remove_from_index(&mut self, Branch { hook, children, heights }: Branch) {
        let [Some(_), Some(greater)] = children else {
            self.hang(hook, children[Less].or(children[Greater]));
            return self.rebalance(hook, heights[Less].max(heights[Greater]));
        };
        // The next indexed entry, which has no lesser child, takes its place.
        let mut heir = greater;
        while let Some(less) = self.branch(heir).children[Less] {
            heir = less;
        }
        let left = *self.branch(heir);
        let gap = if heir == greater { Some((heir, Greater)) } else { left.hook };
        self.branch(heir).heights = heights;
        self.hang(Some((heir, Less)), children[Less]);
        self.hang(Some((heir, Greater)), children[Greater]);
        self.hang(hook, Some(heir));
        self.hang(gap, left.children[Greater]);
        self.rebalance(gap, left.heights[Greater]);
    }

    fn branch(&mut self, id: Id) -> &mut Branch {
        &mut self.nodes[id].branch
    }

    fn hang(&mut self, hook: Hook, subtree: Option<Id>) {
        match hook {
            Some((parent, side)) => self.branch(parent).children[side] = subtree,
            None => self.root = subtree,
        }
        if let Some(id) = subtree {
            self.branch(id).hook = hook;
        }
    }

    /// Rebalances upwards from a subtree that now has this `height`, until a height is unchanged.
    fn rebalance(&mut self, mut hook: Hook, mut height: u8) {
        while let Some((id, side)) = hook {
            let branch = self.branch(id);
            let before = branch.height();
            branch.heights[side] = height;
            (hook, height) = (branch.hook, branch.height());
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
        let (hook, lowered_height) = (lowered.hook, lowered.height());
        self.hang(Some((top, side)), children[!side]);
        self.hang(Some((pivot, !side)), Some(top));
        self.hang(hook, Some(pivot));
        let lifted = self.branch(pivot);
        lifted.heights[!side] = lowered_height;
        lifted.height()
    }

    /// Returns the subtree's height.
    #[cfg(test)]
    pub(super) fn assert_balanced(&self, subtree: Option<Id>, hook: Hook) -> u8 {
        let Some(id) = subtree else { return 0 };
        let branch = self.nodes[id].branch;
        let heights = [Less, Greater]
            .map(|side| self.assert_balanced(branch.children[side], Some((id, side))));
        assert!(heights[Less].abs_diff(heights[Greater]) < 2);
        assert_eq!((branch.hook, branch.heights), (hook, heights));
        branch.height()
    }
}
