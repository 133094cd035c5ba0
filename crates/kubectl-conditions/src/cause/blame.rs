//! Decides which of the objects that were reached are causes, and which only suffer from them.

use std::cmp::Reverse;

use kube_conditions::health::Health;
use petgraph::{
    algo::kosaraju_scc,
    graph::{DiGraph, NodeIndex},
};

use super::{
    Exploration, HashMap, HashSet, Id, Object, Problem, Role, Root, Snapshot,
    explore::{Edge, Node},
    object::Details,
    trouble::{Trouble, Weight},
    words::{has_any, mentions},
};

/// An object at fault, or several equal Pods of one workload.
pub(crate) struct Cause {
    /// The node that stands for them.
    pub(crate) node: usize,
    /// The other Pods.
    pub(crate) equals: Vec<usize>,
    pub(crate) trouble: Trouble,
    /// The nodes that suffer from it, the nearest first.
    pub(crate) affects: Vec<usize>,
}

impl Cause {
    /// Whether there is evidence of a fault, and not only unfinished work.
    pub(crate) fn is_fault(&self) -> bool {
        self.trouble.weight >= Weight::Suspect
    }
}

pub(crate) struct Diagnosis<'a> {
    pub(crate) walk: Exploration<'a>,
    /// The worst first.
    pub(crate) causes: Vec<Cause>,
    /// For each root that has causes, their indices.
    by_root: HashMap<usize, Vec<usize>>,
    /// For each node, the cause at or below it that should end a wait.
    failures: Vec<Option<usize>>,
    /// The index of the cause that each node at fault belongs to.
    by_node: HashMap<usize, usize>,
}

/// What was decided for a node.
#[derive(Clone, Default)]
struct Blame {
    /// That of the causes at or below it.
    weight: Option<Weight>,
    is_cause: bool,
    has_causes_beyond: bool,
    /// The targets of the links along which its causes lie.
    passes_to: Box<[usize]>,
    /// Whether a node outside its own cycle leads to it.
    has_referrer: bool,
}

impl<'a> Diagnosis<'a> {
    /// Finds the causes of the trouble of `roots`.
    pub(crate) fn new(snapshot: &'a Snapshot, roots: &[Root]) -> Self {
        let walk = Exploration::new(snapshot, roots);
        let (blames, failures) = assign(&walk);
        let (at_fault, sufferers) = reach_causes(&walk, &blames);
        let mut causes = group(&walk, at_fault);

        // Many causes under a long chain of dependents would make the lists quadratic.
        let limit = (20 * walk.nodes.len() / causes.len().max(1)).max(300);
        for cause in &mut causes {
            cause.affects = affected(cause, &sufferers, limit);
        }
        causes.sort_by_cached_key(|cause| {
            let id = walk.id(cause.node);
            // One that has other causes beyond it may be their symptom after all.
            let is_innermost = !blames[cause.node].has_causes_beyond;
            let badness =
                (cause.trouble.weight, is_innermost, cause.trouble.state.severity(), cause.affects.len());
            (Reverse(badness), id.namespace(), id.kind(), id.name())
        });

        let roots: HashSet<_> = walk.roots.iter().map(|root| root.position).collect();
        let (mut by_root, mut by_node) = (HashMap::<_, Vec<_>>::default(), HashMap::default());
        for (index, cause) in causes.iter().enumerate() {
            by_node.extend(cause.equals.iter().chain([&cause.node]).map(|node| (*node, index)));
            for root in cause.affects.iter().chain([&cause.node]).filter(|node| roots.contains(node)) {
                by_root.entry(*root).or_default().push(index);
            }
        }
        Self { walk, causes, by_root, failures, by_node }
    }

    pub(crate) fn id(&self, node: usize) -> &Id {
        self.walk.id(node)
    }

    /// The causes of one root, the worst first.
    pub(crate) fn causes_of(&self, root: usize) -> impl Iterator<Item = &Cause> {
        let indices = self.by_root.get(&self.walk.index.canonical(root));
        indices.into_iter().flatten().map(|index| &self.causes[*index])
    }

