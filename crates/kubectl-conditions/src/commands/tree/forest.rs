//! Who owns whom, and which of them is the cause of trouble.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap, HashSet},
    rc::Rc,
};

use kube_conditions::health::Health;
use serde::Deserialize;

use crate::item::{Identity, Item};

/// An owner reference. Objects written by hand have no uid, and go by kind and name.
#[derive(Deserialize, Default, Clone, PartialEq, Eq, Hash)]
#[serde(default)]
struct Owner {
    kind: String,
    name: String,
    uid: String,
}

#[derive(Default)]
pub(super) struct Forest {
    /// Only the objects that have an owner.
    owned: BTreeMap<Identity, (Rc<Item>, Vec<Owner>)>,
}

/// One object of a tree, in the order of printing.
pub(super) struct Node<'a> {
    pub(super) item: &'a Item,
    /// For it and each ancestor below the root, outermost first: whether a sibling follows.
    pub(super) has_next: Vec<bool>,
}

impl Forest {
    pub(super) fn insert(&mut self, item: &Rc<Item>) {
        match item.field::<Vec<Owner>>(&["metadata", "ownerReferences"]) {
            owners if owners.is_empty() => self.remove(item),
            owners => _ = self.owned.insert(item.identity(), (item.clone(), owners)),
        }
    }

    pub(super) fn remove(&mut self, item: &Item) {
        self.owned.remove(&item.identity());
    }

    /// Each root with its descendants, depth first. None appears twice in a tree, so cycles end.
    pub(super) fn trees<'a>(&'a self, roots: impl IntoIterator<Item = &'a Item>) -> Vec<Vec<Node<'a>>> {
        let mut by_owner: HashMap<(&str, &str), Vec<(&Item, &Owner)>> = HashMap::new();
        for (item, owners) in self.owned.values() {
            for owner in owners {
                by_owner.entry((&owner.kind, &owner.name)).or_default().push((item, owner));
            }
        }
        let tree = |root: &'a Item| {
            let mut seen = HashSet::from([root.identity()]);
            let (mut nodes, mut stack) = (Vec::new(), vec![Node { item: root, has_next: Vec::new() }]);
            while let Some(node) = stack.pop() {
                let parent = &node.item.object;
                let candidates = by_owner.get(&(parent.kind().unwrap_or(""), parent.name().unwrap_or("")));
                let children = candidates.into_iter().flatten().rev().filter(|(child, owner)| {
                    parent.uid().is_none_or(|uid| owner.uid.is_empty() || owner.uid == uid)
                        && parent
                            .namespace()
                            .is_none_or(|namespace| child.object.namespace() == Some(namespace))
                        && seen.insert(child.identity())
                });
                stack.extend(children.enumerate().map(|(from_end, (item, _))| Node {
                    item,
                    has_next: [&node.has_next[..], &[from_end > 0]].concat(),
                }));
                nodes.push(node);
            }
            nodes
        };
        roots.into_iter().map(tree).collect()
    }
}

/// The index of the deepest unhealthy node: of equals the worst, then the first.
pub(super) fn cause(tree: &[Node<'_>]) -> Option<usize> {
    let is_deleting = tree.first()?.item.object.is_deleting();
    let rank = |node: &Node<'_>| {
        let health = node.item.verdict.health();
        let severity =
            [Health::Suspended, Health::Progressing, Health::Terminating, Health::Degraded, Health::Failed]
                .iter()
                .position(|h| *h == health);
        // A deletion waits only for what is being deleted. An unreadable status is no evidence of trouble.
        (
            is_deleting && health == Health::Terminating,
            health != Health::Unknown,
            node.has_next.len(),
            severity,
        )
    };
    let unhealthy = tree.iter().enumerate().filter(|(_, node)| node.item.verdict.health() != Health::Healthy);
    unhealthy.max_by_key(|(index, node)| (rank(node), Reverse(*index))).map(|(index, _)| index)
}
