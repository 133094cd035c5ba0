use std::borrow::Cow;
use std::fmt;

use serde::Serialize;

use super::json::{Document, Json, ParseError, Place, Plan, Type};
use super::{ConditionView, Crash};

/// A lenient view of any Kubernetes object, over its JSON text.
///
/// Making one takes a single pass, which checks the syntax of the whole text and indexes only what the
/// rules read. A field that is missing or of the wrong type reads as absent: it is never an error.
///
/// ```
/// use kube_conditions::health::{Health, ObjectView};
///
/// let object = ObjectView::parse(
///     r#"{"apiVersion": "example.com/v1", "kind": "Bucket", "metadata": {"name": "logs"},
///         "status": {"conditions": [{"type": "Ready", "status": "False", "reason": "CreateFailed"}]}}"#,
/// )?;
/// assert_eq!(object.name(), Some("logs"));
/// assert_eq!(object.health().health(), Health::Degraded);
/// # Ok::<(), kube_conditions::health::ParseError>(())
/// ```
#[derive(Clone)]
pub struct ObjectView<'a> {
    document: Document<'a>,
    /// Where `apiVersion`, `kind`, `metadata`, `spec` and `status` are.
    places: [Place; 5],
    /// The `apiVersion` and `kind` to assume where the text has none.
    assumed_type: [Cow<'a, str>; 2],
}

/// What the rules read. They see nothing below it.
const READ_BY_RULES: Plan = Plan::ByKey(|key| match key {
    b"metadata" => Plan::ByKey(|key| Plan::Levels(u16::from(key == b"finalizers"))),
    b"spec" => Plan::ByKey(|key| Plan::Levels(if key == b"updateStrategy" { 2 } else { 0 })),
    // As deep as `status.parents[].conditions[].type`.
    b"status" => Plan::Levels(5),
    _ => Plan::Levels(0),
});

impl<'a> ObjectView<'a> {
    /// Reads the JSON text of one object, from a string or from bytes.
    ///
    /// # Errors
    ///
    /// The text is not one JSON object, or is nested deeper than 256 levels.
    pub fn parse(json: &'a (impl AsRef<[u8]> + ?Sized)) -> Result<Self, ParseError> {
        Document::parse(json.as_ref(), READ_BY_RULES).map(Self::new)
    }

    /// Reads the object at the start of a buffer, after any white space, and returns it with the number
    /// of bytes that it took. A long list can so be read item by item, with each byte scanned once.
    ///
    /// ```
    /// use kube_conditions::health::ObjectView;
    ///
    /// let buffer = br#"{"kind": "Secret"}, {"kind": "Conf"#;
    /// let (first, used) = ObjectView::parse_prefix(buffer)?;
    /// assert_eq!(first.kind(), Some("Secret"));
    /// assert!(ObjectView::parse_prefix(&buffer[used + 1..]).unwrap_err().is_incomplete());
    /// # Ok::<(), kube_conditions::health::ParseError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`parse`](Self::parse). [`ParseError::is_incomplete`] says that the buffer needs more input.
    pub fn parse_prefix(buffer: &'a (impl AsRef<[u8]> + ?Sized)) -> Result<(Self, usize), ParseError> {
        let (document, used) = Document::parse_prefix(buffer.as_ref(), READ_BY_RULES)?;
        Ok((Self::new(document), used))
    }