    /// The Degraded or Failed causes that belong to the current revision of `root`. The first may come again.
    pub(crate) fn failures_of(&self, root: usize) -> impl Iterator<Item = &Cause> {
        let first = self.failures[self.walk.index.canonical(root)].and_then(|node| self.cause_at(node));
        let is_current = |node: &usize| self.walk.object(*node).is_none_or(has_current_children);
        let is_failure =
            move |cause: &&Cause| cause.trouble.is_failure && cause.affects.iter().all(is_current);
        first
            .into_iter()
            .chain(self.causes_of(root).filter(move |cause| first.is_some() && is_failure(cause)))
    }

    /// The cause that this node is, or is one of the equal Pods of.
    pub(crate) fn cause_at(&self, node: usize) -> Option<&Cause> {
        self.by_node.get(&node).map(|index| &self.causes[*index])
    }
}

/// Decides for each node, its targets first. The nodes of a cycle are decided as one.
fn assign(walk: &Exploration<'_>) -> (Vec<Blame>, Vec<Option<usize>>) {
    let nodes = &walk.nodes;
    let components = components(nodes);
    let mut blames = vec![Blame::default(); nodes.len()];
    let mut failures = vec![None; nodes.len()];
    let mut is_decided = vec![false; nodes.len()];
    // A target that is not decided yet is in the same component.
    for component in components {
        let members = || component.iter().map(|member| member.index());
        let exits = || members().flat_map(|from| nodes[from].edges.iter().map(move |edge| (from, *edge)));
        let exits: Vec<_> = exits().filter(|(_, edge)| is_decided[edge.to]).collect();
        let rank = |member: &usize| {
            let Node { trouble, depth, .. } = &nodes[*member];
            trouble.as_ref().map(|own| (own.weight, own.state.severity(), *depth, own.message.len()))
        };
        let worst = members().max_by_key(rank).unwrap_or_default();
        let own = nodes[worst].trouble.as_deref();

        let is_blamed = |(from, edge): &&(usize, Edge)| {
            let floor = own.map_or(Weight::Waiting, |own| own.weight.max(Weight::Waiting));
            blames[edge.to].weight.is_some_and(|weight| weight >= floor || points_at(walk, *from, *edge))
        };
        let below = exits.iter().filter(is_blamed).filter_map(|(_, edge)| blames[edge.to].weight).max();
        let blamed: Vec<_> = exits
            .iter()
            .filter(is_blamed)
            .filter(|(_, edge)| blames[edge.to].weight == below)
            .copied()
            .collect();
        let is_cause = own.is_some_and(|own| blamed.is_empty() || stands_alone(walk, worst, own, &blamed));

        let is_current = |from: usize| walk.object(from).is_none_or(has_current_children);
        let mut current = blamed.iter().filter(|(from, _)| is_current(*from));
        let failure = current.find_map(|(_, edge)| failures[edge.to]);
        let failure = failure.or(Some(worst).filter(|_| is_cause && own.is_some_and(|own| own.is_failure)));

        blames[worst].is_cause = is_cause;
        blames[worst].has_causes_beyond = !blamed.is_empty();
        exits.iter().for_each(|(_, edge)| blames[edge.to].has_referrer = true);

        let mut blamed = blamed.into_iter().peekable();
        for member in members() {
            let inner = nodes[member].edges.iter().map(|edge| edge.to).filter(|to| !is_decided[*to]);
            // The exits are in the order of the members.
            let outer =
                std::iter::from_fn(|| blamed.next_if(|(from, _)| *from == member)).map(|(_, edge)| edge.to);
            blames[member].passes_to = outer.chain(inner).collect();
            blames[member].weight = below.max(own.map(|own| own.weight));
            failures[member] = failure;
        }
        members().for_each(|member| is_decided[member] = true);
    }
    (blames, failures)
}

