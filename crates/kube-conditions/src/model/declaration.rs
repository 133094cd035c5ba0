use super::{ConditionStatus, Observation, Reason, names};
use serde::{Deserialize, Serialize};
use std::{borrow::Cow, fmt, ops::Not, str::FromStr};

/// The condition types that an operator sets itself, as an enum. Derive it.
///
/// This one declaration feeds the reporter, the schema, the printer columns and the CRD's annotation.
#[diagnostic::on_unimplemented(note = "add `#[derive(ConditionType)]` to the enum `{Self}`")]
pub trait ConditionType: AsRef<str> + Copy + Send + Sync + 'static {
    #[doc(hidden)]
    const TYPES: &'static [DeclaredType];
    #[doc(hidden)]
    const SYNCED: &'static str = names::SYNCED;
    #[doc(hidden)]
    const RETIRED: &'static [&'static str] = &[];

    /// This condition has `status`: a `bool`, or an `Option<bool>` with `None` for `Unknown`.
    fn is(self, status: impl Into<ConditionStatus>, reason: impl Into<Reason>) -> Observation<Self> {
        Observation::new(self, status, reason)
    }

    /// True with the first reason if `holds`, else False with the second.
    fn when(self, holds: bool, if_true: impl Into<Reason>, if_false: impl Into<Reason>) -> Observation<Self> {
        if holds { self.is(true, if_true) } else { self.is(false, if_false) }
    }

    /// The operator can't tell.
    fn unknown(self, reason: impl Into<Reason>) -> Observation<Self> {
        self.is(ConditionStatus::Unknown, reason)
    }
}

/// The condition types of an operator that declares none of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoConditions {}

impl AsRef<str> for NoConditions {
    fn as_ref(&self) -> &str {
        match *self {}
    }
}

impl ConditionType for NoConditions {
    const TYPES: &'static [DeclaredType] = &[];
}

/// Which status of a condition is the good one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Polarity {
    /// True is good, as in `Available`.
    #[default]
    Positive,
    /// False is good, as in `BuildFailing`.
    Negative,
}

impl Polarity {
    /// The status that means all is well.
    pub fn good_status(self) -> ConditionStatus {
        (self == Self::Positive).into()
    }
}

/// One condition type of a [`Declaration`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DeclaredType {
    name: Cow<'static, str>,
    #[serde(default)]
    polarity: Polarity,
    #[serde(default)]
    gates_ready: bool,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) external: bool,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) optional: bool,
    /// It stands for all types that begin with `name`.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) prefix: bool,
    #[serde(skip)]
    pub(super) column: bool,
    #[serde(skip)]
    pub(super) description: Cow<'static, str>,
}

impl DeclaredType {
    #[doc(hidden)]
    pub const fn __new(
        name: &'static str,
        polarity: Polarity,
        gates_ready: bool,
        column: bool,
        description: &'static str,
    ) -> Self {
        Self {
            name: Cow::Borrowed(name),
            polarity,
            gates_ready,
            external: false,
            optional: false,
            prefix: false,
            column,
            description: Cow::Borrowed(description),
        }
    }

    #[doc(hidden)]
    pub const fn __with(mut self, external: bool, optional: bool, prefix: bool) -> Self {
        self.external = external;
        self.optional = optional;
        self.prefix = prefix;
        self
    }

    /// The name on the wire. For types that are named at run time, their prefix.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Which status is the good one.
    pub fn polarity(&self) -> Polarity {
        self.polarity
    }

    /// Whether `Ready` needs this condition to be good.
    pub fn gates_ready(&self) -> bool {
        self.gates_ready
    }

    /// Whether a condition of this name is of this type.
    #[cfg(feature = "runtime")]
    pub(crate) fn covers(&self, name: &str) -> bool {
        name.strip_prefix(&*self.name).is_some_and(|rest| rest.is_empty() != self.prefix)
    }

    /// Whether every object is to have it.
    #[cfg(feature = "runtime")]
    pub(crate) fn is_required(&self) -> bool {
        !self.optional && !self.prefix
    }
}

/// The condition types of a kind, as its CRD's annotation `kube-conditions/types` holds them.
///
/// ```
/// use kube_conditions::Declaration;
///
/// let text = r#"{"synced":"Synced","types":[{"name":"Available","polarity":"positive","gatesReady":true}]}"#;
/// let declaration: Declaration = text.parse()?;
/// assert!(declaration.types()[0].gates_ready());
/// assert_eq!(declaration.to_string(), text);
/// # Ok::<(), kube_conditions::DeclarationError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Declaration {
    synced: Cow<'static, str>,
    types: Cow<'static, [DeclaredType]>,
    #[serde(skip)]
    pub(crate) retired: Cow<'static, [&'static str]>,
}

impl Declaration {
    /// What the enum `T` declares.
    pub fn of<T: ConditionType>() -> Self {
        Self { synced: T::SYNCED.into(), types: T::TYPES.into(), retired: T::RETIRED.into() }
    }

    /// The name in use for `Synced`.
    pub fn synced(&self) -> &str {
        &self.synced
    }

    /// The operator's own types, in declared order.
    pub fn types(&self) -> &[DeclaredType] {
        &self.types
    }

    /// The declared type that a condition of this name is of.
    #[cfg(feature = "runtime")]
    pub(crate) fn find(&self, name: &str) -> Option<&DeclaredType> {
        self.types.iter().find(|type_| type_.covers(name))
    }
}

/// The text of the annotation `kube-conditions/types` can't be read.
#[derive(Debug, thiserror::Error)]
#[error("the annotation kube-conditions/types is malformed ({0}): generate the CRD again")]
pub struct DeclarationError(serde_json::Error);

impl FromStr for Declaration {
    type Err = DeclarationError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        serde_json::from_str(text).map_err(DeclarationError)
    }
}

impl fmt::Display for Declaration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}
