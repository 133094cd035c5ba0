//! The look-ups that serve particular kinds.

use super::Index;
use crate::cause::{
    HashMap, Id, Object,
    clock::MINUTE,
    object::{Details, HASH_LABEL},
};

impl<'a> Index<'a> {
    pub(super) fn add_details(&mut self, position: usize) {
        let object = self.object(position);
        let (id, namespace) = (&object.id, object.id.namespace());
        match &object.details {
            Details::EndpointSlice { service, .. } => {
                self.users.entry(("EndpointSlice", namespace, service)).or_default().push(position);
            }
            Details::Pod(_) if self.is_recent_eviction(object) => {
                self.parents[position].inspect(|parent| *self.evictions.entry(*parent).or_default() += 1);
            }
            Details::Workload(workload) => {
                if let Some(release) = &workload.release {
                    self.releases.entry((namespace, release)).or_default().push(position);
                }
            }
            Details::Lease(_) if namespace != "kube-node-lease" => self.leases.push(position),
            Details::Webhooks(names) => self.webhooks.extend(names.iter().map(|name| (&**name, position))),
            Details::Custom(custom) => {
                if !custom.secret.is_empty() {
                    self.secret_makers.entry((namespace, &custom.secret)).or_default().push(position);
                }
                if custom.is_untouched
                    && self.parent(position).is_some_and(|owner| self.object(owner).is_healthy())
                {
                    self.statusless.insert((id.group(), id.kind()));
                }
                if !custom.is_untouched
                    && !matches!(object.verdict.rule(), "statusless-kind" | "paused-spec" | "deleting")
                {
                    let manager = self.reporters.entry((id.group(), id.kind())).or_default();
                    *manager = (*manager).max(&custom.manager);
                }
            }
            _ => {}
        }
    }

    /// A rollback makes an old revision the newest, and its Pods keep their old generation. So they match by hash.
    pub(super) fn find_current_hash(&self, daemon_set: usize) -> Option<&'a str> {
        let workload = self.object(daemon_set).workload()?;
        let children = || self.children(daemon_set).iter().map(|child| self.object(*child));
        let revisions = children().filter_map(|child| match &child.details {
            Details::Revision(revision) if !revision.hash.is_empty() => {
                Some((revision.number?, &*revision.hash))
            }
            _ => None,
        });
        if let Some((_, hash)) = revisions.max() {
            return Some(hash);
        }
        // Without the revisions, a Pod of the present generation tells, or else the number of updated Pods.
        let mut counts = HashMap::<_, usize>::default();
        for labels in children().filter_map(|child| Some(&child.pod()?.labels)) {
            if labels.get("pod-template-generation") == Some(&workload.revision) {
                return labels.get(HASH_LABEL);
            }
            *counts.entry(labels.get(HASH_LABEL)?).or_default() += 1;
        }
        let mut fitting = counts.into_iter().filter(|(_, count)| *count == workload.updated);
        fitting.next().filter(|_| fitting.next().is_none()).map(|(hash, _)| hash)
    }

    pub(in crate::cause) fn current_hash(&self, daemon_set: usize) -> Option<&'a str> {
        self.hashes.get(&daemon_set).copied()
    }

    pub(in crate::cause) fn is_recent_eviction(&self, pod: &Object) -> bool {
        pod.unwell_pod().is_some_and(|pod| pod.is_evicted)
            && pod.touched.is_none_or(|touched| self.now() - touched <= 30 * MINUTE)
    }

    pub(in crate::cause) fn recent_evictions(&self, parent: usize) -> usize {
        self.evictions.get(&parent).copied().unwrap_or_default()
    }

    /// `Some` if an object of this custom kind has a status, with the field manager that wrote one. That may be empty.
    pub(in crate::cause) fn reporter_of(&self, kind: &Id) -> Option<&'a str> {
        self.reporters.get(&(kind.group(), kind.kind())).copied()
    }

    /// Whether objects of this custom kind seem to do without a status: none has one, and an owner is content with that.
    pub(in crate::cause) fn is_statusless(&self, kind: &Id) -> bool {
        self.statusless.contains(&(kind.group(), kind.kind())) && self.reporter_of(kind).is_none()
    }
}
