//! Follows links from the roots, for as long as trouble may lie beyond.

mod deletion;
mod references;
mod traffic;

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};

use kube_conditions::health::Health;

use super::{
    Answer, Coverage, Id, Index, Need, Object, Role, Scope, Snapshot,
    leftover::{is_leftover, is_within_leftover},
    object::Details,
    trouble::{Trouble, Weight},
};

/// An object to find causes for, by its position in the snapshot.
#[derive(Clone, Copy)]
pub(crate) struct Root {
    pub(crate) position: usize,
    /// Whether the user asked about this very object. One that came with all of its type, or of its namespace,
    /// is passed over if it is a leftover or idle.
    pub(crate) is_named: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Edge {
    pub(crate) role: Role,
    pub(crate) to: usize,
}

/// An object that the walk has reached. One of the snapshot has its position for a number, and those that
/// don't exist follow.
#[derive(Default)]
pub(super) struct Node {
    pub(super) trouble: Option<Box<Trouble>>,
    pub(super) edges: Vec<Edge>,
    /// How its links were followed. `None` until it is reached.
    pub(super) search: Option<Search>,
    /// The fewest links from a root, roughly.
    pub(super) depth: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Search {
    /// It is well. Only where its status says nothing of the target does the walk go on: to the Service behind
    /// an Ingress, or the objects that it has applied.
    Through,
    /// It is well, and is owned by something that is not, so what it owns may be at fault.
    Below,
    Fully,
}

pub(crate) struct Exploration<'a> {
    pub(crate) index: Index<'a>,
    pub(super) roots: Vec<Root>,
    pub(super) nodes: Vec<Node>,
    /// The ids of the nodes that follow those of the snapshot.
    pub(super) missing: Vec<Id>,
    missing_numbers: HashMap<Id, usize>,
    /// All that the walk looked for in a cluster, whether it was at hand or not.
    pub(crate) needs: HashSet<Need>,
    /// What the walk looked for in a dump that doesn't seem to hold such things.
    pub(crate) not_in_dump: BTreeSet<String>,
    queue: VecDeque<usize>,
}

impl<'a> Exploration<'a> {
    pub(crate) fn new(snapshot: &'a Snapshot, roots: &[Root]) -> Self {
        let index = Index::new(snapshot);
        let mut walk = Self {
            nodes: std::iter::repeat_with(Node::default).take(index.len()).collect(),
            index,
            roots: Vec::new(),
            missing: Vec::new(),
            missing_numbers: HashMap::new(),
            needs: HashSet::new(),
            not_in_dump: BTreeSet::new(),
            queue: VecDeque::new(),
        };
        roots.iter().for_each(|root| walk.start(*root));
        while let Some(position) = walk.queue.pop_front() {
            walk.expand(position);
        }
        walk
    }

    /// How many nodes there are.
    pub(crate) fn len(&self) -> usize {
        self.nodes.len()
    }

    pub(crate) fn id(&self, node: usize) -> &Id {
        node.checked_sub(self.index.len()).map_or_else(|| &self.index.object(node).id, |at| &self.missing[at])
    }

    /// `None` for one that doesn't exist.
    pub(crate) fn object(&self, node: usize) -> Option<&'a Object> {
        (node < self.index.len()).then(|| self.index.object(node))
    }

    /// The links that were followed from a node.
    pub(crate) fn edges(&self, node: usize) -> &[Edge] {
        &self.nodes[node].edges
    }

    fn start(&mut self, root: Root) {
        let position = self.index.canonical(root.position);
        let object = self.index.object(position);
        if !root.is_named {
            if is_within_leftover(&self.index, position) {
                return;
            }
            // Only its owners can tell whether it is a leftover.
            let top = self.index.ancestors(position).last().unwrap_or(position);
            if let Some(owner) = self.index.object(top).owners.first().filter(|_| !object.is_healthy()) {
                self.need(|| Need::Object(owner.clone()));
            }
        }
        self.roots.push(Root { position, ..root });
        // A custom kind without a status can't vouch for what it owns.
        let is_mute = root.is_named && !object.id.is_built_in() && object.verdict.reason() == "Exists";
        self.reach(position, if is_mute { Search::Fully } else { Search::Through }, 0);
    }

    /// Queues the object, unless it has been searched as widely. So none is expanded more than three times.
    fn reach(&mut self, position: usize, if_healthy: Search, depth: u32) {
        let search = if self.index.object(position).is_healthy() { if_healthy } else { Search::Fully };
        let node = &mut self.nodes[position];
        if node.search.is_none() {
            node.depth = depth;
        }
        if node.search < Some(search) {
            node.search = Some(search);
            self.queue.push_back(position);
        }
    }

