//! What one pass has seen of children and dependencies.

use super::ObjectName;
use crate::{
    model::{Redactor, message},
    policy::Failure,
};
use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

pub(super) const CHILD_TIMED_OUT: &str = "ChildTimedOut";
const MAX_NAMED: usize = 3;
/// Of one child's message in a list of several.
const SHARE: usize = 300;

/// All that a pass has done to other objects and learned of them. The pass owns it, behind a lock
/// that is never held over an `await`, since its calls may run side by side.
#[derive(Default)]
pub(in crate::reporter) struct ChildSummary {
    /// The places of the children that it applied, or tried to. None of them is pruned.
    pub(super) wanted: HashSet<u64>,
    /// Those for which it sent a request, with their kinds. No cache may have them yet.
    pub(super) applied: Vec<(u64, ObjectName)>,
    /// Each object as the server gave it to this pass. `None`: it doesn't exist.
    pub(super) seen: HashMap<u64, Option<Arc<str>>>,
    /// The uids of those that it deleted, whose health counts no more.
    pub(super) deleted: HashSet<String>,
    pub(super) complaints: Vec<(Severity, Complaint)>,
    /// An apply has failed, or a dependency is not there. Then nothing is pruned or made again.
    pub(super) has_failed: bool,
    /// The values of the Secrets that it met.
    pub(in crate::reporter) secrets: Vec<Vec<u8>>,
    /// It depends on something that nothing watches, and wants another pass this soon.
    pub(in crate::reporter) poll: Option<Duration>,
}

/// How a child that is not well counts in its parent's pass.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Severity {
    /// The pass waits for it to become ready.
    Unready,
    /// The pass waits for it to go.
    Leaving,
    TimedOut,
    Failed,
}

/// What is wrong with one child. Ordered by kind and name, so that a message doesn't depend on the order of the children.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::reporter) struct Complaint {
    pub(super) child: String,
    pub(super) message: String,
    pub(super) uid: String,
}

impl ChildSummary {
    pub(super) fn poll_within(&mut self, delay: Duration) {
        self.poll = Some(self.poll.map_or(delay, |sooner| sooner.min(delay)));
    }

    /// A child that is to be made again is waited for, however it is doing.
    pub(super) fn await_replacement(&mut self, uid: &str) {
        let its_own = self.complaints.iter_mut().filter(|(_, complaint)| complaint.uid == uid);
        its_own.for_each(|(severity, _)| *severity = Severity::Unready);
    }

    /// Whether the pass may still delete what it doesn't name.
    pub(super) fn may_delete(&self) -> bool {
        !self.has_failed && self.of(&[Severity::Failed]).is_empty()
    }

    /// What the pass waits for.
    pub(in crate::reporter) fn waits_for(&self, redactor: &Redactor) -> Option<String> {
        self.text(&[Severity::Unready, Severity::Leaving], redactor)
    }

    /// What the children that exist and are not well have to say.
    pub(in crate::reporter) fn unwell(&self, redactor: &Redactor) -> Option<String> {
        self.text(&[Severity::Unready, Severity::TimedOut, Severity::Failed], redactor)
    }

    pub(in crate::reporter) fn failure(&self, redactor: &Redactor) -> Option<Failure> {
        let failed =
            self.text(&[Severity::Failed], redactor).map(|text| Failure::terminal("ChildFailed", text));
        failed.or_else(|| {
            Some(Failure::retryable(CHILD_TIMED_OUT, self.text(&[Severity::TimedOut], redactor)?))
        })
    }

    fn text(&self, severities: &[Severity], redactor: &Redactor) -> Option<String> {
        Some(self.of(severities))
            .filter(|complaints| !complaints.is_empty())
            .map(|complaints| list(complaints, redactor))
    }

    fn of(&self, severities: &[Severity]) -> Vec<&Complaint> {
        let counts = |(severity, complaint): &&(Severity, Complaint)| {
            severities.contains(severity)
                && (*severity == Severity::Leaving || !self.deleted.contains(&complaint.uid))
        };
        self.complaints.iter().filter(counts).map(|(_, complaint)| complaint).collect()
    }
}

/// Called when the pass ends and all its secrets are known, since a cut could split one.
pub(in crate::reporter) fn list<'a>(
    complaints: impl IntoIterator<Item = &'a Complaint>,
    redactor: &Redactor,
) -> String {
    let mut sorted: Vec<_> = complaints.into_iter().collect();
    sorted.sort();
    sorted.dedup_by_key(|complaint| &complaint.child);
    let limit = if sorted.len() == 1 { usize::MAX } else { SHARE };
    let named = sorted
        .iter()
        .take(MAX_NAMED)
        .map(|one| format!("{}: {}", one.child, message::cut(&redactor.whole(&one.message), limit)));
    let more =
        sorted.len().checked_sub(MAX_NAMED).filter(|more| *more > 0).map(|more| format!("and {more} more"));
    named.chain(more).collect::<Vec<_>>().join("; ")
}
