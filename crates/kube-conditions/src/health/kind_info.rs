use super::{CrdVersion, ObjectView};
use crate::model::{Declaration, names};

/// What a CRD says about its kind that bears on health: whether it has a status at all, and whether its
/// operator is built on this library.
///
/// ```
/// use kube_conditions::health::{Health, KindInfo, ObjectView};
///
/// let crd = ObjectView::parse(
///     r#"{"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
///         "spec": {"group": "example.com", "names": {"kind": "Rule"}, "versions": [{"name": "v1"}]}}"#,
/// )?;
/// let rule = ObjectView::parse(r#"{"apiVersion": "example.com/v1", "kind": "Rule"}"#)?;
///
/// assert_eq!(rule.health().reason(), "NoStatus");
/// assert_eq!(rule.health_with(KindInfo::from_crd(&crd).as_ref()).health(), Health::Healthy);
/// # Ok::<(), kube_conditions::health::ParseError>(())
/// ```
#[derive(Clone, Debug)]
pub struct KindInfo {
    group: String,
    kind: String,
    versions: Vec<Version>,
    declaration: Option<Declaration>,
}

#[derive(Clone, Debug)]
struct Version {
    name: String,
    has_status: bool,
    has_standard_conditions: Option<bool>,
    lacks_observed_generation: bool,
}

impl KindInfo {
    /// Reads a CustomResourceDefinition. For a typed one, pass `&ObjectView::of(&crd)`.
    ///
    /// Gives `None` for any other object, and for a CRD that names no kind.
    pub fn from_crd(crd: &ObjectView<'_>) -> Option<Self> {
        if !crd.is_crd() {
            return None;
        }
        let document = crd.in_full();
        let root = document.root();
        let version = |version: CrdVersion<'_>| Version {
            name: version.name.to_owned(),
            has_status: version.has_status,
            has_standard_conditions: version.has_standard_conditions(),
            lacks_observed_generation: version.lacks_observed_generation(),
        };
        Some(Self {
            group: root.at(&["spec", "group"]).str().to_owned(),
            kind: root.at(&["spec", "names", "kind"]).as_str()?.to_owned(),
            versions: CrdVersion::all(root).map(version).collect(),
            declaration: root.at(&["metadata", "annotations", names::TYPES_ANNOTATION]).str().parse().ok(),
        })
    }

    /// The API group of the kind.
    pub fn group(&self) -> &str {
        &self.group
    }

    /// The kind's name.
    pub fn kind(&self) -> &str {
        &self.kind
    }

    /// The annotation `kube-conditions/types`, if the CRD has a readable one.
    pub fn declaration(&self) -> Option<&Declaration> {
        self.declaration.as_ref()
    }

    /// Whether the object's version has the status subresource. One that the CRD doesn't list may have it.
    pub(super) fn has_status_for(&self, object: &ObjectView<'_>) -> bool {
        self.version_of(object).is_none_or(|version| version.has_status)
    }

    /// Whether the object's version has the conditions of KEP-1623, if its schema tells.
    pub(crate) fn has_standard_conditions(&self, object: &ObjectView<'_>) -> Option<bool> {
        self.version_of(object)?.has_standard_conditions
    }

    /// Whether the schema of the object's version has no room for `status.observedGeneration`.
    pub(crate) fn lacks_observed_generation(&self, object: &ObjectView<'_>) -> bool {
        self.version_of(object).is_some_and(|version| version.lacks_observed_generation)
    }

    fn version_of(&self, object: &ObjectView<'_>) -> Option<&Version> {
        let name = object.api_version()?.rsplit('/').next()?;
        self.versions.iter().find(|version| version.name == name)
    }
}
