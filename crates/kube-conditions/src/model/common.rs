use super::{ConditionType, Conditions, NoConditions, lenient::lenient, record::Record};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// The part of `status` that the library keeps. Put it in your status with `#[serde(flatten)]`.
///
/// It holds `observedGeneration`, `conditions`, `lastDoneGeneration`, `lastHandledRetry` and
/// `operation`. Reading it never fails.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", bound = "", default)]
pub struct CommonStatus<T = NoConditions> {
    #[serde(deserialize_with = "lenient", skip_serializing_if = "Option::is_none")]
    pub(crate) observed_generation: Option<i64>,
    #[serde(skip_serializing_if = "Conditions::is_empty")]
    pub(crate) conditions: Conditions<T>,
    #[serde(deserialize_with = "lenient", skip_serializing_if = "Option::is_none")]
    pub(crate) last_done_generation: Option<i64>,
    #[serde(deserialize_with = "lenient", skip_serializing_if = "Option::is_none")]
    pub(crate) last_handled_retry: Option<String>,
    #[serde(deserialize_with = "lenient", skip_serializing_if = "Option::is_none")]
    pub(crate) operation: Option<Arc<Record>>,
}

impl<T> CommonStatus<T> {
    /// The conditions, of all writers.
    pub fn conditions(&self) -> &Conditions<T> {
        &self.conditions
    }

    /// The conditions, to change them for the status writer. In a pass, use `Pass::set`: the
    /// reporter takes only a declared type from here, and warns of any other.
    pub fn conditions_mut(&mut self) -> &mut Conditions<T> {
        &mut self.conditions
    }

    /// The newest generation that the operator has reported on.
    pub fn observed_generation(&self) -> Option<i64> {
        self.observed_generation.filter(|generation| *generation >= 0)
    }

    /// Sets `observedGeneration`, for the status writer. The reporter does so itself.
    pub fn set_observed_generation(&mut self, generation: Option<i64>) {
        self.observed_generation = generation;
    }

    /// The newest generation for which a pass was done.
    pub fn last_done_generation(&self) -> Option<i64> {
        self.last_done_generation
    }

    #[cfg(feature = "client")]
    pub(crate) fn retype<U>(&self) -> CommonStatus<U> {
        CommonStatus {
            observed_generation: self.observed_generation,
            conditions: self.conditions.retype(),
            last_done_generation: self.last_done_generation,
            last_handled_retry: self.last_handled_retry.clone(),
            operation: self.operation.clone(),
        }
    }
}

impl<T> Default for CommonStatus<T> {
    fn default() -> Self {
        Self {
            observed_generation: None,
            conditions: Conditions::default(),
            last_done_generation: None,
            last_handled_retry: None,
            operation: None,
        }
    }
}

/// A status with a flattened [`CommonStatus`] in it. Derive it.
#[diagnostic::on_unimplemented(
    note = "add `#[derive(HasCommonStatus)]` to `{Self}`, and a field `#[serde(flatten)] common: CommonStatus<…>`"
)]
pub trait HasCommonStatus {
    /// The enum of the operator's own condition types.
    type Condition: ConditionType;

    /// The library's part.
    fn common(&self) -> &CommonStatus<Self::Condition>;

    /// The library's part, to change it.
    fn common_mut(&mut self) -> &mut CommonStatus<Self::Condition>;

    /// The conditions, of all writers.
    fn conditions(&self) -> &Conditions<Self::Condition> {
        self.common().conditions()
    }
}

impl<T: ConditionType> HasCommonStatus for CommonStatus<T> {
    type Condition = T;

    fn common(&self) -> &Self {
        self
    }

    fn common_mut(&mut self) -> &mut Self {
        self
    }
}
