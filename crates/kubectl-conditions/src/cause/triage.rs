//! Makes one cause of what is alike, and puts the worst first.

use std::cmp::Reverse;

use kube_conditions::health::Aftermath;

use super::{Cause, Ending, Exploration, HashMap, Problem, State, trouble::Weight, words::webhook};

/// Two namesakes, as in staging and production, are each worth a look.
const MIN_COPIES: usize = 3;

/// Makes one cause of the Pods that have the same controller and the same problem.
pub(super) fn group_pods(walk: &Exploration<'_>, at_fault: Vec<usize>) -> Vec<Cause> {
    let mut at_fault: Vec<_> =
        at_fault.into_iter().filter_map(|node| Some((node, walk.nodes[node].trouble.as_deref()?))).collect();
    // The first of a group stands for it.
    at_fault.sort_by_key(|(node, trouble)| {
        let object = walk.object(*node);
        let is_down = object.is_some_and(|object| !object.is_healthy());
        let badness =
            (trouble.weight, is_down, trouble.state.severity(), object.map(|object| object.created));
        (Reverse(badness), walk.id(*node).name())
    });
    let (mut causes, mut groups) = (Vec::<Cause>::new(), HashMap::default());
    for (node, trouble) in at_fault {
        let controller =
            walk.object(node).filter(|object| object.pod().is_some()).and_then(|pod| pod.owners.first());
        // Equal Pods pass through the reasons of a crash loop or a failing pull out of step.
        let problem = match &trouble.problem {
            Problem::Crash(run) => &run.key,
            Problem::Pull => "ErrImagePull",
            _ => &trouble.reason,
        };
        let group = controller.map(|controller| *groups.entry((controller, problem)).or_insert(causes.len()));
        match group.and_then(|index| causes.get_mut(index)) {
            Some(first) => first.equals.push(node),
            None => {
                causes.push(Cause { node, equals: Vec::new(), trouble: trouble.clone(), affects: Vec::new() })
            }
        }
    }
    causes
}

