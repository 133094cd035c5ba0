//! The name of an object, as it gives it itself or as a reference to it does.

use kube_conditions::health::ObjectView;
use serde::{Serialize, Serializer, ser::SerializeStruct};

use crate::terminal::clean;

/// An `apiVersion`, kind, namespace, name and uid. Any may be empty.
///
/// They share one allocation, since a large dump has several of these for each object. A reference that gives
/// a group and no version has the `apiVersion` `GROUP/`. One that gives neither matches any group.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Id {
    text: Box<str>,
    /// Where each part but the last ends.
    ends: [u32; 4],
}

impl Id {
    pub(crate) fn new(api_version: &str, kind: &str, namespace: &str, name: &str, uid: &str) -> Self {
        let mut end = 0;
        let ends = [api_version, kind, namespace, name].map(|part| {
            end += part.len();
            // No object's text is near 4 GiB.
            end as u32
        });
        Self { text: [api_version, kind, namespace, name, uid].concat().into(), ends }
    }

    pub(crate) fn of(object: &ObjectView<'_>) -> Self {
        let [api_version, kind, namespace, name, uid] =
            [object.api_version(), object.kind(), object.namespace(), object.name(), object.uid()]
                .map(Option::unwrap_or_default);
        Self::new(api_version, kind, namespace, name, uid)
    }

    fn part(&self, index: usize) -> &str {
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before] as usize);
        &self.text[start..self.ends.get(index).map_or(self.text.len(), |end| *end as usize)]
    }

    pub(crate) fn api_version(&self) -> &str {
        self.part(0)
    }

    pub(crate) fn group(&self) -> &str {
        self.api_version().split_once('/').map_or("", |(group, _)| group)
    }

    pub(crate) fn kind(&self) -> &str {
        self.part(1)
    }

    pub(crate) fn namespace(&self) -> &str {
        self.part(2)
    }

    pub(crate) fn name(&self) -> &str {
        self.part(3)
    }

    pub(crate) fn uid(&self) -> &str {
        self.part(4)
    }

    pub(crate) fn is(&self, group: &str, kind: &str) -> bool {
        self.kind() == kind && self.group() == group
    }

    /// Whether the kind comes with Kubernetes, and is no CRD such as those of the Gateway API.
    pub(crate) fn is_built_in(&self) -> bool {
        is_built_in_group(self.group())
    }

    /// Whether this reference admits the group of `object`.
    pub(super) fn admits_group_of(&self, object: &Self) -> bool {
        self.api_version().is_empty() || self.group() == object.group()
    }

    /// Whether the two are not known to be namesakes from different times. Objects written by hand have no uid.
    pub(super) fn admits_uid_of(&self, object: &Self) -> bool {
        self.uid().is_empty() || object.uid().is_empty() || self.uid() == object.uid()
    }

    /// `Kind/name`, safe to show.
    pub(crate) fn short_label(&self) -> String {
        let or = |text, none| clean(if str::is_empty(text) { none } else { text });
        format!("{}/{}", or(self.kind(), "<no kind>"), or(self.name(), "<no name>"))
    }

    /// `Kind/name in namespace`, safe to show.
    pub(crate) fn label(&self) -> String {
        match self.namespace() {
            "" => self.short_label(),
            namespace => format!("{} in {}", self.short_label(), clean(namespace)),
        }
    }

    /// `KIND.GROUP`, as an argument that kubectl can't take for a flag.
    pub(crate) fn type_as_argument(&self) -> String {
        format!("{}.{}", self.kind().to_lowercase(), self.group())
            .trim_start_matches('-')
            .trim_end_matches('.')
            .to_owned()
    }

    /// `KIND.GROUP/NAME`, likewise.
    pub(crate) fn as_argument(&self) -> String {
        format!("{}/{}", self.type_as_argument(), self.name())
    }
}

pub(crate) fn is_built_in_group(group: &str) -> bool {
    const PREFIXES: &str = "admissionregistration apiextensions apiregistration authentication authorization \
        certificates coordination discovery events flowcontrol.apiserver internal.apiserver metrics networking \
        node rbac.authorization resource scheduling storage storagemigration";
    match group.strip_suffix(".k8s.io") {
        Some(prefix) => PREFIXES.split(' ').any(|known| known == prefix),
        None => !group.contains('.'),
    }
}

/// As in `-o json`: `apiVersion`, `kind`, `namespace` and `name`.
impl Serialize for Id {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_struct("Id", 4)?;
        fields.serialize_field("apiVersion", self.api_version())?;
        fields.serialize_field("kind", self.kind())?;
        fields.serialize_field("namespace", self.namespace())?;
        fields.serialize_field("name", self.name())?;
        fields.end()
    }
}
