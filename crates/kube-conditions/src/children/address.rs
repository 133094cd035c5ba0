//! Where a child or a dependency is.

use crate::{
    cache::ObjectName,
    policy::Failure,
    store::{api, lock, target::Target},
};
use k8s_openapi::{ClusterResourceScope, NamespaceResourceScope};
use kube::{Resource, api::ApiResource, core::Request};
use std::{
    any::TypeId,
    collections::HashSet,
    fmt,
    sync::{Arc, LazyLock, Mutex},
};

pub(super) const INVALID_CHILD: &str = "InvalidChild";

/// One object other than the parent, in one version of its kind.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Address {
    pub(super) kind: Arc<ApiResource>,
    pub(super) name: ObjectName,
}

/// The objects of one kind in one namespace, or in all, and maybe only those with certain labels.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Collection {
    pub(super) kind: Arc<ApiResource>,
    pub(super) namespace: Option<String>,
    pub(super) labels: Option<String>,
}

/// Each parent remembers its children's addresses, so they share one description of each kind.
fn shared_kind<C: Resource>(kind: &C::DynamicType) -> Arc<ApiResource> {
    static KINDS: LazyLock<Mutex<HashSet<Arc<ApiResource>>>> = LazyLock::new(Mutex::default);
    let (kind, mut kinds) = (ApiResource::erase::<C>(kind), lock(&KINDS));
    kinds.get(&kind).cloned().unwrap_or_else(|| {
        let kind = Arc::new(kind);
        kinds.insert(kind.clone());
        kind
    })
}

fn has_scope<C: Resource<Scope: 'static>, Scope: 'static>() -> bool {
    TypeId::of::<C::Scope>() == TypeId::of::<Scope>()
}

/// Names often come from a spec, and go into a URL.
fn is_one_segment(name: &str) -> bool {
    !["", ".", ".."].contains(&name)
        && !name.contains(['/', '%', '?', '#'])
        && !name.contains(char::is_whitespace)
}

impl Address {
    /// Of a child that the author has built.
    pub(crate) fn of<C: Resource<Scope: 'static>>(
        child: &C,
        kind: &C::DynamicType,
        parent: &Target,
    ) -> Result<Self, Failure> {
        if child.meta().name.is_none() {
            let message = format!("a child of the kind {} has no metadata.name", C::kind(kind));
            return Err(Failure::terminal(INVALID_CHILD, message));
        }
        Self::named::<C>(ObjectName::of(child.meta()), kind, parent)
    }

    /// A namespaced object with no namespace is in its parent's.
    pub(crate) fn named<C: Resource<Scope: 'static>>(
        name: ObjectName,
        kind: &C::DynamicType,
        parent: &Target,
    ) -> Result<Self, Failure> {
        let ObjectName { mut namespace, name } = name;
        let invalid = |problem: &str| {
            Err(Failure::terminal(INVALID_CHILD, format!("the {} {name:?} {problem}", C::kind(kind))))
        };
        if has_scope::<C, ClusterResourceScope>() {
            namespace = None;
        } else if has_scope::<C, NamespaceResourceScope>() {
            namespace = namespace.or_else(|| parent.namespace.clone());
            if namespace.is_none() {
                return invalid("needs a namespace, since its parent has none");
            }
        }
        if !namespace.iter().chain([&name]).all(|part| is_one_segment(part)) {
            return invalid("has a name or a namespace that no object can have");
        }
        Ok(Self { kind: shared_kind::<C>(kind), name: ObjectName { namespace, name } })
    }

    /// For requests about it, and about the others of its kind in its namespace.
    pub(super) fn request(&self) -> Request {
        api::collection(&self.kind, self.name.namespace.as_deref())
    }

    pub(super) fn is(&self, group: &str, kind: &str) -> bool {
        self.kind.group == group && self.kind.kind == kind
    }

    pub(super) fn is_secret(&self) -> bool {
        self.is("", "Secret")
    }

    /// An owner reference can't cross a namespace's border.
    pub(super) fn can_be_owned_by(&self, parent: &Target) -> bool {
        parent.namespace.is_none() || parent.namespace == self.name.namespace
    }

    /// As it displays, with its namespace if that isn't the parent's.
    pub(super) fn seen_from(&self, parent: &Target) -> String {
        match &self.name.namespace {
            Some(namespace) if self.name.namespace != parent.namespace => {
                format!("{} {namespace}/{}", self.kind.kind, self.name.name)
            }
            Some(_) | None => self.to_string(),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind.kind, self.name.name)
    }
}

impl Collection {
    /// Where the objects of this kind are that the parent may control.
    pub(crate) fn around<C: Resource<Scope: 'static>>(kind: &C::DynamicType, parent: &Target) -> Self {
        let namespace = parent.namespace.clone().filter(|_| !has_scope::<C, ClusterResourceScope>());
        Self { kind: shared_kind::<C>(kind), namespace, labels: None }
    }

    pub(crate) fn of<C: Resource<Scope: 'static>>(
        kind: &C::DynamicType,
        namespace: Option<&str>,
    ) -> Result<Self, Failure> {
        match namespace.filter(|_| !has_scope::<C, ClusterResourceScope>()) {
            Some(namespace) if !is_one_segment(namespace) => {
                Err(Failure::terminal(INVALID_CHILD, format!("no namespace can be named {namespace:?}")))
            }
            namespace => Ok(Self {
                kind: shared_kind::<C>(kind),
                namespace: namespace.map(str::to_owned),
                labels: None,
            }),
        }
    }

    pub(super) fn address(&self, name: ObjectName) -> Address {
        Address { kind: self.kind.clone(), name }
    }
}

/// Whether both are one kind, in whichever versions.
pub(super) fn is_same_kind(a: &ApiResource, b: &ApiResource) -> bool {
    a.group == b.group && a.plural == b.plural
}