    fn follow(&mut self, from: usize, role: Role, to: usize) {
        let is_below_trouble = role == Role::Owns && self.nodes[from].search > Some(Search::Through);
        self.nodes[from].edges.push(Edge { role, to });
        self.reach(
            to,
            if is_below_trouble { Search::Below } else { Search::Through },
            self.nodes[from].depth + 1,
        );
    }

    fn need(&mut self, need: impl FnOnce() -> Need) {
        if matches!(self.index.snapshot.coverage, Coverage::Cluster(_)) {
            self.needs.insert(need());
        }
    }

    /// Asks for something, and says whether the snapshot has all of it.
    fn read(&mut self, need: Need) -> Option<Answer> {
        match (&self.index.snapshot.coverage, &need) {
            (Coverage::Cluster(answers), _) => {
                let answer = answers.get(&need).cloned();
                self.needs.insert(need);
                answer
            }
            (Coverage::Dump, Need::Object(of) | Need::List { of, .. }) => self.index.dump_covers(of),
            (Coverage::Dump, _) => None,
        }
    }

    fn note_unseen(&mut self, what: &str) {
        if matches!(self.index.snapshot.coverage, Coverage::Dump) && !self.not_in_dump.contains(what) {
            self.not_in_dump.insert(what.to_owned());
        }
    }

    fn expand(&mut self, position: usize) {
        let object = self.index.object(position);
        self.nodes[position].edges.clear();
        self.nodes[position].trouble = Trouble::of(&self.index, position).map(Box::new);
        let search = self.nodes[position].search.unwrap_or(Search::Through);
        if object.is_deleting {
            self.follow_deletion(position);
        } else {
            self.follow_children(position, search);
            self.follow_links(position, search);
            self.follow_named_siblings(position);
            match &object.details {
                Details::Service(service) => self.follow_service(position, service),
                Details::Budget { selector } if search == Search::Fully => {
                    _ = self.follow_selector(position, selector)
                }
                _ => {}
            }
        }
        self.nodes[position].edges.shrink_to_fit();
        if !object.is_healthy() && object.health() != Health::Suspended {
            // A ReplicaSet has a refusal in its status too. The other workloads have it only in an event.
            let says_all_itself = object.workload().is_some_and(|workload| workload.has_all_pods)
                || matches!((object.id.group(), object.id.kind()), ("apps", "Deployment" | "ReplicaSet"));
            if !says_all_itself {
                self.need(|| Need::Events(object.id.clone()));
            }
            let weight = self.nodes[position].trouble.as_ref().map(|trouble| trouble.weight);
            if weight == Some(Weight::Waiting) && !self.index.snapshot.has_events {
                self.note_unseen("Event");
            }
        }
    }

    fn follow_children(&mut self, position: usize, search: Search) {
        let object = self.index.object(position);
        let id = &object.id;
        let list = |api_version, kind, selector| Need::list(api_version, kind, id.namespace(), selector);
        match &object.details {
            // Its counts vouch for its Pods.
            Details::Workload(_) if object.is_healthy() => return,
            Details::Workload(workload) if id.kind() == "Deployment" => {
                self.need_children(list("apps/v1", "ReplicaSet", &workload.selector), "ReplicaSet");
            }
            Details::Workload(workload) => self.need_children(list("v1", "Pod", &workload.selector), "Pod"),
            // A CronJob is Healthy while a Job runs, though that may never end.
            Details::CronJob { is_running } if *is_running || !object.is_healthy() => {
                self.need_children(list("batch/v1", "Job", ""), "Job");
            }
            _ if search == Search::Through => return,
            Details::Service(_) | Details::CronJob { .. } => return,
            _ if id.is_built_in() => {}
            _ => {
                let scope = self.scope_of_children(position);
                self.need(|| Need::Children(scope));
            }
        }
        for child in self.index.children(position).to_vec() {
            if !is_leftover(&self.index, child) {
                self.follow(position, Role::Owns, child);
            }
        }
    }

    fn need_children(&mut self, need: Need, kind: &str) {
        if self.read(need).is_none() {
            self.note_unseen(kind);
        }
    }

    /// The children of an object without a namespace may be anywhere. Only a root is worth reading all that.
    fn scope_of_children(&self, position: usize) -> Scope {
        match self.index.object(position).id.namespace() {
            "" if self.nodes[position].depth == 0 => Scope::WholeCluster,
            "" => Scope::ClusterScoped,
            namespace => Scope::Namespace(namespace.to_owned()),
        }
    }
}
