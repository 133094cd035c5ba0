//! Signs that the files don't hold what the user thinks they do.

use kube_conditions::health::ObjectView;

use super::is_of_type;
use crate::{cause::is_built_in_group, terminal};

pub(super) struct InputCheck<'a> {
    /// The namespace of `-n`, until it is seen.
    namespace: Option<&'a str>,
    /// Manifests often name no namespace, and then any may be theirs.
    has_namespaces: bool,
    /// The type and name of each object that was asked for, until it is seen.
    names: Vec<(&'a str, &'a str)>,
    has_warned_of_kind: bool,
}

impl<'a> InputCheck<'a> {
    pub(super) fn new(namespace: Option<&'a str>, named: &[(&'a str, Option<&'a str>)]) -> Self {
        let names = named.iter().filter_map(|(type_, name)| Some((*type_, (*name)?))).collect();
        Self { namespace, has_namespaces: false, names, has_warned_of_kind: false }
    }

    pub(super) fn inspect(&mut self, object: &ObjectView<'_>, is_selected: impl Fn() -> bool) {
        if self.namespace.is_some() {
            let namespace =
                if object.kind() == Some("Namespace") { object.name() } else { object.namespace() };
            self.has_namespaces |= object.namespace().is_some();
            self.namespace.take_if(|wanted| namespace == Some(wanted));
        }
        self.names.retain(|(type_, name)| {
            !(object.name() == Some(name) && is_of_type(object, type_) && is_selected())
        });
        if let Some(kind) = object.kind().filter(|kind| !self.has_warned_of_kind && is_misspelt(kind, object))
        {
            self.has_warned_of_kind = true;
            terminal::warn(format_args!(
                "no cluster has the kind \"{kind}\", so its verdict may be wrong: spell it as `kubectl api-resources` does"
            ));
        }
    }

    /// A sentence about what was asked for, and is not in the files.
    pub(super) fn absence(self) -> Option<String> {
        match (self.namespace.filter(|_| self.has_namespaces), self.names.first()) {
            (Some(namespace), _) => {
                Some(format!("the files have nothing in the namespace \"{namespace}\": check -n"))
            }
            (None, Some((type_, name))) => Some(format!("the files have no {type_}/{name}")),
            (None, None) => None,
        }
    }
}

/// Kinds are ASCII words, and the built-in ones are in CamelCase.
fn is_misspelt(kind: &str, object: &ObjectView<'_>) -> bool {
    let is_camel_case =
        kind.starts_with(|c: char| c.is_ascii_uppercase()) && kind.contains(|c: char| c.is_ascii_lowercase());
    !kind.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
        || (!is_camel_case && is_built_in_group(object.group()))
}
