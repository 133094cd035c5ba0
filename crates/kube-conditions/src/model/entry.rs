use super::{
    ConditionStatus, Reason,
    shape::{Regular, Shape, Time},
};
use crate::redact::{Redactor, message};
use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// One stored entry of `status.conditions`, whoever wrote it.
///
/// Reading never fails. An odd entry (a boolean status, no time, the year 9999, extra fields) is
/// written back exactly as it was read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ConditionEntry(Shape);

/// A condition that is ready to store, but for its time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct ConditionFields<'a> {
    pub(crate) type_: &'a str,
    pub(crate) status: ConditionStatus,
    pub(crate) reason: &'a str,
    pub(crate) message: &'a str,
    pub(crate) generation: Option<i64>,
}

impl ConditionEntry {
    /// The entry for `fields`. Its time is `stored`'s, if that has the same status.
    pub(crate) fn new(fields: ConditionFields<'_>, stored: Option<&Self>, now: Timestamp) -> Self {
        let kept = stored.filter(|old| old.status() == fields.status && old.last_transition_time().is_some());
        Self(Shape::Regular(Regular {
            type_: fields.type_.to_owned(),
            status: fields.status,
            reason: fields.reason.to_owned(),
            message: fields.message.to_owned(),
            last_transition_time: kept.map_or_else(|| Time::at(now), Self::time),
            observed_generation: fields.generation.filter(|generation| *generation >= 0),
        }))
    }

    fn text<'a>(&'a self, key: &str, regular: fn(&Regular) -> &String) -> &'a str {
        match &self.0 {
            Shape::Regular(entry) => regular(entry),
            Shape::Odd(value) => value[key].as_str().unwrap_or_default(),
        }
    }

    fn time(&self) -> Time {
        match &self.0 {
            Shape::Regular(entry) => entry.last_transition_time.clone(),
            Shape::Odd(value) => Time::parse(value["lastTransitionTime"].as_str().unwrap_or_default()),
        }
    }

    /// The type, or `""` if there is none.
    pub fn type_(&self) -> &str {
        self.text("type", |entry| &entry.type_)
    }

    /// The status. What is neither true nor false reads as `Unknown`.
    pub fn status(&self) -> ConditionStatus {
        match &self.0 {
            Shape::Regular(entry) => entry.status,
            Shape::Odd(value) if value["status"].is_boolean() => value["status"].as_bool().into(),
            Shape::Odd(value) => ConditionStatus::read(value["status"].as_str().unwrap_or_default()),
        }
    }

    /// The reason, or `""`.
    pub fn reason(&self) -> &str {
        self.text("reason", |entry| &entry.reason)
    }

    /// The message, or `""`.
    pub fn message(&self) -> &str {
        self.text("message", |entry| &entry.message)
    }

    /// The generation that the condition was evaluated for.
    pub fn observed_generation(&self) -> Option<i64> {
        match &self.0 {
            Shape::Regular(entry) => entry.observed_generation,
            Shape::Odd(value) => value["observedGeneration"].as_i64(),
        }
    }

    /// When the status last changed, if that can be read.
    pub fn last_transition_time(&self) -> Option<Timestamp> {
        self.time().timestamp()
    }

    pub(crate) fn fields(&self) -> ConditionFields<'_> {
        ConditionFields {
            type_: self.type_(),
            status: self.status(),
            reason: self.reason(),
            message: self.message(),
            generation: self.observed_generation(),
        }
    }

    /// Whether a strict schema takes the entry as it is.
    pub(crate) fn is_valid(&self) -> bool {
        matches!(self.0, Shape::Regular(_))
            && Reason::is_valid(self.reason())
            && self.message().len() <= message::MAX_LIMIT
            && self.observed_generation().is_none_or(|generation| generation >= 0)
            && self.last_transition_time().is_some()
    }

    /// A valid entry that says the same, for `generation`.
    pub(crate) fn mended(&self, generation: Option<i64>, now: Timestamp) -> Self {
        let (reason, message) = (Reason::from(self.reason()), Redactor::new().message(self.message()));
        Self::new(
            ConditionFields { reason: reason.as_str(), message: &message, generation, ..self.fields() },
            Some(self),
            now,
        )
    }
}
