use std::{error::Error, fmt, sync::Arc};

const MAX_LEN: usize = 1024;

/// Why a condition has its status: one CamelCase word that the API server accepts.
///
/// Any text converts. Valid text stays as it is, and the rest is made valid, so that a cloud's
/// error code can't get a whole status refused.
///
/// ```
/// use kube_conditions::Reason;
///
/// assert_eq!(Reason::from("NotFound").as_str(), "NotFound");
/// assert_eq!(Reason::from("InvalidSubnet.not-found").as_str(), "InvalidSubnetNotFound");
/// assert_eq!(Reason::from("404").as_str(), "Code404");
/// assert_eq!(Reason::from("").as_str(), "Unspecified");
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Reason(String);

impl Reason {
    /// The reason as it is stored.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub(crate) fn is_valid(text: &str) -> bool {
        text.len() <= MAX_LEN
            && text.starts_with(|c: char| c.is_ascii_alphabetic())
            && !text.ends_with([',', ':'])
            && text.bytes().all(|b| b.is_ascii_alphanumeric() || b"_,:".contains(&b))
    }
}

fn camel_case(text: &str) -> String {
    let mut out = String::new();
    for word in text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()) {
        if out.len() >= MAX_LEN {
            break;
        }
        out.push_str(&word[..1].to_ascii_uppercase());
        out.push_str(&word[1..]);
    }
    match out.bytes().next() {
        None => out.push_str("Unspecified"),
        Some(b'0'..=b'9') => out.insert_str(0, "Code"),
        Some(_) => {}
    }
    out.truncate(MAX_LEN);
    out
}

impl From<&str> for Reason {
    fn from(text: &str) -> Self {
        Self(if Self::is_valid(text) { text.to_owned() } else { camel_case(text) })
    }
}

impl From<String> for Reason {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// An error that knows its reason, and whether trying again can help.
///
/// Derive it on an error enum, which is then recognised wherever it stands in a chain of sources.
/// A generic enum, or a type that implements this by hand, has to be given to the reporter's `classify`.
pub trait FailureReason: std::error::Error + 'static {
    /// The reason to show, or `None` to leave that to the error's source.
    fn reason(&self) -> Option<Reason>;

    /// Whether the error stays until somebody changes something.
    fn is_terminal(&self) -> bool {
        false
    }

    /// Whether it is no failure at all, and only says what the pass waits for.
    fn is_waiting(&self) -> bool {
        false
    }
}

/// Recognises one error type. The derive submits one for its enum, and the builder's `classify` makes one.
#[derive(Clone, Copy, Debug)]
pub struct Classifier {
    #[cfg_attr(not(feature = "runtime"), expect(dead_code))]
    pub(crate) recognise: for<'a> fn(&'a (dyn Error + 'static)) -> Option<&'a dyn FailureReason>,
}

impl Classifier {
    /// For `E`, also in a `Box` or an `Arc`.
    pub const fn of<E: FailureReason>() -> Self {
        Self { recognise: recognise::<E> }
    }

    /// Those of all enums in the program that derive [`FailureReason`].
    #[cfg(feature = "runtime")]
    pub(crate) fn derived() -> impl Iterator<Item = &'static Self> {
        inventory::iter::<Self>.into_iter()
    }
}

inventory::collect!(Classifier);

fn recognise<'a, E: FailureReason>(error: &'a (dyn Error + 'static)) -> Option<&'a dyn FailureReason> {
    let boxed = || error.downcast_ref::<Box<E>>().map(|error| &**error);
    let shared = || error.downcast_ref::<Arc<E>>().map(|error| &**error);
    Some(error.downcast_ref::<E>().or_else(boxed).or_else(shared)?)
}
