//! How children's health rolls up into their parent.

use crate::{
    health::{self, Health, Verdict},
    model::{ConditionStatus, ConditionType, Observation, Redactor, message},
    policy::Failure,
    reporter::{Pass, ReportedKind, pass::Declared},
};
use kube::{Resource, ResourceExt};
use serde::Serialize;

const MAX_NAMED: usize = 3;
/// Of one child's message in a list of several.
const SHARE: usize = 300;

/// What a pass has seen of its children.
#[derive(Default)]
pub(in crate::reporter) struct ChildSummary {
    unready: Vec<Complaint>,
    failed: Vec<Complaint>,
    pub(in crate::reporter) manifests: Vec<u64>,
}

/// Ordered by kind and name, so that a message doesn't depend on the order of the children.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::reporter) struct Complaint {
    child: String,
    message: String,
}

impl ChildSummary {
    pub(in crate::reporter) fn unready(&self, redactor: &Redactor) -> Option<String> {
        (!self.unready.is_empty()).then(|| list(&self.unready, redactor))
    }

    pub(in crate::reporter) fn failure(&self, redactor: &Redactor) -> Option<Failure> {
        (!self.failed.is_empty()).then(|| Failure::terminal("ChildFailed", list(&self.failed, redactor)))
    }
}

/// Called when the pass ends and all its secrets are known, since a cut could split one.
pub(in crate::reporter) fn list(complaints: &[Complaint], redactor: &Redactor) -> String {
    let mut sorted: Vec<_> = complaints.iter().collect();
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

fn is_well(verdict: &Verdict) -> bool {
    matches!(verdict.health(), Health::Healthy | Health::Unknown)
}

impl<K: ReportedKind> Pass<K> {
    /// Lets the health of an object that you read yourself count in this pass, as [`apply`](Self::apply) does.
    pub fn observe(&mut self, child: &(impl Resource + Serialize)) -> Verdict {
        let (verdict, complaint) = read(child);
        match verdict.health() {
            Health::Failed => self.children.failed.extend(complaint),
            _ => self.children.unready.extend(complaint),
        }
        verdict
    }

    /// Sets a declared condition from one child: good if it is `Healthy`, else bad with its complaint.
    ///
    /// The reason is the child's [`Health`].
    pub fn mirror(&mut self, type_: Declared<K>, child: &(impl Resource + Serialize)) {
        let (verdict, complaint) = read(child);
        let well = (verdict.health() != Health::Unknown).then_some(complaint.is_none());
        let seen = judge(type_, well, verdict.health().as_str());
        self.set_with(seen, complaint.into_iter().collect());
    }

    /// Sets a declared condition from many children: good with the reason `AllReady` if none is
    /// unwell or unfinished, else bad with `NotAllReady` and a message like "2 of 5 not ready: …".
    pub fn summarize<'a, C: Resource + Serialize + 'a>(
        &mut self,
        type_: Declared<K>,
        children: impl IntoIterator<Item = &'a C>,
    ) {
        let all: Vec<_> = children.into_iter().map(|child| read(child).1).collect();
        let (count, complaints) = (all.len(), Vec::from_iter(all.into_iter().flatten()));
        let seen = match complaints.len() {
            0 => judge(type_, Some(true), "AllReady").message(format!("{count} of {count} ready")),
            unready => {
                judge(type_, Some(false), "NotAllReady").message(format!("{unready} of {count} not ready: "))
            }
        };
        self.set_with(seen, complaints);
    }
}

fn read(child: &(impl Resource + Serialize)) -> (Verdict, Option<Complaint>) {
    let object = health::ObjectView::of(child);
    let verdict = object.health();
    let complaint = (!is_well(&verdict)).then(|| {
        let said = [verdict.message(), verdict.reason(), verdict.health().as_str()]
            .into_iter()
            .find(|text| !text.is_empty());

        Complaint {
            child: format!("{} {}", object.kind().unwrap_or("Child"), child.name_any()),
            message: said.unwrap_or_default().to_owned(),
        }
    });
    (verdict, complaint)
}

/// The status follows the type's polarity.
fn judge<T: ConditionType>(type_: T, well: Option<bool>, reason: &str) -> Observation<T> {
    let declared = T::TYPES.iter().find(|declared| declared.name() == type_.as_ref());
    let good_is_true =
        declared.is_none_or(|declared| declared.polarity().good_status() == ConditionStatus::True);
    type_.is(well.map(|well| well == good_is_true), reason)
}
