//! Look-ups in a snapshot. Each takes time in proportion to its answer. An object is known by its position.

mod kinds;

use std::cmp::Reverse;

use super::{
    Answer, Coverage, HashMap, HashSet, Id, Need, Object, Role, Snapshot,
    clock::MINUTE,
    event::Event,
    object::{Details, Labels},
    trouble::probe,
    words::names_kind,
};

/// A kind, a namespace and a name.
type Key<'a> = (&'a str, &'a str, &'a str);

fn key(id: &Id) -> Key<'_> {
    (id.kind(), id.namespace(), id.name())
}

pub(crate) struct Index<'a> {
    pub(super) snapshot: &'a Snapshot,
    /// The first object of each key.
    by_key: HashMap<Key<'a>, usize>,
    /// Further objects of a key, from other API groups.
    namesakes: HashMap<Key<'a>, Vec<usize>>,
    children: Vec<Vec<usize>>,
    /// Each object's controller, or else its first owner that is at hand.
    parents: Vec<Option<usize>>,
    /// The latest child of each parent and kind.
    newest: HashMap<(usize, &'a str), usize>,
    /// The highest revision among the ReplicaSets of each parent.
    revisions: HashMap<usize, u64>,
    /// The latest first.
    events: HashMap<Key<'a>, Vec<&'a Event>>,
    /// Pods and workloads by namespace and `key=value`, where a workload has the labels of its Pods.
    by_label: HashMap<(&'a str, &'a str), Vec<usize>>,
    /// The objects that route to a Service or mount a claim, and a Service's EndpointSlices.
    users: HashMap<Key<'a>, Vec<usize>>,
    /// The objects that are being deleted, by namespace and by kind.
    pub(super) deleting_in: HashMap<&'a str, Vec<usize>>,
    pub(super) deleting_of: HashMap<(&'a str, &'a str), Vec<usize>>,
    /// An example of each kind, from each API group that has it.
    kinds: HashMap<&'a str, HashMap<&'a str, &'a Id>>,
    namespaces: HashSet<&'a str>,
    /// The hash of the current revision of each DaemonSet, where that is known.
    hashes: HashMap<usize, &'a str>,
    /// How many Pods of each parent were evicted or rejected of late.
    evictions: HashMap<usize, usize>,
    /// By group and kind, the custom kinds of which some object has a status, with its field manager if that is known.
    reporters: HashMap<(&'a str, &'a str), &'a str>,
    /// The custom kinds of which some object has no status, although its owner is well.
    statusless: HashSet<(&'a str, &'a str)>,
    pub(super) leases: Vec<usize>,
    /// Webhook configurations, by the name of each webhook.
    pub(super) webhooks: HashMap<&'a str, usize>,
    /// Unwell objects, by the namespace and name of the Secret that they should make.
    pub(super) secret_makers: HashMap<(&'a str, &'a str), Vec<usize>>,
    /// Workloads, by their namespace and Helm release.
    pub(super) releases: HashMap<(&'a str, &'a str), Vec<usize>>,
    /// By namespace, a few events in which a probe quotes a program's own error.
    pub(super) probe_errors: HashMap<&'a str, Vec<&'a Event>>,
}

impl<'a> Index<'a> {
    pub(super) fn new(snapshot: &'a Snapshot) -> Self {
        let count = snapshot.objects.len();
        let mut index = Self {
            snapshot,
            by_key: HashMap::with_capacity_and_hasher(count, Default::default()),
            namesakes: HashMap::default(),
            children: vec![Vec::new(); count],
            parents: vec![None; count],
            newest: HashMap::default(),
            revisions: HashMap::default(),
            events: HashMap::default(),
            by_label: HashMap::default(),
            users: HashMap::default(),
            deleting_in: HashMap::default(),
            deleting_of: HashMap::default(),
            kinds: HashMap::default(),
            namespaces: HashSet::default(),
            hashes: HashMap::default(),
            evictions: HashMap::default(),
            reporters: HashMap::default(),
            statusless: HashSet::default(),
            leases: Vec::new(),
            webhooks: HashMap::default(),
            secret_makers: HashMap::default(),
            releases: HashMap::default(),
            probe_errors: HashMap::default(),
        };
        let distinct: Vec<_> = (0..count).filter(|position| index.add_name(*position)).collect();
        for position in &distinct {
            index.add_relations(*position);
            index.add_details(*position);
        }
        for position in distinct.into_iter().filter(|at| snapshot.objects[*at].id.is("apps", "DaemonSet")) {
            index.hashes.extend(index.find_current_hash(position).map(|hash| (position, hash)));
        }
        for event in &snapshot.events {
            const MAX_PROBE_ERRORS: usize = 16;
            index.events.entry(key(&event.about)).or_default().push(event);
            if probe::own_error(event).is_some() && !event.is_before(snapshot.now - 10 * MINUTE) {
                let errors = index.probe_errors.entry(event.about.namespace()).or_default();
                errors.extend((errors.len() < MAX_PROBE_ERRORS).then_some(&**event));
            }
        }
        index.events.values_mut().for_each(|events| events.sort_by_key(|event| Reverse(event.last_seen)));
        index
    }