/// The strongly connected components, each after all that it leads to.
fn components(nodes: &[Node]) -> Vec<Box<[NodeIndex]>> {
    let mut graph =
        DiGraph::<(), (), u32>::with_capacity(nodes.len(), nodes.iter().map(|node| node.edges.len()).sum());
    nodes.iter().for_each(|_| _ = graph.add_node(()));
    for (from, node) in nodes.iter().enumerate() {
        for edge in &node.edges {
            graph.add_edge(NodeIndex::new(from), NodeIndex::new(edge.to), ());
        }
    }
    // Unlike Tarjan's, this algorithm doesn't recurse, so a long chain can't overflow the stack.
    kosaraju_scc(&graph).into_iter().map(Vec::into_boxed_slice).collect()
}

/// Whether an object's trouble is about the target of `edge`, however slight the target's own seems.
fn points_at(walk: &Exploration<'_>, from: usize, edge: Edge) -> bool {
    let (Some(object), Some(own)) = (walk.object(from), &walk.nodes[from].trouble) else { return false };
    let target = walk.id(edge.to);
    match &object.details {
        _ if object.is_deleting => true,
        // These only count their Pods and Jobs.
        Details::Workload(_) | Details::CronJob { .. } | Details::Budget { .. } => {
            own.problem != Problem::PodsRefused
        }
        // The scheduler doesn't say which claim is not bound.
        Details::Pod { .. } if own.problem == Problem::Unschedulable => {
            target.kind() == "PersistentVolumeClaim"
                && has_any(&own.message, &["persistentvolumeclaim", "volumebinding"])
        }
        Details::Pod { .. } => false,
        // Its controller may not be running, which would explain a parent that waits.
        _ if own.weight == Weight::Waiting
            && edge.role == Role::Owns
            && lacks_due_status(walk, object, edge.to) =>
        {
            true
        }
        // Children are often named after their parent, and then the name alone says nothing.
        _ => {
            mentions(&own.message, target.name())
                && (target.name() != object.id.name()
                    || has_any(&own.message, &[&target.kind().to_lowercase()]))
        }
    }
}

/// Whether `child` has no status, and is of a kind that should get one.
fn lacks_due_status(walk: &Exploration<'_>, parent: &Object, child: usize) -> bool {
    let has_none = walk.nodes[child].trouble.as_ref().is_some_and(|own| own.problem == Problem::NoStatus);
    has_none
        && walk
            .object(child)
            .is_some_and(|child| child.expects_status || child.id.group() == parent.id.group())
}

/// Whether an object is a cause beside those that lie beyond the `blamed` links.
fn stands_alone(walk: &Exploration<'_>, node: usize, own: &Trouble, blamed: &[(usize, Edge)]) -> bool {
    const WAITED: [&str; 6] = ["health", "progress", "timeout", "timed out", "deadline", "not ready"];
    // An applier fails for reasons of its own too, such as a manifest that doesn't build.
    let is_about_other_things = own.weight == Weight::Fault
        && ![&own.reason, &own.message].iter().any(|words| has_any(words, &WAITED))
        && blamed.iter().all(|(from, edge)| edge.role == Role::Applies && !points_at(walk, *from, *edge));
    is_about_other_things || walk.object(node).is_some_and(|object| own.is_independent(object))
}

/// Whether its controller has acted on its present spec, so that what is below it is not about to be replaced.
fn has_current_children(object: &Object) -> bool {
    !object.verdict.is_stale()
        && object.health() != Health::Suspended
        && !object.workload().is_some_and(|workload| workload.has_only_old_pods)
}

