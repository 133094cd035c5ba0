use std::cmp::Ordering;

use k8s_openapi::jiff::Timestamp;

use super::json::{Json, Type};

/// One entry of a list of conditions, whatever its writer put there. Missing text reads as empty.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ConditionView<'a> {
    pub(super) type_: &'a str,
    pub(super) status: &'a str,
    pub(super) reason: &'a str,
    pub(super) message: &'a str,
    pub(super) severity: &'a str,
    pub(super) transition_time: &'a str,
    pub(super) update_time: &'a str,
    pub(super) generation: Option<i64>,
}

impl<'a> ConditionView<'a> {
    pub(crate) fn all(list: Json<'a>) -> impl Iterator<Item = Self> + Clone {
        list.items().filter(|entry| entry.type_() == Type::Object).map(Self::read)
    }

    pub(crate) fn read(entry: Json<'a>) -> Self {
        let mut condition = Self::default();
        for field in entry.members() {
            match field.key() {
                "type" => condition.type_ = field.str(),
                "status" if field.type_() == Type::Bool => condition.status = field.text(),
                "status" => condition.status = field.str(),
                "reason" => condition.reason = field.str(),
                "message" => condition.message = field.str(),
                "severity" => condition.severity = field.str(),
                "lastTransitionTime" => condition.transition_time = field.str(),
                "lastUpdateTime" => condition.update_time = field.str(),
                "lastProbeTime" if condition.update_time.is_empty() => condition.update_time = field.str(),
                "observedGeneration" => condition.generation = field.as_int(),
                _ => {}
            }
        }
        condition
    }

    /// The newest entry. Ties go by content, so that the order of a list never decides.
    pub(super) fn newest(entries: impl Iterator<Item = Self>) -> Option<Self> {
        entries.max_by(Self::cmp_age)
    }

    pub(super) fn cmp_age(&self, other: &Self) -> Ordering {
        // Times are nearly always in UTC, where their text sorts as they do.
        let age =
            |entry: &Self| (entry.generation, entry.transition_time, entry.update_time, !entry.is_true());
        let content = |entry: &Self| (entry.type_, entry.status, entry.reason, entry.message, entry.severity);
        age(self).cmp(&age(other)).then_with(|| content(self).cmp(&content(other)))
    }

    /// `type`.
    pub fn type_(&self) -> &'a str {
        self.type_
    }

    /// `status` as it was written. A boolean reads as `true` or `false`.
    pub fn status(&self) -> &'a str {
        self.status
    }

    /// Whether `status` is `True`, in any case, or the boolean.
    pub fn is_true(&self) -> bool {
        self.status.eq_ignore_ascii_case("true")
    }

    /// Whether `status` is `False`, in any case, or the boolean.
    pub fn is_false(&self) -> bool {
        self.status.eq_ignore_ascii_case("false")
    }

    /// `reason`.
    pub fn reason(&self) -> &'a str {
        self.reason
    }

    /// `message`. It is other people's text, and may hold control characters.
    pub fn message(&self) -> &'a str {
        self.message
    }

    /// `observedGeneration`.
    pub fn observed_generation(&self) -> Option<i64> {
        self.generation
    }

    /// `lastTransitionTime`, if it is a time. That of a schema's default, in 1970, is none.
    pub fn last_transition_time(&self) -> Option<Timestamp> {
        real_time(self.transition_time)
    }

    /// Whether the entry was evaluated for a generation before this one, which is
    /// [`ObjectView::generation`](super::ObjectView::generation). Where either is missing, it was not.
    pub fn is_stale(&self, generation: Option<i64>) -> bool {
        // Writers that never set the field may still serialize its zero.
        matches!((self.generation, generation), (Some(own), Some(current)) if own != 0 && own < current)
    }
}

/// A schema's default must give some time, and gives the start of 1970. Go's zero is the year 1.
pub(super) fn real_time(text: &str) -> Option<Timestamp> {
    text.parse().ok().filter(|time| *time > Timestamp::UNIX_EPOCH)
}
