use super::Reason;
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
    pub(crate) type_: T,
    pub(crate) status: ConditionStatus,
    pub(crate) reason: Reason,
    pub(crate) message: String,
}

impl<T: AsRef<str>> Observation<T> {
    /// An observation with no message.
    pub fn new(type_: T, status: impl Into<ConditionStatus>, reason: impl Into<Reason>) -> Self {
        Self { type_, status: status.into(), reason: reason.into(), message: String::new() }
    }

    /// Adds words for people. Any text will do: it is redacted and cut before it is stored.
    pub fn message(mut self, message: impl Into<String>) -> Self {
        self.message = message.into();
        self
    }
}

// The message is not redacted yet, so it stays out of logs.
impl<T: AsRef<str>> fmt::Debug for Observation<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={} ({})", self.type_.as_ref(), self.status, self.reason)
    }
}
