//! The causes that a walk has found, with what suffers from each.

use super::{
    Exploration, FailedRun, HashMap, HashSet, Id, Problem, Root, Snapshot,
    blame::{assign, has_current_children, reach_causes},
    triage,
    trouble::{Trouble, Weight},
    words::append,
};
use crate::terminal::redact;

/// An object at fault, or several that are alike, such as the equal Pods of one workload.
pub(crate) struct Cause {
    /// The node that stands for them.
    pub(crate) node: usize,
    /// The others.
    pub(crate) equals: Vec<usize>,
    pub(crate) trouble: Trouble,
    /// The equals, and then the nodes that suffer from it, the nearest first.
    pub(crate) affects: Vec<usize>,
}

impl Cause {
    /// Whether there is evidence of a fault, and not only unfinished work.
    pub(crate) fn is_fault(&self) -> bool {
        self.trouble.weight >= Weight::Suspect
    }

    /// The run whose log may tell more, if it is a crash.
    pub(crate) fn failed_run(&self) -> Option<&FailedRun> {
        match &self.trouble.problem {
            Problem::Crash(run) => Some(run),
            _ => None,
        }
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

impl<'a> Diagnosis<'a> {
    /// Finds the causes of the trouble of `roots`.
    pub(crate) fn new(snapshot: &'a Snapshot, roots: &[Root]) -> Self {
        Self::merging(snapshot, roots, |_, causes| causes)
    }

    /// As [`new`](Self::new), for an overview: causes that are alike are one, whichever roots they belong to.
    pub(crate) fn overview(snapshot: &'a Snapshot, roots: &[Root]) -> Self {
        Self::merging(snapshot, roots, triage::merge_alike)
    }

    fn merging(
        snapshot: &'a Snapshot,
        roots: &[Root],
        merge: fn(&Exploration<'_>, Vec<Cause>) -> Vec<Cause>,
    ) -> Self {
        let walk = Exploration::new(snapshot, roots);
        let (blames, failures) = assign(&walk);
        let (at_fault, sufferers) = reach_causes(&walk, &blames);
        let mut causes = merge(&walk, triage::group_pods(&walk, at_fault));

        // Many causes under a long chain of dependents would make the lists quadratic.
        let limit = (20 * walk.nodes.len() / causes.len().max(1)).max(300);
        for cause in &mut causes {
            cause.affects = affected(cause, &sufferers, limit);
            add_consequence(&walk, cause);
            cause.trouble.message = redact(&cause.trouble.message).into_owned();
        }
        triage::sort(&walk, &mut causes, |node| blames[node].has_causes_beyond);

        let roots: HashSet<_> = walk.roots.iter().map(|root| root.position).collect();
        let (mut by_root, mut by_node) = (HashMap::<_, Vec<_>>::default(), HashMap::default());
        for (index, cause) in causes.iter().enumerate() {
            by_node.extend(cause.equals.iter().chain([&cause.node]).map(|node| (*node, index)));
            for root in cause.affects.iter().chain([&cause.node]).filter(|node| roots.contains(node)) {
                for root in [root].into_iter().chain(walk.namespaces.get(walk.id(*root).namespace())) {
                    let indices = by_root.entry(*root).or_default();
                    indices.extend((indices.last() != Some(&index)).then_some(index));
                }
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

    /// The cause that this node is, or is one of the equals of.
    pub(crate) fn cause_at(&self, node: usize) -> Option<&Cause> {
        self.by_node.get(&node).map(|index| &self.causes[*index])
    }
}

/// Says what an operator's Pod, or the maker of a Secret, has to do with the objects that suffer from it.
fn add_consequence(walk: &Exploration<'_>, cause: &mut Cause) {
    let troubles = cause.affects[cause.equals.len()..]
        .iter()
        .filter_map(|node| Some((*node, walk.nodes[*node].trouble.as_deref()?)));
    let consequence = troubles.into_iter().find_map(|(node, trouble)| match trouble.problem {
        Problem::OperatorDown => Some(trouble.message.clone()),
        Problem::Absent => Some(format!("so {} does not exist", walk.id(node).short_label())),
        _ => None,
    });
    consequence.into_iter().for_each(|words| append(&mut cause.trouble.message, &words));
}

/// The equals, and then up to `limit` nodes from which the blame comes, the nearest first.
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
