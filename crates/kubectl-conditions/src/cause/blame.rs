//! Decides which of the objects that were reached are causes, and which only suffer from them.

use kube_conditions::health::Health;
use petgraph::{
    algo::kosaraju_scc,
    graph::{DiGraph, NodeIndex},
};

use super::{
    Exploration, HashSet, Object, Problem, Role,
    clock::MINUTE,
    explore::{Edge, GraphNode, Search},
    object::Details,
    trouble::{Trouble, Weight},
    words::{has_any, mentions},
};

/// What was decided for a node.
#[derive(Clone, Default)]
pub(super) struct Blame {
    /// The highest weight among the causes at or below it.
    weight: Option<Weight>,
    is_cause: bool,
    pub(super) has_causes_beyond: bool,
    /// One of the causes at or below it.
    first_cause: Option<usize>,
    /// Whether all causes at or below it are Kubernetes Nodes.
    is_of_nodes: bool,
    /// The targets of the links along which its causes lie.
    passes_to: Box<[usize]>,
    /// Whether a node outside its own cycle leads to it, and would pass on its blame if that mattered.
    has_referrer: bool,
}

/// Decides for each node, its targets first. The nodes of a cycle are decided as one. Also returns, for each node,
/// the cause at or below it that should end a wait.
pub(super) fn assign(walk: &Exploration<'_>) -> (Vec<Blame>, Vec<Option<usize>>) {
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
            let GraphNode { trouble, depth, .. } = &nodes[*member];
            trouble.as_ref().map(|own| (own.weight, own.state.severity(), *depth, own.message.len()))
        };
        let worst = members().max_by_key(rank).unwrap_or_default();
        let own = nodes[worst].trouble.as_deref();

        let blamed = blamed_exits(walk, own, &exits, &blames, &failures);
        let below = blamed.iter().filter_map(|(_, edge)| blames[edge.to].weight).max();
        let is_cause =
            own.is_some_and(|own| blamed.is_empty() || stands_alone(walk, worst, own, &blamed, &blames));

        let is_current = |from: usize| walk.object(from).is_none_or(has_current_children);
        let mut current = blamed.iter().filter(|(from, _)| is_current(*from));
        let failure = current.find_map(|(_, edge)| failures[edge.to]);
        // A built-in object that has failed because of an object that it names ends a wait, even if that object is
        // only waiting. The named object is then the one to report.
        let named = blamed.iter().find(|(_, edge)| edge.is_cited || edge.role == Role::Mentions);
        let own_failure = match named {
            _ if !own.is_some_and(|own| own.is_failure) => None,
            _ if is_cause => Some(worst),
            Some((_, edge)) if walk.id(worst).is_built_in() => blames[edge.to].first_cause,
            _ => None,
        };
        let failure = failure.or(own_failure);

        let first_cause =
            blamed.iter().find_map(|(_, edge)| blames[edge.to].first_cause).or(is_cause.then_some(worst));
        let is_of_nodes = if is_cause {
            walk.id(worst).is("", "Node")
        } else {
            blamed.iter().all(|(_, edge)| blames[edge.to].is_of_nodes)
        };
        blames[worst].is_cause = is_cause;
        blames[worst].has_causes_beyond = !blamed.is_empty();
        for (from, edge) in &exits {
            let is_unknown = walk.object(*from).is_some_and(|object| object.health() == Health::Unknown);
            blames[edge.to].has_referrer |= !is_unknown && !is_claim_of_health(walk, *from, *edge);
        }

        let mut blamed = blamed.into_iter().peekable();
        for member in members() {
            let inner = nodes[member].edges.iter().map(|edge| edge.to).filter(|to| !is_decided[*to]);
            // The exits are in the order of the members.
            let outer =
                std::iter::from_fn(|| blamed.next_if(|(from, _)| *from == member)).map(|(_, edge)| edge.to);
            blames[member].passes_to = outer.chain(inner).collect();
            blames[member].weight = below.max(own.map(|own| own.weight));
            (blames[member].first_cause, blames[member].is_of_nodes) = (first_cause, is_of_nodes);
            failures[member] = failure;
        }
        members().for_each(|member| is_decided[member] = true);
    }
    (blames, failures)
}

/// Of the links that leave an object or a cycle, those along which its causes lie.
fn blamed_exits(
    walk: &Exploration<'_>,
    own: Option<&Trouble>,
    exits: &[(usize, Edge)],
    blames: &[Blame],
    failures: &[Option<usize>],
) -> Vec<(usize, Edge)> {
    let weight = |(_, edge): &(usize, Edge)| blames[edge.to].weight;
    let is_blamed = |exit @ &(from, edge): &(usize, Edge)| {
        let floor = match own {
            // A rollout is no alarm below an object that says that it is well.
            _ if is_claim_of_health(walk, from, edge) => Weight::Fault,
            Some(own) => own.weight.max(Weight::Waiting),
            None => Weight::Waiting,
        };
        weight(exit).is_some_and(|weight| weight >= floor || points_at(walk, from, edge))
    };
    let mut blamed: Vec<_> = exits.iter().copied().filter(is_blamed).collect();
    // If a custom object says that something is missing, that explains why its other children are unfinished.
    // Children that have failed still count.
    if blamed.iter().any(|(from, edge)| edge.is_cited && !walk.id(*from).is_built_in()) {
        blamed.retain(|(_, edge)| edge.is_cited || failures[edge.to].is_some());
    }
    let surest = blamed.iter().filter_map(weight).max();
    blamed.retain(|exit| weight(exit) == surest);
    blamed
}

