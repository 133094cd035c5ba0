//! For a status that keeps a plain `Vec<Condition>`.
//!
//! [`ConditionList`] gives it the setters. The two functions here give it the schema, and a way of
//! reading that no other writer can break.
//!
//! ```
//! use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
//!
//! #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
//! struct WidgetStatus {
//!     #[serde(default, deserialize_with = "kube_conditions::plain::deserialize")]
//!     #[schemars(schema_with = "kube_conditions::plain::schema")]
//!     conditions: Vec<Condition>,
//! }
//! ```

use super::{ConditionList, ConditionStatus, Conditions, Observation, sealed::Sealed};
use crate::redact::Redactor;
use k8s_openapi::{
    apimachinery::pkg::apis::meta::v1::{Condition, Time},
    jiff::Timestamp,
};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Deserializer};

/// For `#[schemars(schema_with)]`: a list keyed by `type`, with KEP-1623's limits.
pub fn schema(generator: &mut SchemaGenerator) -> Schema {
    <Conditions>::json_schema(generator)
}

/// For `#[serde(deserialize_with)]`: leaves out the entries whose time `Condition` can't hold.
///
/// Otherwise one such entry stops the watch for every object. The status writer merges by type
/// with what is stored, so it keeps those entries. A write of the whole list would lose them.
pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Condition>, D::Error> {
    let list = <Conditions>::deserialize(deserializer)?;
    let readable = list.iter().filter_map(|entry| {
        Some(Condition {
            type_: entry.type_().to_owned(),
            status: entry.status().to_string(),
            reason: entry.reason().to_owned(),
            message: entry.message().to_owned(),
            observed_generation: entry.observed_generation(),
            last_transition_time: Time(entry.last_transition_time()?),
        })
    });
    Ok(readable.collect())
}

impl Sealed for Vec<Condition> {}

impl ConditionList for Vec<Condition> {
    fn status_of(&self, type_: impl AsRef<str>) -> Option<ConditionStatus> {
        self.iter()
            .find(|entry| entry.type_ == type_.as_ref())
            .map(|entry| ConditionStatus::read(&entry.status))
    }

    fn set_condition(
        &mut self,
        observation: Observation<impl AsRef<str>>,
        generation: Option<i64>,
        now: Timestamp,
    ) -> bool {
        let type_ = observation.type_();
        let index = self.iter().position(|entry| entry.type_ == type_).unwrap_or(self.len());
        let time = match self.get(index) {
            Some(old) if ConditionStatus::read(&old.status) == observation.status => {
                old.last_transition_time.0
            }
            _ => Timestamp::from_second(now.as_second()).unwrap_or(now),
        };
        let new = Condition {
            type_: type_.to_owned(),
            status: observation.status.to_string(),
            reason: observation.reason.to_string(),
            message: Redactor::new().message(&observation.message),
            observed_generation: generation.filter(|generation| *generation >= 0),
            last_transition_time: Time(time),
        };
        let changed = !self.iter().filter(|entry| entry.type_ == type_).eq([&new]);
        self.remove_condition(type_);
        self.insert(index, new);
        changed
    }

    fn remove_condition(&mut self, type_: impl AsRef<str>) -> bool {
        let before = self.len();
        self.retain(|entry| entry.type_ != type_.as_ref());
        self.len() < before
    }
}
