//! Follows links from the roots, for as long as trouble may lie beyond.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};

use kube_conditions::health::Health;

use super::{
    Answer, Coverage, Id, Index, Need, Object, Problem, Role, Snapshot, State,
    leftover::{is_leftover, is_within_leftover},
    links::Link,
    object::{Details, Labels, Service},
    pod::Stage,
    snapshot::Scope,
    trouble::{Trouble, Weight},
    words::{mentions, says_absent},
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

    fn follow_links(&mut self, position: usize, search: Search) {
        let object = self.index.object(position);
        // A route that is accepted still depends on its Gateway.
        let is_router = object.links.iter().any(|link| link.role == Role::Routes);
        let mut seen = HashSet::new();
        for link in &object.links {
            let is_wanted = match (link.role, object.unwell_pod()) {
                (Role::Routes | Role::Applies | Role::RunsOn, _) => true,
                (_, Some(pod)) if link.to.kind() == "PersistentVolumeClaim" => {
                    matches!(pod.stage, Stage::Unscheduled | Stage::Creating)
                }
                (_, Some(pod)) if pod.stage == Stage::Pulling => self.nodes[position]
                    .trouble
                    .as_ref()
                    .is_some_and(|trouble| trouble.is_refused_by_registry()),
                // All that can be wrong with plain data is that it is absent, and then the referrer says so.
                (Role::Mentions, _) if matches!(link.to.kind(), "Secret" | "ConfigMap") => {
                    mentions(self.words(position), link.to.name())
                }
                (Role::Needs, _) => search == Search::Fully || is_router,
                _ => search == Search::Fully,
            };
            if is_wanted && seen.insert(&link.to) {
                self.follow_link(position, link);
            }
        }
    }

    /// An object may wait for another child of its owner, and say so only in its message.
    fn follow_named_siblings(&mut self, position: usize) {
        const MAX_SIBLINGS: usize = 16;
        let object = self.index.object(position);
        let Some(parent) = self.index.parent(position).filter(|_| !object.id.is_built_in()) else { return };
        let is_named = |sibling: &usize| {
            let (other, words) = (self.index.object(*sibling), self.words(position));
            other.id.kind() != object.id.kind()
                && !other.is_healthy()
                && mentions(words, other.id.kind())
                && mentions(words, other.id.name())
                && !is_leftover(&self.index, *sibling)
        };
        let siblings = self.index.children(parent).iter().copied().take(MAX_SIBLINGS);
        for sibling in siblings.filter(is_named).collect::<Vec<_>>() {
            self.follow(position, Role::Mentions, sibling);
        }
    }

    fn words(&self, position: usize) -> &str {
        self.nodes[position].trouble.as_ref().map_or("", |trouble| &trouble.message)
    }

    fn follow_link(&mut self, from: usize, link: &Link) {
        let Some(to) = self.index.find(&link.to) else { return self.follow_absent(from, link) };
        // A reference to an owner points at what this object serves, and not at what it needs.
        let leads_back = to == from || self.index.ancestors(from).any(|above| above == to);
        let is_blameless_node = match self.index.object(to).details {
            // A Node under pressure explains an eviction or a Pod that hangs, but not one with an error of its own.
            Details::Node { is_down: false } => {
                let has_own_error =
                    self.nodes[from].trouble.as_ref().is_some_and(|own| own.weight == Weight::Fault);
                let is_evicted = self.index.object(from).unwell_pod().is_some_and(|pod| pod.is_evicted);
                self.index.object(to).health() != Health::Degraded || (has_own_error && !is_evicted)
            }
            _ => false,
        };
        if !leads_back && !is_blameless_node && !is_leftover(&self.index, to) {
            self.follow(from, link.role, to);
        }
    }

    /// Links to a node for a target that is known not to exist, if its absence may matter.
    fn follow_absent(&mut self, from: usize, link: &Link) {
        let (referrer, to) = (self.index.object(from), &link.to);
        let is_said = says_absent(self.words(from), to.kind(), to.name());
        let weight = match link.role {
            Role::Routes => Some(Weight::Fault),
            // What is well does without it: an applied Job may be gone by now, or be in another cluster.
            _ if referrer.is_healthy() => None,
            _ if is_said => Some(Weight::Fault),
            Role::Needs | Role::Applies => Some(Weight::Suspect),
            _ => None,
        };
        let answer = self.read(Need::Object(to.clone()));
        let is_dump = matches!(self.index.snapshot.coverage, Coverage::Dump);
        let (problem, api_version, is_namespaced) = match &answer {
            Some(Answer::Read { api_version, is_namespaced }) => {
                (Problem::Absent, api_version.as_str(), *is_namespaced)
            }
            // The kind of a mere mention may be our own wrong guess.
            Some(Answer::KindNotServed) if link.role != Role::Mentions => {
                (Problem::KindNotServed, to.api_version(), true)
            }
            // A kind without a group may be a guess too, and in a dump nothing tells its scope.
            None if is_dump && is_said && (link.role != Role::Mentions || !to.api_version().is_empty()) => {
                (Problem::Absent, to.api_version(), !to.kind().starts_with("Cluster"))
            }
            _ => return weight.iter().for_each(|_| self.note_unseen(to.kind())),
        };
        let Some(weight) = weight else { return };

        let namespace = if is_namespaced { to.namespace() } else { "" };
        let id = Id::new(api_version, to.kind(), namespace, to.name(), "");
        let verb = if link.role == Role::Routes { "sends traffic to" } else { "needs" };
        let (reason, lack) = match problem {
            Problem::KindNotServed => ("KindNotServed", "and the cluster serves no such kind"),
            _ => ("NotFound", "which does not exist"),
        };
        let mut message = format!("{} {verb} {}, {lack}", referrer.id.short_label(), id.short_label());
        let own = self.nodes[from].trouble.as_deref();
        if own.is_some_and(|own| own.weight == Weight::Fault || is_said) {
            message = format!("{message}: {}", self.words(from));
        }
        let is_failure = own.is_some_and(|own| own.is_failure);
        let trouble =
            Trouble { weight, is_failure, ..Trouble::found(State::Missing, reason, message, problem) };

        let next = self.nodes.len();
        let number = *self.missing_numbers.entry(id.clone()).or_insert(next);
        if number == next {
            self.missing.push(id);
            self.nodes.push(Node { search: Some(Search::Fully), ..Node::default() });
        }
        let known = &mut self.nodes[number].trouble;
        if known.as_ref().is_none_or(|known| (known.weight, known.is_failure) < (weight, is_failure)) {
            *known = Some(trouble.into());
        }
        self.nodes[from].edges.push(Edge { role: link.role, to: number });
    }

    /// Follows the Pods that serve. Says whether there are any, if that is known.
    fn follow_selector(&mut self, position: usize, selector: &'a Labels) -> Option<bool> {
        let namespace = self.index.object(position).id.namespace();
        let answer = self.read(Need::list("v1", "Pod", namespace, selector.as_str()));
        let is_serving = |found: &usize| {
            let object = self.index.object(*found);
            object.id.is("", "Pod") && !object.has_ended() && !object.is_deleting
        };
        let pods: Vec<_> = self.index.selected(namespace, selector).filter(is_serving).collect();
        for pod in &pods {
            if !is_within_leftover(&self.index, *pod) {
                self.follow(position, Role::Selects, *pod);
            }
        }
        answer.map(|_| !pods.is_empty())
    }

    fn follow_service(&mut self, position: usize, service: &'a Service) {
        let id = &self.index.object(position).id;
        if service.is_external {
            return;
        }
        let lack = match service.selector.as_str() {
            "" => self.lack_of_endpoints(id),
            _ => match self.follow_selector(position, &service.selector) {
                Some(false) => self.lack_of_pods(position, &service.selector),
                Some(true) => None,
                None => {
                    // Whether Pods exist is not known, but a workload that lacks them says so itself.
                    self.lack_of_pods(position, &service.selector);
                    return self.note_unseen("Pod");
                }
            },
        };
        if lack.is_some() && self.nodes[position].depth == 0 {
            for (api_version, kind) in
                [("networking.k8s.io/v1", "Ingress"), ("gateway.networking.k8s.io/", "HTTPRoute")]
            {
                self.need(|| Need::list(api_version, kind, id.namespace(), ""));
            }
        }
        let wrong_port = |sender: &'a Object| {
            let routes =
                sender.links.iter().filter(|link| link.role == Role::Routes && link.to.name() == id.name());
            let mut ports = routes.map(|link| &*link.port).filter(|port| !port.is_empty());
            Some((sender, ports.find(|port| !service.ports.iter().any(|served| served == port))?))
        };
        let wrong_port = self.index.users(id).find_map(wrong_port).filter(|_| !service.ports.is_empty());
        let (reason, message, problem) = match (lack, self.index.users(id).next(), wrong_port) {
            (Some(lack), Some(sender), _) => {
                let message = format!("{lack}, and {} sends traffic to it", sender.id.short_label());
                ("NoEndpoints", message, Problem::NoBackend)
            }
            (_, _, Some((sender, port))) => {
                let (sender, ports) = (sender.id.short_label(), service.ports.join(", "));
                (
                    "NoSuchPort",
                    format!("{sender} sends traffic to port {port}, and it has only {ports}"),
                    Problem::NoSuchPort,
                )
            }
            _ => return,
        };
        self.nodes[position].trouble =
            Some(Trouble::found(State::Exists(Health::Degraded), reason, message, problem).into());
    }

    /// Of a Service without a selector, whose endpoints somebody else writes.
    fn lack_of_endpoints(&mut self, id: &'a Id) -> Option<String> {
        let selector = format!("kubernetes.io/service-name={}", id.name());
        self.read(Need::list("discovery.k8s.io/v1", "EndpointSlice", id.namespace(), &selector))?;
        // Endpoints are mirrored to slices, but a dump may have only the former.
        let endpoints = self.index.find(&Id::new("v1", "Endpoints", id.namespace(), id.name(), ""));
        if endpoints.is_some() && self.index.endpoint_slices(id).next().is_none() {
            return None;
        }
        let is_empty =
            |slice: &Object| matches!(slice.details, Details::EndpointSlice { is_empty: true, .. });
        self.index.endpoint_slices(id).all(is_empty).then(|| "it has no selector and no endpoints".to_owned())
    }

    /// Says why a selector matches no Pod, or else follows the workload that should have made them.
    fn lack_of_pods(&mut self, position: usize, selector: &'a Labels) -> Option<String> {
        let namespace = self.index.object(position).id.namespace();
        for kind in ["Deployment", "StatefulSet", "DaemonSet"] {
            self.need(|| Need::list("apps/v1", kind, namespace, ""));
        }
        let is_maker = |found: &usize| {
            let object = self.index.object(*found);
            let is_managed = object.owners.first().is_some_and(|owner| owner.kind() == "Deployment");
            object.workload().is_some() && !object.has_ended() && !is_managed
        };
        let makers: Vec<_> = self.index.selected(namespace, selector).filter(is_maker).collect();
        let lack = format!("its selector {} matches no Pod", selector.as_str());
        let mut objects = makers.iter().map(|maker| (*maker, self.index.object(*maker)));
        if let Some((maker, _)) = objects.clone().find(|(_, object)| !object.is_healthy()) {
            self.follow(position, Role::Selects, maker);
            return None;
        }
        Some(
            match objects.find(|(_, object)| object.workload().is_some_and(|workload| workload.wants_no_pods))
            {
                Some((_, object)) => format!("{lack}, since {} is scaled to zero", object.id.short_label()),
                None => lack,
            },
        )
    }

    /// A deletion waits only for other deletions, and for the kubelet of a Pod's Node.
    fn follow_deletion(&mut self, position: usize) {
        let object = self.index.object(position);
        let id = &object.id;
        let mut candidates = self.index.children(position).to_vec();
        match &object.details {
            Details::Crd(kind) => {
                self.need(|| Need::List { of: (**kind).clone(), selector: String::new() });
                candidates
                    .extend(self.index.deleting_of.get(&(kind.group(), kind.kind())).into_iter().flatten());
            }
            Details::Claim { .. } => {
                self.need(|| Need::list("v1", "Pod", id.namespace(), ""));
                candidates.extend(self.index.users(id).filter_map(|pod| self.index.find(&pod.id)));
            }
            _ if id.is("", "Namespace") => {
                self.need(|| Need::Everything(Scope::Namespace(id.name().to_owned())));
                candidates.extend(self.index.deleting_in.get(id.name()).into_iter().flatten());
                self.follow_failed_discovery(position);
            }
            _ if object.has_finalizer("foregroundDeletion")
                || (!id.is_built_in() && !object.finalizers.is_empty()) =>
            {
                let scope = self.scope_of_children(position);
                self.need(|| Need::Everything(scope));
            }
            _ => {}
        }
        for link in &object.links {
            match (link.role, self.index.find(&link.to)) {
                (Role::RunsOn, Some(node)) => {
                    if matches!(self.index.object(node).details, Details::Node { is_down: true }) {
                        self.follow(position, Role::RunsOn, node);
                    }
                }
                // A Pod holds its claims, and not they the Pod.
                (Role::Needs, _) if id.is("", "Pod") => {}
                (_, Some(target)) if !self.index.ancestors(position).any(|above| above == target) => {
                    candidates.push(target)
                }
                (_, Some(_)) => {}
                (_, None) => self.need(|| Need::Object(link.to.clone())),
            }
        }
        let mut seen = HashSet::from([position]);
        for candidate in candidates {
            if self.index.object(candidate).is_deleting && seen.insert(candidate) {
                let is_owned = self.index.parent(candidate) == Some(position);
                self.follow(position, if is_owned { Role::Owns } else { Role::Awaits }, candidate);
            }
        }
    }

    /// A Namespace is not emptied while an aggregated API is down. It names the `GROUP/VERSION`.
    fn follow_failed_discovery(&mut self, namespace: usize) {
        const MAX_APIS: usize = 10;
        let words = self.index.object(namespace).complaints.split([' ', ',']);
        let apis = words.filter_map(|word| word.strip_suffix(':')?.split_once('/')).take(MAX_APIS);
        for (group, version) in apis.collect::<BTreeSet<_>>() {
            let id =
                Id::new("apiregistration.k8s.io/v1", "APIService", "", &format!("{version}.{group}"), "");
            match self.index.find(&id) {
                Some(api) => self.follow(namespace, Role::Needs, api),
                None => self.need(|| Need::Object(id)),
            }
        }
    }
}
