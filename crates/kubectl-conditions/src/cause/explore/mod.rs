//! Follows links from the roots, for as long as trouble may lie beyond.

mod children;
mod deletion;
mod messages;
mod operator;
mod references;
mod traffic;

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};

use kube_conditions::health::Health;

use super::{
    Answer, Coverage, Id, Index, Need, Object, Role, Scope, Snapshot,
    event::{KILLING, NO_SCALE_UP},
    leftover::is_within_leftover,
    object::{Details, Stage},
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
    /// Whether the source's trouble is known to be about the target, as when its message says that the target is missing.
    pub(super) is_cited: bool,
}

/// An object in the graph of links. A node's number is the object's position in the snapshot. Objects that don't
/// exist get the numbers after those.
#[derive(Default)]
pub(super) struct GraphNode {
    pub(super) trouble: Option<Box<Trouble>>,
    pub(super) edges: Vec<Edge>,
    /// How its links were followed. `None` until it is reached.
    pub(super) search: Option<Search>,
    /// The fewest links from a root, roughly.
    pub(super) depth: u32,
    pub(super) is_named: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Search {
    /// It is well. Only where its status says nothing of the target does the walk go on: to the Service behind
    /// an Ingress, or the objects that it has applied.
    Through,
    /// It is well, and so is all between it and a root. That is only a claim, so a fault below it counts.
    Verifying,
    /// It is well, and is owned by something that is not, so what it owns may be at fault.
    Below,
    Fully,
}

pub(crate) struct Exploration<'a> {
    pub(crate) index: Index<'a>,
    pub(super) roots: Vec<Root>,
    pub(super) nodes: Vec<GraphNode>,
    /// The ids of the nodes that follow those of the snapshot.
    pub(super) missing: Vec<Id>,
    missing_numbers: HashMap<Id, usize>,
    /// Trouble that shows only from another object, as that of a workload which a Service needs and which is scaled to zero.
    inferred: HashMap<usize, Trouble>,
    /// For each Service whose address is in an error, an object that has that error.
    callers: HashMap<usize, usize>,
    /// By group, kind and field manager: the Lease of the operator, if that has run out.
    dead_operators: HashMap<(&'a str, &'a str, Option<&'a str>), Option<usize>>,
    /// The named Namespaces, which stand for what is in them, by their names.
    pub(super) namespaces: HashMap<&'a str, usize>,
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
            nodes: std::iter::repeat_with(GraphNode::default).take(index.len()).collect(),
            index,
            roots: Vec::new(),
            missing: Vec::new(),
            missing_numbers: HashMap::new(),
            inferred: HashMap::new(),
            callers: HashMap::new(),
            dead_operators: HashMap::new(),
            namespaces: HashMap::new(),
            needs: HashSet::new(),
            not_in_dump: BTreeSet::new(),
            queue: VecDeque::new(),
        };
        roots.iter().for_each(|root| walk.start(*root));
        for position in 0..walk.index.len() {
            if walk.namespaces.contains_key(walk.id(position).namespace()) {
                walk.start(Root { position, is_named: false });
            }
        }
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
        self.nodes[position].is_named |= root.is_named;
        if root.is_named
            && object.id.is("", "Namespace")
            && !object.is_deleting
            && !object.id.name().is_empty()
        {
            self.namespaces.insert(object.id.name(), position);
            self.need(|| Need::Children(Scope::Namespace(object.id.name().to_owned())));
        }
        // A custom kind without a status counts as healthy whatever its children do, so all of them are searched.
        let has_no_status = root.is_named && !object.id.is_built_in() && object.verdict.reason() == "Exists";
        self.reach(position, if has_no_status { Search::Fully } else { Search::Verifying }, 0);
    }

    /// Queues the object, unless it has been searched as widely. So none is expanded more than four times.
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
        let search = match (role, self.nodes[from].search) {
            (Role::Owns | Role::Applies, Some(Search::Verifying)) => Search::Verifying,
            (Role::Owns, Some(Search::Below | Search::Fully)) => Search::Below,
            (Role::Applies | Role::ReconciledBy, Some(Search::Below | Search::Fully)) => Search::Verifying,
            _ => Search::Through,
        };
        self.nodes[from].edges.push(Edge { role, to, is_cited: false });
        self.reach(to, search, self.nodes[from].depth + 1);
    }

    /// Follows a link that the trouble of `from` is known to be about.
    fn cite(&mut self, from: usize, role: Role, to: usize) {
        self.follow(from, role, to);
        if let Some(edge) = self.nodes[from].edges.last_mut() {
            edge.is_cited = true;
        }
    }

    /// Gives a healthy object trouble that shows only from another.
    fn infer_trouble(&mut self, position: usize, trouble: Trouble) {
        self.nodes[position].trouble = Some(self.inferred.entry(position).or_insert(trouble).clone().into());
        self.reach(position, Search::Fully, 1);
    }

    fn need(&mut self, need: impl FnOnce() -> Need) {
        if !self.index.is_dump() {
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

    fn note_not_in_dump(&mut self, what: &str) {
        if self.index.is_dump() && !self.not_in_dump.contains(what) {
            self.not_in_dump.insert(what.to_owned());
        }
    }

    fn expand(&mut self, position: usize) {
        let object = self.index.object(position);
        self.nodes[position].edges.clear();
        let own = Trouble::of(&self.index, position, self.nodes[position].is_named);
        self.nodes[position].trouble = own.or_else(|| self.inferred.get(&position).cloned()).map(Box::new);
        let search = self.nodes[position].search.unwrap_or(Search::Through);
        if object.is_deleting {
            self.follow_deletion(position);
        } else {
            self.follow_children(position, search);
            self.follow_links(position, search);
            self.follow_message(position);
        }
        match &object.details {
            Details::Custom(custom) => {
                self.follow_operator(position, custom);
                if let Some(release) = custom.release.as_ref().filter(|_| !object.is_deleting) {
                    self.follow_release(position, release);
                }
            }
            _ if object.is_deleting => {}
            Details::Service(service) => self.follow_service(position, service),
            Details::Budget { selector } if search == Search::Fully => {
                _ = self.follow_selector(position, selector)
            }
            Details::Lease(lease) if self.inferred.contains_key(&position) => {
                self.follow_holder(position, lease)
            }
            _ => {}
        }
        self.nodes[position].edges.shrink_to_fit();
        self.need_events(position);
    }

    fn need_events(&mut self, position: usize) {
        let object = self.index.object(position);
        let id = &object.id;
        let may_tell = match &object.details {
            // Only events tell of a probe that fails while the Pod is ready.
            Details::Pod(pod) if object.is_healthy() => pod.has_probe && !object.has_ended(),
            _ if object.is_healthy() || object.health() == Health::Suspended => false,
            // A ReplicaSet has a refusal in its status too. The other workloads have it only in an event.
            Details::Workload(workload) => {
                !workload.has_all_pods && !matches!(id.kind(), "Deployment" | "ReplicaSet")
            }
            _ => true,
        };
        if may_tell {
            self.need(|| Need::Events(id.clone()));
        }
        if let Some((pod, unwell)) = object.pod().zip(object.unwell_pod()) {
            if unwell.stage == Stage::Unscheduled {
                self.need(|| Need::EventsWithReason(id.clone(), NO_SCALE_UP));
            } else if pod.has_liveness_probe && !pod.crashes.is_empty() {
                self.need(|| Need::EventsWithReason(id.clone(), KILLING));
            }
        }
        let weight = self.nodes[position].trouble.as_ref().map(|trouble| trouble.weight);
        if weight == Some(Weight::Waiting) && !self.index.snapshot.has_events {
            self.note_not_in_dump("Event");
        }
    }
}
