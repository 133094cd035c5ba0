//! The one form in which the rules see conditions, phases, flags and error fields.

use super::vocabulary::{MESSAGE_KEYS, SUMMARY_TYPES};
use super::words::{Mark, Phrase, Tone};
use crate::health::ConditionView;
use crate::health::json::Json;

/// What a signal says of the object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Says {
    /// Nothing that is known: a condition or a phase in unfamiliar words.
    Unfamiliar,
    /// Some trouble is absent, as with `Degraded=False`.
    NoComplaint,
    /// A step is behind it, and not the last.
    Step,
    Good,
    Undecided,
    /// Something good is not so, and nothing tells why.
    Unmet,
    Working,
    Paused,
    Failure,
    Fatal,
}

impl Says {
    /// What a phase of this tone says.
    pub(super) fn of_phase(tone: Tone) -> Self {
        match tone {
            Tone::Neutral => Self::Unfamiliar,
            Tone::Interim => Self::Step,
            Tone::Good | Tone::Running | Tone::Excused => Self::Good,
            Tone::Working | Tone::Waiting | Tone::Leaving => Self::Working,
            Tone::Unmet => Self::Unmet,
            Tone::Paused => Self::Paused,
            Tone::Failure | Tone::Caution => Self::Failure,
            Tone::Fatal => Self::Fatal,
        }
    }
}

/// How much of the object a signal speaks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Scope {
    /// A field deep inside the status, or a record of the past.
    Detail,
    /// One part: `BackupReady`, an entry of a list in `status`.
    Part,
    /// One side of the whole: `Available`, `Synced`, `Degraded`.
    Aspect,
    /// The summary: `Ready`, `status.phase`.
    Whole,
}

impl Scope {
    /// The scope of a condition of this type, or of a flag with this key.
    pub(super) fn of(name: Phrase) -> Self {
        match name {
            Phrase { names_a_part: true, .. } => Self::Part,
            Phrase { words: 1, .. } if name.has(Mark::Overall) => Self::Whole,
            _ => Self::Aspect,
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Signal<'a> {
    pub(super) says: Says,
    pub(super) scope: Scope,
    /// The condition, or a field in the form of one: its key as the type and its value as the status.
    pub(super) entry: ConditionView<'a>,
    pub(super) is_condition: bool,
}

impl Signal<'_> {
    pub(super) fn has_plain_error(&self) -> bool {
        [self.entry.type_, self.entry.reason].into_iter().any(|text| Phrase::read(text).is_plain_error())
    }

    /// Whether it tells of a failure in words such as `Failed`, which no default of a CRD would use.
    pub(super) fn is_plain_failure(&self) -> bool {
        self.says == Says::Fatal || (self.says == Says::Failure && self.has_plain_error())
    }

    /// Whether it is a False condition without a reason or a message, of a type that doesn't tell of readiness.
    pub(super) fn is_bare_denial(&self) -> bool {
        let ConditionView { type_, reason, message, .. } = self.entry;
        self.says == Says::Unmet
            && self.is_condition
            && reason.is_empty()
            && message.is_empty()
            && type_.ends_with("ed")
            && !self.is_summary()
            && !Phrase::read(type_).has(Mark::Outcome)
    }

    pub(super) fn is_summary(&self) -> bool {
        self.scope == Scope::Whole
            || (self.scope == Scope::Aspect && SUMMARY_TYPES.contains(&self.entry.type_))
    }
}

/// The text with which an object explains its phase.
pub(super) fn explanation(holder: Json<'_>) -> &str {
    holder.pick(MESSAGE_KEYS).into_iter().map(Json::str).find(|text| !text.is_empty()).unwrap_or_default()
}