    /// Returns false for a duplicate of an earlier object.
    fn add_name(&mut self, position: usize) -> bool {
        let id = &self.object(position).id;
        // Manifests may leave their names to the server, and are then all different.
        if *self.by_key.entry(key(id)).or_insert(position) != position && !id.name().is_empty() {
            if self.canonical(position) != position {
                return false;
            }
            self.namesakes.entry(key(id)).or_default().push(position);
        }
        self.kinds.entry(id.kind()).or_default().entry(id.group()).or_insert(id);
        self.namespaces.insert(id.namespace());
        true
    }

    fn add_relations(&mut self, position: usize) {
        let object = self.object(position);
        for owner in &object.owners {
            let Some(owner) = self.find(owner).filter(|found| owner.admits_uid_of(&self.object(*found).id))
            else {
                continue;
            };
            // Most owners have one child, and a first push would make room for four.
            if self.children[owner].is_empty() {
                self.children[owner].reserve_exact(1);
            }
            self.children[owner].push(position);
            self.parents[position].get_or_insert(owner);
            if let Some(revision) = object.revision_number() {
                let highest = self.revisions.entry(owner).or_default();
                *highest = revision.max(*highest);
            }
            let newest = self.newest.entry((owner, object.id.kind())).or_insert(position);
            if self.snapshot.objects[*newest].created < object.created {
                *newest = position;
            }
        }
        for link in &object.links {
            if link.role == Role::Routes
                || (object.id.is("", "Pod") && link.to.kind() == "PersistentVolumeClaim")
            {
                self.users.entry(key(&link.to)).or_default().push(position);
            }
        }
        for pair in pod_labels(object).into_iter().flat_map(Labels::pairs) {
            self.by_label.entry((object.id.namespace(), pair)).or_default().push(position);
        }
        if object.is_deleting {
            self.deleting_in.entry(object.id.namespace()).or_default().push(position);
            self.deleting_of.entry((object.id.group(), object.id.kind())).or_default().push(position);
        }
    }

