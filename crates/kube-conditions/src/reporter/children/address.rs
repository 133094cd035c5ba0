//! Where a child or a dependency is.

use crate::{policy::Failure, store::target::Target};
use k8s_openapi::{ClusterResourceScope, NamespaceResourceScope};
use kube::{Resource, api::ApiResource, core::Request};
use std::{
    any::TypeId,
    fmt,
    hash::{BuildHasher, Hash, RandomState},
    sync::LazyLock,
};

pub(super) const INVALID_CHILD: &str = "InvalidChild";

/// The name of an object that a pass asks for.
///
/// A plain name converts, and means the parent's namespace. So does a pair `(namespace, name)`.
#[derive(Clone, Debug)]
pub struct ObjectName {
    pub(crate) namespace: Option<String>,
    pub(crate) name: String,
}

impl From<&str> for ObjectName {
    fn from(name: &str) -> Self {
        name.to_owned().into()
    }
}

impl From<&String> for ObjectName {
    fn from(name: &String) -> Self {
        name.clone().into()
    }
}

impl From<String> for ObjectName {
    fn from(name: String) -> Self {
        Self { namespace: None, name }
    }
}

impl<Namespace: Into<String>, Name: Into<String>> From<(Namespace, Name)> for ObjectName {
    fn from((namespace, name): (Namespace, Name)) -> Self {
        Self { namespace: Some(namespace.into()), name: name.into() }
    }
}

/// One object other than the parent, by kind, namespace and name. It is made for each call, and holds no state.
pub(super) struct Address {
    pub(super) resource: ApiResource,
    pub(super) namespace: Option<String>,
    pub(super) name: String,
    /// Stands for the kind, the namespace and the name together.
    pub(super) place: u64,
}

impl Address {
    /// Of a child that the author has built.
    pub(super) fn of<C: Resource<Scope: 'static>>(
        child: &C,
        kind: &C::DynamicType,
        parent: &Target,
    ) -> Result<Self, Failure> {
        let meta = child.meta();
        let Some(name) = meta.name.clone() else {
            return Err(Failure::terminal(
                INVALID_CHILD,
                format!("a child of the kind {} has no metadata.name", C::kind(kind)),
            ));
        };
        Self::named::<C>(ObjectName { namespace: meta.namespace.clone(), name }, kind, parent)
    }

    /// A namespaced object with no namespace is in its parent's.
    pub(super) fn named<C: Resource<Scope: 'static>>(
        name: ObjectName,
        kind: &C::DynamicType,
        parent: &Target,
    ) -> Result<Self, Failure> {
        let ObjectName { mut namespace, name } = name;
        let invalid = |problem: &str| {
            Err(Failure::terminal(INVALID_CHILD, format!("the {} {name:?} {problem}", C::kind(kind))))
        };
        if TypeId::of::<C::Scope>() == TypeId::of::<ClusterResourceScope>() {
            namespace = None;
        } else if TypeId::of::<C::Scope>() == TypeId::of::<NamespaceResourceScope>() {
            namespace = namespace.or_else(|| parent.namespace.clone());
            if namespace.is_none() {
                return invalid("needs a namespace, since its parent has none");
            }
        }
        // Names often come from a spec, and go into a URL.
        let is_one_segment = |name: &String| {
            !["", ".", ".."].contains(&name.as_str())
                && !name.contains(['/', '%', '?', '#'])
                && !name.contains(char::is_whitespace)
        };
        if !namespace.iter().chain([&name]).all(is_one_segment) {
            return invalid("has a name or a namespace that no object can have");
        }
        Ok(Self::new(ApiResource::erase::<C>(kind), namespace, name))
    }

    pub(super) fn new(resource: ApiResource, namespace: Option<String>, name: String) -> Self {
        let kind_id = kind_id(&resource.group, &resource.plural);
        Self { place: place(kind_id, namespace.as_deref(), &name), resource, namespace, name }
    }

    /// For requests about it, and about the others of its kind in its namespace.
    pub(super) fn request(&self) -> Request {
        collection(&self.resource, self.namespace.as_deref())
    }

    pub(super) fn kind_id(&self) -> u64 {
        kind_id(&self.resource.group, &self.resource.plural)
    }

    pub(super) fn object_name(&self) -> ObjectName {
        ObjectName { namespace: self.namespace.clone(), name: self.name.clone() }
    }

    pub(super) fn is_secret(&self) -> bool {
        self.resource.group.is_empty() && self.resource.kind == "Secret"
    }

    /// As it displays, with its namespace if that isn't the parent's.
    pub(super) fn seen_from(&self, parent: &Target) -> String {
        match self.namespace.as_ref().filter(|_| self.namespace != parent.namespace) {
            Some(namespace) => format!("{} {namespace}/{}", self.resource.kind, self.name),
            None => self.to_string(),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.resource.kind, self.name)
    }
}

pub(super) fn collection(resource: &ApiResource, namespace: Option<&str>) -> Request {
    Request::new(kube::api::DynamicObject::url_path(resource, namespace))
}

pub(in crate::reporter) fn kind_id(group: &str, plural: &str) -> u64 {
    hash((group, plural))
}

pub(in crate::reporter) fn place(kind_id: u64, namespace: Option<&str>, name: &str) -> u64 {
    hash((kind_id, namespace, name))
}

/// Hashes stand in for names and manifests, to save memory. They are keyed, so nobody can choose two that collide.
pub(in crate::reporter) fn hash(value: impl Hash) -> u64 {
    static KEY: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    KEY.hash_one(value)
}
