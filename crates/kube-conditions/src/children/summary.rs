//! What one pass has seen of children and dependencies.

use super::address::{Address, Collection};
use crate::{
    policy::Failure,
    redact::{Redactor, SecretSet, message},
};
use kube::api::ApiResource;
use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

pub(super) const CHILD_TIMED_OUT: &str = "ChildTimedOut";
pub(super) const CHILD_CONTESTED: &str = "ChildContested";
const RETRY_WHILE_STALLED: Duration = Duration::from_secs(30);
const MAX_NAMED: usize = 3;
/// Of one child's message in a list of several.
const SHARE: usize = 300;

/// All that a pass has done to other objects and learned of them.
#[derive(Default)]
pub(crate) struct ChildSummary {
    /// What it applied, tried to apply or read by name. None of these is pruned.
    pub(super) spared: HashSet<Address>,
    /// What it has subscribed to, which the parent goes on hearing of.
    pub(super) subscribed: HashSet<Address>,
    pub(super) collections: HashSet<Collection>,
    /// The kinds to which it has written, each in the version that it used.
    pub(super) written_kinds: HashSet<Arc<ApiResource>>,
    /// Each object as the server gave it to this pass. `None`: it doesn't exist.
    pub(super) seen: HashMap<Address, Option<Arc<str>>>,
    /// Where an apply was refused, since somebody else's object has the name.
    pub(super) strangers: HashSet<Address>,
    /// The uids of those that it deleted, whose health counts no more.
    pub(super) deleted: HashSet<String>,
    pub(super) complaints: Vec<(Severity, Complaint)>,
    /// An apply has failed, or a dependency is not there. Then nothing is pruned or made again.
    pub(super) has_failed: bool,
    /// A change of a child has failed for a cause whose end no watch will show.
    pub(super) needs_retry: bool,
    /// The values of the Secrets that it met, each set with its Secret's name.
    pub(crate) secrets: Vec<(String, Arc<SecretSet>)>,
    /// The objects that its complaints name, such as Pods.
    pub(super) other_names: Vec<String>,
    /// It depends on something that nothing watches, and wants another pass this soon.
    pub(crate) poll: Option<Duration>,
}

/// How a child that is not well counts in its parent's pass.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Severity {
    /// The pass waits for it to become ready.
    Unready,
    /// The pass waits for it to go.
    Leaving,
    /// Somebody keeps undoing our apply.
    Contested,
    TimedOut,
    Failed,
}

/// What is wrong with one child. Ordered by kind and name, so that a message doesn't depend on the order of the children.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Complaint {
    pub(super) child: String,
    pub(super) message: String,
    pub(super) uid: Option<String>,
}

impl Complaint {
    /// One that doesn't end when the pass deletes the child.
    pub(super) fn about(child: &Address, message: impl Into<String>) -> Self {
        Self { child: child.to_string(), message: message.into(), uid: None }
    }
}

impl ChildSummary {
    pub(super) fn poll_within(&mut self, delay: Duration) {
        self.poll = Some(self.poll.map_or(delay, |sooner| sooner.min(delay)));
    }

    /// The pass ends with a terminal failure, which is seldom retried. Another child must not have to wait for that.
    pub(crate) fn poll_for_hidden_failures(&mut self) {
        if self.needs_retry {
            self.poll_within(RETRY_WHILE_STALLED);
        }
    }

    /// A child that is to be made again is waited for, however it is doing.
    pub(super) fn await_replacement(&mut self, uid: &str) {
        let its_own =
            self.complaints.iter_mut().filter(|(_, complaint)| complaint.uid.as_deref() == Some(uid));
        its_own.for_each(|(severity, _)| *severity = Severity::Unready);
    }

    /// Whether the pass may still delete what it doesn't name.
    pub(super) fn may_delete(&self) -> bool {
        !self.has_failed && self.of(&[Severity::Failed, Severity::Contested]).is_empty()
    }

    /// What the pass waits for.
    pub(crate) fn waits_for(&self, redactor: &Redactor) -> Option<String> {
        self.text(&[Severity::Unready, Severity::Leaving], redactor)
    }

    /// What the children that exist and are not well have to say.
    pub(crate) fn unwell(&self, redactor: &Redactor) -> Option<String> {
        self.text(&[Severity::Unready, Severity::TimedOut, Severity::Failed], redactor)
    }

    pub(crate) fn failure(&self, redactor: &Redactor) -> Option<Failure> {
        let failed =
            self.text(&[Severity::Failed], redactor).map(|text| Failure::terminal("ChildFailed", text));
        let retryable =
            |reason, severity| Some(Failure::retryable(reason, self.text(&[severity], redactor)?));
        failed
            .or_else(|| retryable(CHILD_CONTESTED, Severity::Contested))
            .or_else(|| retryable(CHILD_TIMED_OUT, Severity::TimedOut))
    }

    fn text(&self, severities: &[Severity], redactor: &Redactor) -> Option<String> {
        Some(self.of(severities))
            .filter(|complaints| !complaints.is_empty())
            .map(|complaints| list(complaints, redactor))
    }

    fn of(&self, severities: &[Severity]) -> Vec<&Complaint> {
        let counts = |(severity, complaint): &&(Severity, Complaint)| {
            severities.contains(severity)
                && complaint.uid.as_ref().is_none_or(|uid| !self.deleted.contains(uid))
        };
        self.complaints.iter().filter(counts).map(|(_, complaint)| complaint).collect()
    }
}

/// Called when the pass ends and all its secrets are known, since a cut could split one.
pub(crate) fn list<'a>(complaints: impl IntoIterator<Item = &'a Complaint>, redactor: &Redactor) -> String {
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
