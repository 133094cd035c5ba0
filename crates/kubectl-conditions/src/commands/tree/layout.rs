//! Where each object is drawn: under its owner, or else under the first object that links to it.

use std::collections::{HashSet, VecDeque};

use crate::cause::{Exploration, Role};

/// One line of a tree.
pub(super) struct Line {
    pub(super) node: usize,
    /// The root of its tree.
    pub(super) root: usize,
    pub(super) depth: usize,
    /// What its parent is to it. A root has none.
    pub(super) role: Option<Role>,
    pub(super) has_next_sibling: bool,
}

/// Trees in which each object has its children once, so that cycles end and the lines are no more than the links.
pub(super) struct Layout<'w> {
    walk: &'w Exploration<'w>,
    pub(super) roots: Vec<usize>,
    /// For each node that has its place, the root of that tree.
    tree_of: Vec<Option<usize>>,
    /// With whether the child has its place here, or is only named and has it in another tree.
    children: Vec<Vec<(usize, Role, bool)>>,
    /// The placed nodes whose links are not drawn yet.
    unlinked: VecDeque<usize>,
}

impl<'w> Layout<'w> {
    /// Makes roots of the `candidates` that are not below another. Of a cycle's, the first becomes one.
    pub(super) fn new(walk: &'w Exploration<'w>, candidates: &[usize]) -> Self {
        let mut layout = Self {
            walk,
            roots: Vec::new(),
            tree_of: vec![None; walk.len()],
            children: vec![Vec::new(); walk.len()],
            unlinked: VecDeque::new(),
        };
        let below = layout.below(candidates);
        candidates.iter().filter(|node| !below.contains(node)).for_each(|node| layout.add_root(*node));
        layout.draw_links();
        for node in candidates {
            layout.add_root(*node);
            layout.draw_links();
        }
        layout
    }

    fn owned(&self, node: usize) -> &'w [usize] {
        self.walk.object(node).map_or(&[], |_| self.walk.index.children(node))
    }

    /// All that `nodes` own or link to, at any distance.
    fn below(&self, nodes: &[usize]) -> HashSet<usize> {
        let (mut below, mut stack) = (HashSet::new(), nodes.to_vec());
        while let Some(node) = stack.pop() {
            let targets =
                self.owned(node).iter().copied().chain(self.walk.edges(node).iter().map(|edge| edge.to));
            stack.extend(targets.filter(|target| below.insert(*target)));
        }
        below
    }

    fn add_root(&mut self, node: usize) {
        if self.tree_of[node].is_none() {
            self.roots.push(node);
            self.place(node, node);
        }
    }

    /// Places `top` and all that it owns, before any link can claim them.
    fn place(&mut self, top: usize, root: usize) {
        self.tree_of[top] = Some(root);
        let mut stack = vec![top];
        while let Some(node) = stack.pop() {
            self.unlinked.push_back(node);
            let mut owned = self.owned(node).to_vec();
            owned.sort_by_key(|child| {
                let id = self.walk.id(*child);
                (id.group(), id.kind(), id.namespace(), id.name())
            });
            stack.extend(owned.into_iter().filter(|child| self.attach(node, *child, Role::Owns, root)));
        }
    }

    fn draw_links(&mut self) {
        while let Some(node) = self.unlinked.pop_front() {
            let root = self.tree_of[node].unwrap_or(node);
            for edge in self.walk.edges(node).iter().filter(|edge| edge.role != Role::Owns) {
                if self.attach(node, edge.to, edge.role, root) {
                    self.place(edge.to, root);
                }
            }
        }
    }

    /// Draws `child` under `parent`, unless this tree has it already. Says whether this is its place.
    fn attach(&mut self, parent: usize, child: usize, role: Role, root: usize) -> bool {
        let tree = self.tree_of[child];
        if tree != Some(root) {
            self.children[parent].push((child, role, tree.is_none()));
        }
        self.tree_of[child].get_or_insert(root);
        tree.is_none()
    }

    /// Depth first.
    pub(super) fn lines(&self) -> Vec<Line> {
        let mut lines = Vec::new();
        let top = |root: &usize| {
            (Line { node: *root, root: *root, depth: 0, role: None, has_next_sibling: false }, true)
        };
        let mut stack: Vec<_> = self.roots.iter().rev().map(top).collect();
        while let Some((line, is_placed)) = stack.pop() {
            let children = self.children[line.node].iter().rev().filter(|_| is_placed);
            stack.extend(children.enumerate().map(|(from_end, &(node, role, is_placed))| {
                let (root, depth) = (line.root, line.depth + 1);
                (Line { node, root, depth, role: Some(role), has_next_sibling: from_end > 0 }, is_placed)
            }));
            lines.push(line);
        }
        lines
    }
}
