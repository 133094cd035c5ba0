//! Follows a deletion to what holds it.

use std::collections::{BTreeSet, HashSet};

use super::Exploration;
use crate::cause::{Id, Need, Role, Scope, object::Details};

impl Exploration<'_> {
    /// A deletion waits only for other deletions, and for the kubelet of a Pod's Node.
    pub(super) fn follow_deletion(&mut self, position: usize) {
        let object = self.index.object(position);
        let id = &object.id;
        let mut candidates = self.index.children(position).to_vec();
        match &object.details {
            Details::Crd(kind) => {
                self.need(|| Need::List { of: (**kind).clone(), selector: String::new() });
                candidates
                    .extend(self.index.deleting_of.get(&(kind.group(), kind.kind())).into_iter().flatten());
            }
            Details::Claim { .. } => {
                self.need(|| Need::list("v1", "Pod", id.namespace(), ""));
                candidates.extend(self.index.users(id).filter_map(|pod| self.index.find(&pod.id)));
            }
            _ if id.is("", "Namespace") => {
                self.need(|| Need::Everything(Scope::Namespace(id.name().to_owned())));
                candidates.extend(self.index.deleting_in.get(id.name()).into_iter().flatten());
                self.follow_failed_discovery(position);
            }
            _ if object.has_finalizer("foregroundDeletion")
                || (!id.is_built_in() && !object.finalizers.is_empty()) =>
            {
                let scope = self.scope_of_children(position);
                self.need(|| Need::Everything(scope));
            }
            _ => {}
        }
        for link in &object.links {
            match (link.role, self.index.find(&link.to)) {
                (Role::RunsOn, Some(node)) => {
                    if matches!(self.index.object(node).details, Details::Node { is_down: true }) {
                        self.follow(position, Role::RunsOn, node);
                    }
                }
                // A Pod holds its claims, and not they the Pod.
                (Role::Needs, _) if id.is("", "Pod") => {}
                (_, Some(target)) if !self.index.ancestors(position).any(|above| above == target) => {
                    candidates.push(target)
                }
                (_, Some(_)) => {}
                (_, None) => self.need(|| Need::Object(link.to.clone())),
            }
        }
        let mut seen = HashSet::from([position]);
        for candidate in candidates {
            if self.index.object(candidate).is_deleting && seen.insert(candidate) {
                let is_owned = self.index.parent(candidate) == Some(position);
                self.follow(position, if is_owned { Role::Owns } else { Role::Awaits }, candidate);
            }
        }
    }

    /// A Namespace is not emptied while an aggregated API is down. It names the `GROUP/VERSION`.
    fn follow_failed_discovery(&mut self, namespace: usize) {
        const MAX_APIS: usize = 10;
        let words = self.index.object(namespace).complaints.split([' ', ',']);
        let apis = words.filter_map(|word| word.strip_suffix(':')?.split_once('/')).take(MAX_APIS);
        for (group, version) in apis.collect::<BTreeSet<_>>() {
            let id =
                Id::new("apiregistration.k8s.io/v1", "APIService", "", &format!("{version}.{group}"), "");
            match self.index.find(&id) {
                Some(api) => self.follow(namespace, Role::Needs, api),
                None => self.need(|| Need::Object(id)),
            }
        }
    }
}
