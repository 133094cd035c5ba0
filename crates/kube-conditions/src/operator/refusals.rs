//! A missing verb or subresource stops every object, so it makes the operator unready.

use super::queue::Key;
use crate::{cache::Problems, store::WriteErrorKind};
use kube::api::ApiResource;
use std::{collections::HashSet, sync::Arc};

/// The objects of one kind whose status we were not allowed to write.
pub(super) struct RefusedWrites {
    kind: ApiResource,
    problems: Arc<Problems>,
    objects: HashSet<Key>,
}

impl RefusedWrites {
    pub(super) fn new(kind: ApiResource, problems: Arc<Problems>) -> Self {
        Self { kind, problems, objects: HashSet::new() }
    }

    /// Reports a refused write as a problem. Only a pass over an object that was refused before clears it, since
    /// a pass over any other may have had nothing to write.
    pub(super) fn note_pass(&mut self, key: &Key, write_error: Option<WriteErrorKind>) {
        let ApiResource { plural, group, .. } = &self.kind;
        let problem = match write_error {
            Some(WriteErrorKind::Forbidden) => format!(
                "the operator may not write the status of {plural}: grant it `patch` on `{plural}/status`, \
                 and `get` on `{plural}`, in the API group \"{group}\". It keeps trying"
            ),
            Some(WriteErrorKind::NoStatusSubresource) => format!(
                "{plural} have no status subresource: apply the CRD that kube_conditions::crd generates. The operator keeps trying"
            ),
            None if self.objects.contains(key) => return self.clear(),
            Some(_) | None => return,
        };
        self.objects.insert(key.clone());
        self.problems.set(&self.subject(), problem, "");
    }

    pub(super) fn note_gone(&mut self, key: &Key) {
        if self.objects.remove(key) && self.objects.is_empty() {
            self.clear();
        }
    }

    fn clear(&mut self) {
        self.objects.clear();
        self.problems.clear(&self.subject());
    }

    fn subject(&self) -> String {
        format!("writing the status of {}", self.kind.plural)
    }
}
