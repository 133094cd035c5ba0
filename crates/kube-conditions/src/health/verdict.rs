use std::borrow::Cow;
use std::fmt;

use k8s_openapi::jiff::Timestamp;
use serde::Serialize;

use super::ConditionView;
use super::condition::real_time;

/// The name of the rule for the objects of this library.
pub(super) const LIBRARY_RULE: &str = "library";

/// How an object is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[non_exhaustive]
pub enum Health {
    /// Done and well at the current generation.
    Healthy,
    /// Work is under way, or the controller hasn't seen this generation yet.
    Progressing,
    /// Something failed, and may clear by itself.
    Degraded,
    /// Something failed, and will not clear without a change.
    Failed,
    /// Paused on purpose.
    Suspended,
    /// Being deleted.
    Terminating,
    /// It has a status, and nothing in it can be read.
    Unknown,
}

impl Health {
    /// The variant's name.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Healthy => "Healthy",
            Self::Progressing => "Progressing",
            Self::Degraded => "Degraded",
            Self::Failed => "Failed",
            Self::Suspended => "Suspended",
            Self::Terminating => "Terminating",
            Self::Unknown => "Unknown",
        }
    }
}

impl fmt::Display for Health {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// An object's [`Health`], with the rule that decided and the object's own words for it.
///
/// It depends on the object alone, and never on the clock.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verdict {
    health: Health,
    rule: &'static str,
    reason: Cow<'static, str>,
    message: Cow<'static, str>,
    /// Kept as text, since few callers ask and parsing it is slow beside the rest of a verdict.
    since: String,
    stale: bool,
}

impl Verdict {
    /// The reason of an object whose controller has written no status yet.
    pub const NO_STATUS: &'static str = "NoStatus";

    /// A verdict by a rule of the caller's own, for a kind that it knows better. An empty reason becomes the
    /// name of the health.
    ///
    /// ```
    /// use kube_conditions::health::{Health, Verdict};
    ///
    /// let verdict = Verdict::custom("tenant", Health::Failed, "Expelled", "the invoice is unpaid");
    /// assert_eq!(verdict.to_string(), "Failed (Expelled): the invoice is unpaid");
    /// ```
    pub fn custom(
        rule: &'static str,
        health: Health,
        reason: impl Into<String>,
        message: impl Into<String>,
    ) -> Self {
        Self::new(health, reason.into(), message.into()).by(rule)
    }

    /// Sets what [`since`](Self::since) gives.
    #[must_use]
    pub fn with_since(self, since: Option<Timestamp>) -> Self {
        Self { since: since.map(|time| time.to_string()).unwrap_or_default(), ..self }
    }

    /// Sets what [`is_stale`](Self::is_stale) gives.
    #[must_use]
    pub fn with_stale(self, stale: bool) -> Self {
        Self { stale, ..self }
    }

    /// The verdict itself.
    pub fn health(&self) -> Health {
        self.health
    }

    /// The name of the rule that decided, such as `deployment` or `failure`.
    pub fn rule(&self) -> &'static str {
        self.rule
    }

    /// A short cause, never empty. Where the object gives one it is the object's own, and so not always
    /// a valid reason for a condition.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// The cause in words. It may be empty, or hold other people's text of any length, with control characters and
    /// secrets. That text is never cut, since a piece of a secret can't be recognized: redact first, then cut.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// When the object came to be so, if it says.
    pub fn since(&self) -> Option<Timestamp> {
        real_time(&self.since)
    }

    /// Whether the status describes another generation than the object's current one.
    pub fn is_stale(&self) -> bool {
        self.stale
    }

    pub(crate) fn is_by_library(&self) -> bool {
        self.rule == LIBRARY_RULE
    }

    pub(super) fn new(
        health: Health,
        reason: impl Into<Cow<'static, str>>,
        message: impl Into<Cow<'static, str>>,
    ) -> Self {
        let (reason, message) = (reason.into(), message.into());
        let reason = if reason.is_empty() { Cow::Borrowed(health.as_str()) } else { reason };
        Self { health, rule: "", reason, message, since: String::new(), stale: false }
    }

    /// A verdict in the words of the condition that decided.
    pub(super) fn citing(health: Health, condition: &ConditionView<'_>) -> Self {
        let ConditionView { type_, status, reason, message, .. } = *condition;
        let reason = match reason {
            "" if condition.is_false() => ["Not", type_].concat(),
            "" if status.eq_ignore_ascii_case("unknown") => [type_, "Unknown"].concat(),
            "" => type_.to_owned(),
            reason => reason.to_owned(),
        };
        let message = match message {
            "" if health != Health::Healthy && !status.is_empty() => [type_, " is ", status].concat(),
            message => message.to_owned(),
        };
        Self::new(health, reason, message).dated(condition.transition_time)
    }

    pub(super) fn with_message(self, message: String) -> Self {
        Self { message: message.into(), ..self }
    }

    pub(super) fn dated(self, since: &str) -> Self {
        Self { since: since.to_owned(), ..self }
    }

    /// Dates the verdict by a condition's last transition, if there is such a condition.
    pub(super) fn dated_by(self, condition: Option<ConditionView<'_>>) -> Self {
        self.dated(condition.map_or("", |condition| condition.transition_time))
    }

    /// Names the rule, unless a more specific one already has.
    pub(super) fn by(self, rule: &'static str) -> Self {
        if self.rule.is_empty() { Self { rule, ..self } } else { self }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.health, self.reason)?;
        if self.message.is_empty() { Ok(()) } else { write!(f, ": {}", self.message) }
    }
}
