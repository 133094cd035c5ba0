use super::{
    ConditionEntry, ConditionFields, ConditionStatus, NoConditions, Observation, lenient::AnyShape,
    sealed::Sealed,
};
use crate::redact::Redactor;
use k8s_openapi::jiff::Timestamp;
use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{SeqAccess, value::SeqAccessDeserializer},
};
use std::{fmt, marker::PhantomData, sync::Arc};

/// Reading and setting conditions in memory, for [`Conditions`] and for a plain `Vec<Condition>`.
///
/// ```
/// use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Condition, jiff::Timestamp};
/// use kube_conditions::{ConditionList, Observation};
///
/// let mut conditions: Vec<Condition> = Vec::new();
/// let ready = Observation::new("Ready", true, "Running");
/// assert!(conditions.set_condition(ready.clone(), Some(1), Timestamp::now()));
/// assert!(!conditions.set_condition(ready, Some(1), Timestamp::now()));
/// assert!(conditions.is_true("Ready"));
/// ```
pub trait ConditionList: Sealed {
    /// The status of the first entry of this type.
    fn status_of(&self, type_: impl AsRef<str>) -> Option<ConditionStatus>;

    /// Whether the type is listed, and True.
    fn is_true(&self, type_: impl AsRef<str>) -> bool {
        self.status_of(type_) == Some(ConditionStatus::True)
    }

    /// Leaves one valid entry of the observation's type, and tells whether anything changed.
    ///
    /// `lastTransitionTime` becomes `now` only if the status changes. The message goes through
    /// a default [`Redactor`]. The type's name is taken as it is.
    fn set_condition(
        &mut self,
        observation: Observation<impl AsRef<str>>,
        generation: Option<i64>,
        now: Timestamp,
    ) -> bool;

    /// Removes all entries of this type, and tells whether there were any.
    fn remove_condition(&mut self, type_: impl AsRef<str>) -> bool;
}

/// `status.conditions` of a kind that declares the types `T`. Other writers' entries are kept too.
///
/// Reading never fails, so one odd entry can't stop the watch for every object. Clones are cheap.
pub struct Conditions<T = NoConditions> {
    entries: Arc<Vec<ConditionEntry>>,
    declared: PhantomData<fn() -> T>,
}

impl<T> Conditions<T> {
    /// The first entry of this type: a variant of `T`, or a name.
    pub fn get(&self, type_: impl AsRef<str>) -> Option<&ConditionEntry> {
        self.iter().find(|entry| entry.type_() == type_.as_ref())
    }

    /// All entries, in stored order.
    pub fn iter(&self) -> impl Iterator<Item = &ConditionEntry> {
        self.entries.iter()
    }

    /// Whether there is no entry at all.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub(crate) fn retype<U>(&self) -> Conditions<U> {
        Conditions { entries: self.entries.clone(), declared: PhantomData }
    }

    fn count(&self, type_: &str) -> usize {
        self.iter().filter(|entry| entry.type_() == type_).count()
    }

    pub(crate) fn put(&mut self, fields: ConditionFields<'_>, now: Timestamp) -> bool {
        let stored = self.get(fields.type_);
        if stored.is_some_and(|old| old.fields() == fields && old.is_valid()) && self.count(fields.type_) == 1
        {
            return false;
        }
        self.replace(ConditionEntry::new(fields, stored, now));
        true
    }

    /// Repairs the entry of this type, if there is one: makes it valid, removes duplicates, and clears a generation
    /// that is above `newest`.
    #[cfg_attr(not(feature = "runtime"), expect(dead_code))]
    pub(crate) fn mend(&mut self, type_: &str, newest: i64, now: Timestamp) {
        let Some(entry) = self.get(type_) else { return };
        let generation = entry.observed_generation().filter(|generation| *generation <= newest);
        if !entry.is_valid() || generation != entry.observed_generation() || self.count(type_) > 1 {
            self.replace(entry.mended(generation, now));
        }
    }

    pub(crate) fn remove_where(&mut self, is_unwanted: impl Fn(&str) -> bool) -> bool {
        let listed = self.iter().any(|entry| is_unwanted(entry.type_()));
        if listed {
            Arc::make_mut(&mut self.entries).retain(|entry| !is_unwanted(entry.type_()));
        }
        listed
    }

    pub(crate) fn replace(&mut self, entry: ConditionEntry) {
        let entries = Arc::make_mut(&mut self.entries);
        let index = entries.iter().position(|old| old.type_() == entry.type_()).unwrap_or(entries.len());
        entries.retain(|old| old.type_() != entry.type_());
        entries.insert(index, entry);
    }
}

impl<T> Sealed for Conditions<T> {}

impl<T> ConditionList for Conditions<T> {
    fn status_of(&self, type_: impl AsRef<str>) -> Option<ConditionStatus> {
        self.get(type_).map(ConditionEntry::status)
    }

    fn set_condition(
        &mut self,
        observation: Observation<impl AsRef<str>>,
        generation: Option<i64>,
        now: Timestamp,
    ) -> bool {
        let message = &Redactor::new().message(&observation.message);
        let (type_, reason) = (observation.type_(), observation.reason.as_str());
        let generation = generation.filter(|generation| *generation >= 0);
        self.put(ConditionFields { type_, status: observation.status, reason, message, generation }, now)
    }

    fn remove_condition(&mut self, type_: impl AsRef<str>) -> bool {
        self.remove_where(|listed| listed == type_.as_ref())
    }
}

impl<T> Default for Conditions<T> {
    fn default() -> Self {
        Self { entries: Arc::default(), declared: PhantomData }
    }
}

impl<T> Clone for Conditions<T> {
    fn clone(&self) -> Self {
        self.retype()
    }
}

impl<T> PartialEq for Conditions<T> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.entries, &other.entries) || self.entries == other.entries
    }
}

impl<T> fmt::Debug for Conditions<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.entries.fmt(f)
    }
}

impl<T> Serialize for Conditions<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.entries.as_slice().serialize(serializer)
    }
}

impl<'de, T> Deserialize<'de> for Conditions<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::read(deserializer)
    }
}

impl<T> AnyShape for Conditions<T> {
    fn from_other(_: serde_json::Value) -> Self {
        Self::default()
    }

    fn from_seq<'de, A: SeqAccess<'de>>(seq: A) -> Result<Self, A::Error> {
        let mut entries = Vec::deserialize(SeqAccessDeserializer::new(seq))?;
        entries.shrink_to_fit();
        Ok(Self { entries: Arc::new(entries), declared: PhantomData })
    }
}