/// The nodes at fault that the roots' blame reaches, and the links on the way as sorted pairs of target and source.
fn reach_causes(walk: &Exploration<'_>, blames: &[Blame]) -> (Vec<usize>, Vec<(usize, usize)>) {
    let counts = |position: usize, is_named: bool| {
        let (blame, node) = (&blames[position], &walk.nodes[position]);
        match (blame.weight, node.trouble.as_ref().map(|own| &own.problem)) {
            (None, _) => false,
            // Nothing says that it is still unwell, so its warnings count only for what waits for it.
            _ if !is_named && walk.index.object(position).health() == Health::Unknown => false,
            // A kind that links to others and has no status may well never get one.
            (Some(Weight::Idle), Some(Problem::NoStatus)) => {
                is_named && (walk.index.object(position).expects_status || node.edges.is_empty())
            }
            (Some(Weight::Idle), problem) => is_named && problem != Some(&Problem::Suspended),
            // If it mattered, its referrer would pass the blame on.
            (Some(Weight::Waiting), _) => is_named || !blame.has_referrer,
            (Some(Weight::Suspect | Weight::Fault), _) => true,
        }
    };
    let roots = walk.roots.iter().filter(|root| counts(root.position, root.is_named));
    let mut seen = HashSet::default();
    let mut stack: Vec<_> = roots.map(|root| root.position).filter(|root| seen.insert(*root)).collect();
    let (mut at_fault, mut sufferers) = (Vec::new(), Vec::new());
    while let Some(node) = stack.pop() {
        at_fault.extend(blames[node].is_cause.then_some(node));
        for target in &blames[node].passes_to {
            sufferers.push((*target, node));
            stack.extend(seen.insert(*target).then_some(*target));
        }
    }
    sufferers.sort_unstable();
    (at_fault, sufferers)
}

/// Makes one cause of the Pods that have the same controller and the same problem.
fn group(walk: &Exploration<'_>, at_fault: Vec<usize>) -> Vec<Cause> {
    let mut at_fault: Vec<_> =
        at_fault.into_iter().filter_map(|node| Some((node, walk.nodes[node].trouble.as_deref()?))).collect();
    // The first of a group stands for it.
    at_fault.sort_by_key(|(node, trouble)| {
        let created = walk.object(*node).map(|object| object.created);
        (Reverse((trouble.weight, trouble.state.severity(), created)), walk.id(*node).name())
    });
    let (mut causes, mut groups) = (Vec::<Cause>::new(), HashMap::default());
    for (node, trouble) in at_fault {
        let pod = walk.object(node).filter(|object| object.id.is("", "Pod"));
        let key = pod.and_then(|pod| {
            // Equal Pods pass through the reasons of a crash loop or a failing pull out of step.
            let (reason, exit) = match (&trouble.problem, pod.unwell_pod()?.crash.as_ref()) {
                (Problem::Crash { .. } | Problem::Probe, Some(crash)) => {
                    ("", Some((&crash.container, crash.exit_code)))
                }
                (Problem::Pull, _) => ("ErrImagePull", None),
                _ => (trouble.reason.as_str(), None),
            };
            Some((pod.owners.first()?, reason, exit))
        });
        match key
            .map(|key| *groups.entry(key).or_insert(causes.len()))
            .and_then(|index| causes.get_mut(index))
        {
            Some(first) => first.equals.push(node),
            None => {
                causes.push(Cause { node, equals: Vec::new(), trouble: trouble.clone(), affects: Vec::new() })
            }
        }
    }
    causes
}

/// The equal Pods, and then up to `limit` nodes from which the blame comes, the nearest first.
fn affected(cause: &Cause, sufferers: &[(usize, usize)], limit: usize) -> Vec<usize> {
    let mut found: Vec<_> = [cause.node].iter().chain(&cause.equals).copied().collect();
    let mut seen: HashSet<_> = found.iter().copied().collect();
    let (mut next, limit) = (0, found.len() + limit);
    while let Some(&node) = found.get(next).filter(|_| found.len() < limit) {
        let room = limit - found.len();
        let links = &sufferers[sufferers.partition_point(|(target, _)| *target < node)..];
        let sources = links.iter().take_while(|(target, _)| *target == node).map(|(_, source)| *source);
        found.extend(sources.filter(|source| seen.insert(*source)).take(room));
        next += 1;
    }
    found.split_off(1)
}