/// What several causes may have in common.
#[derive(PartialEq, Eq, Hash)]
enum Likeness<'c> {
    Webhook(&'c str),
    /// With its namespace.
    Quota(&'c str, &'c str),
    /// The namespace, and what the logs say.
    Log(&'c str, &'c str),
    /// One object in several namespaces: its kind, name and reason, and its message without names and numbers.
    Copy([&'c str; 3], String),
}

impl<'c> Likeness<'c> {
    /// The webhook, quota or error that stops the cause, and may stop others.
    fn by_obstacle(walk: &'c Exploration<'_>, Cause { node, trouble, .. }: &'c Cause) -> Option<Self> {
        let (namespace, message) = (walk.id(*node).namespace(), &trouble.message);
        let quota = message.split_once("exceeded quota: ").and_then(|(_, rest)| rest.split(',').next());
        match (&trouble.problem, webhook(message), quota) {
            (Problem::Crash(run), ..) if run.is_logged && run.ending == Ending::Exited => {
                Some(Self::Log(namespace, &run.last_words))
            }
            (Problem::PodsRefused | Problem::Fault, Some(webhook), _) => Some(Self::Webhook(webhook)),
            (Problem::PodsRefused, _, Some(quota)) => Some(Self::Quota(namespace, quota)),
            _ => None,
        }
    }

    fn by_name(walk: &'c Exploration<'_>, Cause { node, trouble, .. }: &'c Cause) -> Option<Self> {
        let id = walk.id(*node);
        if id.namespace().is_empty() {
            return None;
        }
        let pod = walk.object(*node).filter(|object| object.pod().is_some());
        let name = pod.and_then(|pod| pod.owners.first()).unwrap_or(id).name();
        let mut gist = String::new();
        if trouble.weight > Weight::Waiting && trouble.state != State::Missing {
            gist = trouble.message.replace(id.name(), "").replace(id.namespace(), "");
            gist.retain(|c| !c.is_ascii_digit());
        }
        Some(Self::Copy([id.kind(), name, &trouble.reason], gist))
    }
}

/// Makes one cause of the objects that one webhook, quota or error stops, and of copies in many namespaces.
pub(super) fn merge_alike(walk: &Exploration<'_>, causes: Vec<Cause>) -> Vec<Cause> {
    let causes = merge(walk, causes, 2, |walk, cause| Likeness::by_obstacle(walk, cause));
    merge(walk, causes, MIN_COPIES, |walk, cause| Likeness::by_name(walk, cause))
}

/// Makes one cause of each group that has a likeness, and at least `fewest` members.
fn merge(
    walk: &Exploration<'_>,
    mut causes: Vec<Cause>,
    fewest: usize,
    likeness: impl for<'c> Fn(&'c Exploration<'_>, &'c Cause) -> Option<Likeness<'c>>,
) -> Vec<Cause> {
    // A group is shown as its first member: one that has children, or else the oldest, which may be the original of
    // the copies.
    causes.sort_by_key(|cause| {
        let owns_something = walk.object(cause.node).is_some() && !walk.index.children(cause.node).is_empty();
        (
            Reverse((cause.trouble.weight, owns_something)),
            walk.object(cause.node).map(|object| object.created),
        )
    });
    let mut groups = HashMap::<_, Vec<usize>>::default();
    for (index, cause) in causes.iter().enumerate() {
        likeness(walk, cause)
            .into_iter()
            .for_each(|likeness| groups.entry(likeness).or_default().push(index));
    }
    let groups: Vec<_> = groups.into_values().filter(|group| group.len() >= fewest).collect();
    let mut causes: Vec<_> = causes.into_iter().map(Some).collect();
    for group in groups {
        let others: Vec<_> = group[1..].iter().filter_map(|index| causes[*index].take()).collect();
        let equals = others.into_iter().flat_map(|other| [other.node].into_iter().chain(other.equals));
        if let Some(first) = &mut causes[group[0]] {
            first.equals.extend(equals);
        }
    }
    causes.into_iter().flatten().collect()
}

/// Sorts by how sure it is that a cause is a fault, then by what it takes down, then by how recent it is.
pub(super) fn sort(walk: &Exploration<'_>, causes: &mut [Cause], has_causes_beyond: impl Fn(usize) -> bool) {
    // For each namespace: how many programs crash or fail a probe, and the most that one of them takes down.
    let mut clients = HashMap::<&str, (usize, usize)>::default();
    for cause in causes.iter().filter(|it| matches!(it.trouble.problem, Problem::Crash(_) | Problem::Probe)) {
        let (count, most) = clients.entry(walk.id(cause.node).namespace()).or_default();
        (*count, *most) = (*count + 1, impact(walk, cause).max(*most));
    }
    causes.sort_by_cached_key(|cause| {
        let (id, trouble) = (walk.id(cause.node), &cause.trouble);
        let mut impact = impact(walk, cause);
        // No link leads from a client to its database. But one that reports an error while many programs fail around
        // it is the one to look at first.
        let is_stateful = walk
            .object(cause.node)
            .and_then(|pod| pod.owners.first())
            .is_some_and(|it| it.kind() == "StatefulSet");
        if is_stateful
            && trouble.problem == Problem::ProbeError
            && let Some((3.., most)) = clients.get(id.namespace())
        {
            impact = impact.max(most + 1);
        }
        // One that has other causes beyond it may be their symptom after all.
        let is_innermost = !has_causes_beyond(cause.node);
        let badness = (certainty(walk, cause), impact, is_innermost, trouble.since, trouble.state.severity());
        (Reverse(badness), id.namespace(), id.kind(), id.name())
    });
}

fn certainty(walk: &Exploration<'_>, Cause { node, trouble, affects, .. }: &Cause) -> Weight {
    let weight = |node: &usize| walk.nodes[*node].trouble.as_ref().map(|trouble| trouble.weight);
    match &trouble.problem {
        // It may have been waiting for something that is up by now.
        Problem::Crash(run) if run.aftermath == Aftermath::Recovered && run.ending == Ending::Exited => {
            Weight::Suspect
        }
        _ if walk.object(*node).is_some_and(|object| object.pod().is_some()) => trouble.weight,
        // A claim that only waits is a fault for the Pod that can't be scheduled without it.
        _ => affects.iter().filter_map(weight).fold(trouble.weight, Weight::max),
    }
}

/// How many objects a cause takes down. What has run to its end is not down, and nor is what lies above a Pod that is up.
fn impact(walk: &Exploration<'_>, cause: &Cause) -> usize {
    let is_up = |node: &usize| walk.object(*node).is_some_and(|object| object.is_healthy());
    let is_pod_up = is_up(&cause.node) && walk.id(cause.node).is("", "Pod");
    let counts = |node: &&usize| {
        walk.object(**node).is_none_or(|object| !object.has_ended() && !object.id.is("apps", "ReplicaSet"))
            && !(is_pod_up && is_up(node))
    };
    // Copies of an object that nothing depends on take no more down than one.
    let is_copy = |node: &&usize| walk.id(**node).namespace() != walk.id(cause.node).namespace();
    let (equals, sufferers) = cause.affects.split_at(cause.equals.len());
    [cause.node]
        .iter()
        .chain(equals.iter().filter(|node| !is_copy(node)))
        .chain(sufferers)
        .filter(counts)
        .count()
}
