use kube::api::ObjectMeta;

/// The name of an object that a pass asks for.
///
/// A plain name converts, and means the parent's namespace. So does a pair `(namespace, name)`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectName {
    pub(crate) namespace: Option<String>,
    pub(crate) name: String,
}

impl ObjectName {
    pub(crate) fn of(meta: &ObjectMeta) -> Self {
        Self { namespace: meta.namespace.clone(), name: meta.name.clone().unwrap_or_default() }
    }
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
