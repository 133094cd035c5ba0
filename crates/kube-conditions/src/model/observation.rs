use super::{Reason, type_name::type_with_suffix};
use std::fmt;

/// The status of a condition. `bool` converts, and so does `Option<bool>`, with `None` for `Unknown`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ConditionStatus {
    /// It holds.
    True,
    /// It doesn't hold.
    False,
    /// Nobody can tell yet.
    Unknown,
}

impl ConditionStatus {
    /// The status as it is stored.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::True => "True",
            Self::False => "False",
            Self::Unknown => "Unknown",
        }
    }

    pub(crate) fn read(text: &str) -> Self {
        [Self::True, Self::False]
            .into_iter()
            .find(|status| text.eq_ignore_ascii_case(status.as_str()))
            .unwrap_or(Self::Unknown)
    }
}

impl From<bool> for ConditionStatus {
    fn from(holds: bool) -> Self {
        if holds { Self::True } else { Self::False }
    }
}

impl From<Option<bool>> for ConditionStatus {
    fn from(holds: Option<bool>) -> Self {
        holds.map_or(Self::Unknown, Self::from)
    }
}

impl fmt::Display for ConditionStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// What an operator saw: a condition without its time and generation, which the library adds.
///
/// `T` is a [`ConditionType`](crate::ConditionType), whose methods make observations, or a type's name.
///
/// ```
/// use kube_conditions::Observation;
///
/// let seen = Observation::new("example.com/registered", true, "Registered").message("in pool a");
/// ```
#[derive(Clone)]
#[must_use = "an observation does nothing until it is set"]
pub struct Observation<T> {
    type_: T,
    /// The whole name, if it was given at run time.
    name: Option<String>,
    pub(crate) status: ConditionStatus,
    pub(crate) reason: Reason,
    pub(crate) message: String,
}

impl<T: AsRef<str>> Observation<T> {
    /// An observation with no message.
    pub fn new(type_: T, status: impl Into<ConditionStatus>, reason: impl Into<Reason>) -> Self {
        Self { type_, name: None, status: status.into(), reason: reason.into(), message: String::new() }
    }

    /// Adds words for people. Any text will do: it is redacted and cut before it is stored.
    pub fn message(mut self, message: impl Into<String>) -> Self {
        self.message = message.into();
        self
    }

    /// Completes a type that is declared with `prefix`: `Pod-` and `0` give `Pod-0`.
    ///
    /// Any text will do. One that no type may hold is made valid, and ends in a hash so that it stays unique.
    pub fn named(mut self, suffix: impl fmt::Display) -> Self {
        self.name = Some(type_with_suffix(self.type_.as_ref(), &suffix.to_string()));
        self
    }

    /// The type's name on the wire.
    pub(crate) fn type_(&self) -> &str {
        self.name.as_deref().unwrap_or(self.type_.as_ref())
    }
}

// The message is not redacted yet, so it stays out of logs.
impl<T: AsRef<str>> fmt::Debug for Observation<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={} ({})", self.type_(), self.status, self.reason)
    }
}