/// Whether the walk followed this link only to verify that a healthy owner or applier is right to say so.
fn is_claim_of_health(walk: &Exploration<'_>, from: usize, edge: Edge) -> bool {
    walk.nodes[from].search == Some(Search::Verifying)
        && matches!(edge.role, Role::Owns | Role::Applies)
        && !walk.id(from).is("batch", "CronJob")
}

/// The strongly connected components, each after all that it leads to.
fn components(nodes: &[GraphNode]) -> Vec<Box<[NodeIndex]>> {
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
    if edge.is_cited {
        return true;
    }
    let (Some(object), Some(own)) = (walk.object(from), &walk.nodes[from].trouble) else { return false };
    let target = walk.id(edge.to);
    match &object.details {
        _ if object.is_deleting => true,
        // These only count their Pods and Jobs.
        Details::Workload(_) | Details::CronJob { .. } | Details::Budget { .. } => {
            own.problem != Problem::PodsRefused
        }
        // The scheduler doesn't say which claim is not bound.
        Details::Pod(_) if own.problem == Problem::Unschedulable => {
            target.kind() == "PersistentVolumeClaim"
                && has_any(&own.message, &["persistentvolumeclaim", "volumebinding", "persistent volumes"])
        }
        Details::Pod(_) => false,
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
        && !walk.index.is_statusless(walk.id(child))
        && walk
            .object(child)
            .is_some_and(|child| child.expects_status || child.id.group() == parent.id.group())
}

/// Whether an object is a cause beside those that lie beyond the `blamed` links.
fn stands_alone(
    walk: &Exploration<'_>,
    node: usize,
    own: &Trouble,
    blamed: &[(usize, Edge)],
    blames: &[Blame],
) -> bool {
    const WAITED: [&str; 6] = ["health", "progress", "timeout", "timed out", "deadline", "not ready"];
    const OF_PODS: [&str; 9] =
        ["ready", "available", "replica", "pod", "node", "member", "quorum", "connect", "reach"];
    let Some(object) = walk.object(node) else { return false };
    if blamed.iter().any(|(_, edge)| edge.is_cited) {
        return false;
    }
    let says_any = |phrases| [&own.reason, &own.message].iter().any(|words| has_any(words, phrases));
    let is_about_other_things = own.weight == Weight::Fault
        && !says_any(&WAITED)
        && blamed.iter().all(|(from, edge)| !points_at(walk, *from, *edge));
    // An applier fails for reasons of its own too, such as a manifest that doesn't build.
    let is_of_applier = is_about_other_things && blamed.iter().all(|(_, edge)| edge.role == Role::Applies);
    let is_beside_nodes = blamed.iter().all(|(_, edge)| blames[edge.to].is_of_nodes)
        && match own.problem {
            Problem::Crash(_) | Problem::Pull => blamed.iter().all(|(_, edge)| {
                let node = walk.nodes[edge.to].trouble.as_ref();
                // A silent kubelet reports nothing, so the Pod's error came first. A Node whose runtime is down may
                // have caused the error shortly before it reported its own.
                let margin =
                    if node.is_some_and(|node| node.reason == "NodeStatusUnknown") { 0 } else { MINUTE };
                own.since
                    .zip(node.and_then(|node| node.since))
                    .is_some_and(|(own, node)| own <= node - margin)
            }),
            _ => {
                let has_given_up = object.health() == Health::Failed;
                object.custom().is_some() && is_about_other_things && (has_given_up || !says_any(&OF_PODS))
            }
        };
    is_of_applier || is_beside_nodes || own.is_independent(object)
}

/// Whether its controller has acted on its present spec, so that what is below it is not about to be replaced.
pub(super) fn has_current_children(object: &Object) -> bool {
    !object.verdict.is_stale()
        && object.health() != Health::Suspended
        && !object.workload().is_some_and(|workload| workload.has_only_old_pods)
}

/// Whether the object is a task that is only starting. In a busy cluster some always are.
fn has_just_begun(walk: &Exploration<'_>, position: usize, blame: &Blame) -> bool {
    let since = blame.first_cause.and_then(|cause| walk.nodes[cause].trouble.as_ref()?.since);
    matches!(walk.id(position).kind(), "Pod" | "Job" | "CronJob")
        && since.is_some_and(|since| walk.index.now() - since < MINUTE)
}

/// The nodes at fault that the roots' blame reaches, and the links on the way as sorted pairs of target and source.
pub(super) fn reach_causes(walk: &Exploration<'_>, blames: &[Blame]) -> (Vec<usize>, Vec<(usize, usize)>) {
    let counts = |position: usize, is_named: bool| {
        let (blame, node) = (&blames[position], &walk.nodes[position]);
        match (blame.weight, node.trouble.as_ref().map(|own| &own.problem)) {
            (None, _) => false,
            // Its warnings may be old, since its status can't be read. They count only for an object that waits for
            // it.
            _ if !is_named && walk.index.object(position).health() == Health::Unknown => false,
            // A kind that links to others and has no status may well never get one.
            (Some(Weight::Idle), Some(Problem::NoStatus)) => {
                is_named && (walk.index.object(position).expects_status || node.edges.is_empty())
            }
            (Some(Weight::Idle), problem) => is_named && problem != Some(&Problem::Suspended),
            // An object that only waits is reported through the object that refers to it, if that is unwell too.
            (Some(Weight::Waiting), _) => {
                is_named || !(blame.has_referrer || has_just_begun(walk, position, blame))
            }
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
