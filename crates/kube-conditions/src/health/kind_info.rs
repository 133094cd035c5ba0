use super::Object;
use super::json::{Json, Type};

/// What a CRD says about its kind that bears on health: whether it has a status at all, and whether its
/// operator is built on this library.
///
/// ```
/// use kube_conditions::health::{Health, KindInfo, Object};
///
/// let crd = Object::parse(
///     r#"{"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
///         "spec": {"group": "example.com", "names": {"kind": "Rule"}, "versions": [{"name": "v1"}]}}"#,
/// )?;
/// let rule = Object::parse(r#"{"apiVersion": "example.com/v1", "kind": "Rule"}"#)?;
///
/// assert_eq!(rule.health().reason(), "NoStatus");
/// assert_eq!(rule.health_with(KindInfo::from_crd(&crd).as_ref()).health(), Health::Healthy);
/// # Ok::<(), kube_conditions::health::ParseError>(())
/// ```
#[derive(Clone, Debug)]
pub struct KindInfo {
    group: String,
    kind: String,
    /// Each version's name, and whether it has the status subresource.
    versions: Vec<(String, bool)>,
    synced: Option<String>,
}

impl KindInfo {
    /// Reads a CustomResourceDefinition. For a typed one, pass `&Object::of(&crd)`.
    ///
    /// Gives `None` for any other object, and for a CRD that names no kind.
    pub fn from_crd(crd: &Object<'_>) -> Option<Self> {
        if !crd.is_crd() {
            return None;
        }
        let document = crd.in_full();
        let spec = document.root().get("spec");
        let has_status = |holder: Json<'_>| holder.at(&["subresources", "status"]).type_() == Type::Object;
        let version = |version: Json<'_>| {
            (version.get("name").str().to_owned(), has_status(version) || has_status(spec))
        };
        let annotation = document.root().at(&["metadata", "annotations", "kube-conditions/types"]).as_str();
        let declared = annotation.and_then(|text| Object::parse(text).ok());
        Some(Self {
            group: spec.get("group").str().to_owned(),
            kind: spec.at(&["names", "kind"]).as_str()?.to_owned(),
            versions: spec.get("versions").items().map(version).collect(),
            synced: declared.map(|declared| declared.root().get("synced").str().to_owned()),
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

    pub(super) fn synced(&self) -> Option<&str> {
        self.synced.as_deref()
    }

    /// Whether the object's version has the status subresource. One that the CRD doesn't list may have it.
    pub(super) fn has_status_for(&self, object: &Object<'_>) -> bool {
        let version = object.api_version().and_then(|text| text.rsplit('/').next());
        self.versions.iter().find(|(name, _)| Some(name.as_str()) == version).is_none_or(|&(_, has)| has)
    }
}
