//! A cause as the commands show it, to people and to programs.

use k8s_openapi::jiff::Timestamp;
use kube_conditions::health::Health;
use serde::Serialize;

use super::{Cause, Diagnosis, HashSet, Id, State};
use crate::{
    item::Item,
    terminal::{because, clean, count, paint},
};

/// What kstatus calls an object that doesn't exist.
const NOT_FOUND: &str = "NotFound";

/// The fields of `get -o json`, which are a compatibility promise.
#[derive(Clone, Serialize)]
pub(crate) struct Fields {
    #[serde(flatten)]
    id: Id,
    health: State,
    kstatus: &'static str,
    reason: String,
    message: String,
}

/// The fields of `why -o json`, which are a compatibility promise.
#[derive(Clone, Serialize)]
pub(crate) struct CauseRecord {
    #[serde(flatten)]
    fields: Fields,
    since: Option<Timestamp>,
    /// What the rollout that it came with changed in the Pod template.
    changed: Option<String>,
    affects: Vec<Id>,
}

impl Fields {
    pub(crate) fn of(item: &Item, now: Timestamp) -> Self {
        Self {
            id: Id::of(&item.object),
            health: State::Exists(item.verdict.health()),
            kstatus: item.object.kstatus(now).as_str(),
            reason: item.verdict.reason().to_owned(),
            message: item.verdict.message().to_owned(),
        }
    }

    pub(crate) fn missing(id: Id) -> Self {
        Self {
            id,
            health: State::Missing,
            kstatus: NOT_FOUND,
            reason: NOT_FOUND.to_owned(),
            message: String::new(),
        }
    }

    pub(crate) fn id(&self) -> &Id {
        &self.id
    }
}

impl State {
    pub(crate) fn paint(self) -> String {
        match self {
            Self::Exists(health) => paint(health),
            Self::Missing => paint(Health::Failed).replace(Health::Failed.as_str(), self.as_str()),
        }
    }
}

impl Diagnosis<'_> {
    /// When the cluster was read, or the newest time in the dump.
    pub(crate) fn now(&self) -> Timestamp {
        self.walk.index.snapshot.now()
    }

    /// Whether the cause is a Pod that is sick, and ready all the same.
    pub(crate) fn is_up(&self, cause: &Cause) -> bool {
        self.walk.object(cause.node).is_some_and(|object| object.pod().is_some() && object.is_healthy())
    }

    /// What to say of a node: the evidence if it is a cause or doesn't exist, else its verdict.
    pub(crate) fn summary(&self, node: usize) -> (State, &str, &str) {
        let cause = self.cause_at(node);
        let own = cause.filter(|cause| cause.node == node).map(|cause| &cause.trouble);
        let trouble = own.or(self.walk.nodes[node].trouble.as_deref());
        match (trouble, self.walk.object(node).filter(|_| cause.is_none())) {
            (_, Some(object)) => {
                (State::Exists(object.health()), object.verdict.reason(), object.verdict.message())
            }
            (Some(trouble), None) => (trouble.state, &trouble.reason, &trouble.message),
            (None, None) => (State::Missing, "", ""),
        }
    }

    pub(crate) fn fields(&self, node: usize) -> Fields {
        let (health, reason, message) = self.summary(node);
        Fields {
            id: self.id(node).clone(),
            health,
            kstatus: self.walk.object(node).map_or(NOT_FOUND, |object| object.kstatus.as_str()),
            reason: reason.to_owned(),
            message: message.to_owned(),
        }
    }

    pub(crate) fn record(&self, cause: &Cause) -> CauseRecord {
        let affects = cause.affects.iter().map(|node| self.id(*node).clone()).collect();
        let changed = self.rollout(cause).map(|rollout| rollout.changes);
        CauseRecord { fields: self.fields(cause.node), since: cause.since(), changed, affects }
    }

    /// `Pod/api-1 is Degraded (CrashLoopBackOff: …), like 2 other Pods`, safe to show.
    pub(crate) fn sentence(&self, cause: &Cause, beside: &Id) -> String {
        let (id, trouble) = (self.id(cause.node), &cause.trouble);
        let label = if id.namespace() == beside.namespace() { id.short_label() } else { id.label() };
        let words = because(&trouble.reason, &trouble.message);
        format!("{label} is {} ({words}){}", trouble.state.as_str(), self.likeness(cause))
    }

    /// `, like 2 other Pods`, or nothing. Safe to show.
    pub(crate) fn likeness(&self, cause: &Cause) -> String {
        let id = self.id(cause.node);
        let others = || cause.equals.iter().map(|node| self.id(*node));
        let kind =
            if others().all(|other| other.kind() == id.kind()) { clean(id.kind()) } else { "object".into() };
        let namespaces: HashSet<_> = others().chain([id]).map(Id::namespace).collect();
        match (count(cause.equals.len(), &format!("other {kind}")), namespaces.len()) {
            _ if cause.equals.is_empty() => String::new(),
            (others, 1) => format!(", like {others}"),
            (others, namespaces) => format!(", like {others}, in {namespaces} namespaces"),
        }
    }
}

impl Cause {
    /// When its trouble began, as far as that is known.
    pub(crate) fn since(&self) -> Option<Timestamp> {
        Timestamp::from_second(self.trouble.since?).ok()
    }
}