    /// The kind at hand that a message calls by this word, such as `clusterissuers`.
    pub(super) fn kind_called(&self, word: &str) -> Option<&'a str> {
        self.kinds.keys().copied().filter(|kind| names_kind(word, kind)).min()
    }

    /// In seconds since 1970.
    pub(super) fn now(&self) -> i64 {
        self.snapshot.now
    }

    pub(super) fn is_dump(&self) -> bool {
        matches!(self.snapshot.coverage, Coverage::Dump)
    }

    pub(crate) fn object(&self, position: usize) -> &'a Object {
        &self.snapshot.objects[position]
    }

    pub(crate) fn len(&self) -> usize {
        self.snapshot.objects.len()
    }

    fn named(&self, key: Key<'_>) -> impl Iterator<Item = usize> {
        let first = self.by_key.get(&key).copied();
        let others = if self.namesakes.is_empty() { None } else { self.namesakes.get(&key).cloned() };
        first.into_iter().chain(others.into_iter().flatten())
    }

    /// The position that stands for this object, which differs for a duplicate.
    pub(crate) fn canonical(&self, position: usize) -> usize {
        let id = &self.object(position).id;
        let is_same = |other: &usize| !id.name().is_empty() && self.object(*other).id.group() == id.group();
        self.named(key(id)).find(is_same).unwrap_or(position)
    }

    /// The object that `reference` names: in its namespace, or else of a kind that has none.
    pub(super) fn find(&self, reference: &Id) -> Option<usize> {
        [reference.namespace(), ""].into_iter().find_map(|namespace| {
            let mut named = self.named((reference.kind(), namespace, reference.name()));
            named.find(|found| reference.admits_group_of(&self.object(*found).id))
        })
    }

    pub(crate) fn children(&self, position: usize) -> &[usize] {
        &self.children[position]
    }

    pub(crate) fn parent(&self, position: usize) -> Option<usize> {
        self.parents[position]
    }

    /// Its parent, that one's parent, and so on. The limit ends cycles, and keeps long chains linear.
    pub(super) fn ancestors(&self, position: usize) -> impl Iterator<Item = usize> {
        const MAX_LEVELS: usize = 8;
        std::iter::successors(self.parent(position), |above| self.parent(*above)).take(MAX_LEVELS)
    }

    /// The latest object of its kind under its parent, if that was made after it.
    pub(super) fn successor(&self, position: usize) -> Option<&'a Object> {
        let object = self.object(position);
        let newest = self.object(*self.newest.get(&(self.parent(position)?, object.id.kind()))?);
        (newest.created > object.created).then_some(newest)
    }

    /// The current revision of a Deployment. After a rollback its ReplicaSet has the new number before it does.
    pub(super) fn latest_revision(&self, deployment: usize) -> Option<u64> {
        self.revisions.get(&deployment).copied().max(self.object(deployment).revision_number())
    }

    /// The events about this object and not an earlier one of its name, the latest first.
    pub(super) fn events(&self, id: &'a Id) -> impl Iterator<Item = &'a Event> {
        let about = self.events.get(&key(id)).into_iter().flatten().copied();
        about.filter(|event| event.about.admits_uid_of(id) && event.about.admits_group_of(id))
    }

    /// Whether events were read for the object, so that having none says something.
    pub(crate) fn has_events_of(&self, position: usize) -> bool {
        match &self.snapshot.coverage {
            Coverage::Dump => self.snapshot.has_events,
            Coverage::Cluster(answers) => {
                answers.contains_key(&Need::Events(self.object(position).id.clone()))
            }
        }
    }

    pub(crate) fn warnings(&self, position: usize) -> impl Iterator<Item = &'a Event> {
        self.events(&self.object(position).id).filter(|event| event.is_warning)
    }

    /// The Pods that `selector` matches, and the workloads whose Pods it would match. An empty one matches none.
    pub(super) fn selected(&self, namespace: &'a str, selector: &'a Labels) -> impl Iterator<Item = usize> {
        let with_pair = |pair| self.with_label(namespace, pair);
        let fewest = selector.pairs().map(with_pair).min_by_key(|found| found.len()).unwrap_or_default();
        let matches =
            |found: &usize| pod_labels(self.object(*found)).is_some_and(|labels| selector.selects(labels));
        fewest.iter().copied().filter(matches)
    }

    /// The Pods that have this `key=value`, and the workloads whose Pods would.
    pub(super) fn with_label(&self, namespace: &'a str, pair: &'a str) -> &[usize] {
        self.by_label.get(&(namespace, pair)).map_or(&[], Vec::as_slice)
    }

    /// The objects that route to this Service, or the Pods that mount this claim.
    pub(super) fn users(&self, id: &'a Id) -> impl Iterator<Item = &'a Object> {
        self.users_of(key(id))
    }

    pub(super) fn endpoint_slices(&self, service: &'a Id) -> impl Iterator<Item = &'a Object> {
        self.users_of(("EndpointSlice", service.namespace(), service.name()))
    }

    fn users_of(&self, key: Key<'a>) -> impl Iterator<Item = &'a Object> {
        self.users.get(&key).into_iter().flatten().map(|user| self.object(*user))
    }

    /// Whether a dump seems to hold all objects of a kind in a namespace. It does if it has others of the kind, and
    /// something of that namespace. One that has the Namespace itself is taken to have the commonest kinds too.
    pub(super) fn dump_covers(&self, reference: &Id) -> Option<Answer> {
        let (kind, namespace) = (reference.kind(), reference.namespace());
        let example = self.kinds.get(kind).and_then(|groups| match reference.api_version() {
            "" => groups.iter().min_by_key(|(group, _)| *group).map(|(_, example)| *example),
            _ => groups.get(reference.group()).copied(),
        });
        let is_covered = match example {
            Some(example) => {
                example.namespace().is_empty()
                    || (!namespace.is_empty() && self.namespaces.contains(namespace))
            }
            None => {
                reference.is_built_in()
                    && matches!(kind, "Service" | "Pod" | "EndpointSlice" | "PersistentVolumeClaim")
                    && self.by_key.contains_key(&("Namespace", "", namespace))
            }
        };
        let like = example.unwrap_or(reference);
        is_covered.then(|| Answer::Read {
            api_version: like.api_version().to_owned(),
            is_namespaced: !like.namespace().is_empty(),
        })
    }
}

fn pod_labels(object: &Object) -> Option<&Labels> {
    match &object.details {
        Details::Pod(pod) => Some(&pod.labels),
        Details::CronJob { pod_labels, .. } => Some(pod_labels),
        Details::Workload(workload) => Some(&workload.pod_labels),
        _ => None,
    }
}