    /// Reads a typed object, a `DynamicObject` or a `serde_json::Value`.
    ///
    /// A value that doesn't serialize to a JSON object gives a view with no fields, whose health is
    /// [`Unknown`](super::Health::Unknown).
    pub fn of(object: &(impl Serialize + ?Sized)) -> ObjectView<'static> {
        let json = serde_json::to_vec(object).unwrap_or_default();
        ObjectView::parse(&json).map_or_else(|_| ObjectView::new(Document::empty()), ObjectView::into_owned)
    }

    fn new(document: Document<'a>) -> Self {
        let places = document.locate(["apiVersion", "kind", "metadata", "spec", "status"]);
        Self { document, places, assumed_type: Default::default() }
    }

    /// Gives the `apiVersion` and `kind` to assume where the object has none, as in the items of a list
    /// of a built-in kind.
    #[must_use]
    pub fn or_type(self, api_version: impl Into<Cow<'a, str>>, kind: impl Into<Cow<'a, str>>) -> Self {
        Self { assumed_type: [api_version.into(), kind.into()], ..self }
    }

    /// Copies the text, so that the view can outlive its buffer.
    pub fn into_owned(self) -> ObjectView<'static> {
        let assumed_type = self.assumed_type.map(|text| Cow::Owned(text.into_owned()));
        ObjectView { document: self.document.into_owned(), places: self.places, assumed_type }
    }

    /// The object's JSON text, for fields that this view doesn't offer.
    pub fn json(&self) -> &str {
        self.root().text()
    }

    /// `apiVersion`.
    pub fn api_version(&self) -> Option<&str> {
        self.type_field(0)
    }

    /// The API group, which is empty for the core group.
    pub fn group(&self) -> &str {
        self.api_version()
            .and_then(|text| Some(&text[..memchr::memchr(b'/', text.as_bytes())?]))
            .unwrap_or_default()
    }

    /// `kind`.
    pub fn kind(&self) -> Option<&str> {
        self.type_field(1)
    }

    /// `metadata.namespace`.
    pub fn namespace(&self) -> Option<&str> {
        self.metadata().get("namespace").as_str()
    }

    /// `metadata.name`.
    pub fn name(&self) -> Option<&str> {
        self.metadata().get("name").as_str()
    }

    /// `metadata.uid`.
    pub fn uid(&self) -> Option<&str> {
        self.metadata().get("uid").as_str()
    }

    /// `metadata.resourceVersion`.
    pub fn resource_version(&self) -> Option<&str> {
        self.metadata().get("resourceVersion").as_str()
    }

    /// `metadata.generation`.
    pub fn generation(&self) -> Option<i64> {
        self.metadata().get("generation").as_int()
    }

    /// `status.observedGeneration`.
    pub fn observed_generation(&self) -> Option<i64> {
        let seen = self.status().get("observedGeneration");
        // Beside a generation that is a number, text is some controller's hash, which may be all digits.
        let is_hash =
            seen.type_() == Type::String && self.metadata().get("generation").type_() != Type::String;
        if is_hash { None } else { seen.as_int() }
    }

    /// Whether the object has a `metadata.deletionTimestamp`.
    pub fn is_deleting(&self) -> bool {
        !self.metadata().get("deletionTimestamp").str().is_empty()
    }

    /// The entries of `status.conditions`, in their stored order.
    pub fn conditions(&self) -> impl Iterator<Item = ConditionView<'_>> + Clone {
        ConditionView::all(self.status().get("conditions"))
    }

    /// The entry of `status.conditions` with this type. Of duplicates, the newest.
    pub fn condition(&self, type_: &str) -> Option<ConditionView<'_>> {
        ConditionView::newest(self.conditions().filter(|condition| condition.type_() == type_))
    }

    /// The last bad end of each container of a Pod, the most telling first. Some may be long past.
    pub fn crashes(&self) -> Vec<Crash> {
        let unready = self.condition("Ready").filter(ConditionView::is_false);
        Crash::all(self.status(), unready.and_then(|ready| ready.last_transition_time()))
    }

    fn type_field(&self, index: usize) -> Option<&str> {
        let (own, assumed) = (self.document.at(self.places[index]).as_str(), &*self.assumed_type[index]);
        if assumed.is_empty() { own } else { own.filter(|text| !text.is_empty()).or(Some(assumed)) }
    }

    /// Whether `status` holds anything.
    pub(crate) fn has_status(&self) -> bool {
        match self.status() {
            status if status.type_() == Type::Object => status.members().any(|member| !member.is_nothing()),
            status => !status.is_nothing(),
        }
    }

    /// Whether the kind comes with Kubernetes.
    pub(crate) fn is_built_in(&self) -> bool {
        self.api_version().is_some() && is_built_in_group(self.group())
    }

    pub(crate) fn is_crd(&self) -> bool {
        self.kind() == Some("CustomResourceDefinition") && self.group() == "apiextensions.k8s.io"
    }

    pub(crate) fn root(&self) -> Json<'_> {
        self.document.root()
    }

    pub(crate) fn metadata(&self) -> Json<'_> {
        self.document.at(self.places[2])
    }

    pub(crate) fn spec(&self) -> Json<'_> {
        self.document.at(self.places[3])
    }

    pub(crate) fn status(&self) -> Json<'_> {
        self.document.at(self.places[4])
    }

    /// Scans the text again, and indexes all of it. For the few readers that go deep, such as a CRD's.
    pub(crate) fn in_full(&self) -> Document<'_> {
        self.root().indexed(u16::MAX)
    }
}

impl fmt::Debug for ObjectView<'_> {
    // The text stays out: it may be a Secret's.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Object")
            .field("api_version", &self.api_version())
            .field("kind", &self.kind())
            .field("namespace", &self.namespace())
            .field("name", &self.name())
            .finish_non_exhaustive()
    }
}

/// Whether the group is one of Kubernetes' own.
fn is_built_in_group(group: &str) -> bool {
    let Some(prefix) = group.strip_suffix(".k8s.io") else {
        return matches!(group, "" | "apps" | "batch" | "policy" | "autoscaling" | "extensions");
    };
    const PREFIXES: &str = "admissionregistration apiextensions apiregistration authentication authorization \
        certificates coordination discovery events flowcontrol.apiserver internal.apiserver metrics networking \
        node rbac.authorization resource scheduling storage storagemigration";
    PREFIXES.split(' ').any(|known| known == prefix)
}
