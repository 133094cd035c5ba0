//! Follows an object to what it owns or has installed.

use super::{Exploration, Search};
use crate::cause::{
    Need, Role, Scope,
    leftover::is_leftover,
    object::{Details, Release},
};

impl<'a> Exploration<'a> {
    pub(super) fn follow_children(&mut self, position: usize, search: Search) {
        let object = self.index.object(position);
        let id = &object.id;
        match &object.details {
            // A CronJob is Healthy while a Job runs, though that may never end.
            Details::CronJob { is_running, .. } if *is_running || !object.is_healthy() => {
                self.need_children(position, "batch/v1", "Job");
            }
            _ if search == Search::Through => return,
            Details::Service(_) | Details::CronJob { .. } => return,
            Details::Workload(workload)
                if object.is_healthy() && (workload.wants_no_pods || object.has_ended()) =>
            {
                return;
            }
            Details::Workload(_) if id.kind() == "Deployment" => {
                self.need_children(position, "apps/v1", "ReplicaSet")
            }
            Details::Workload(workload) => {
                self.need_children(position, "v1", "Pod");
                if matches!(id.kind(), "StatefulSet" | "DaemonSet") && !object.is_healthy() {
                    self.need(|| {
                        Need::list("apps/v1", "ControllerRevision", id.namespace(), &workload.selector(id))
                    });
                }
            }
            _ if id.is_built_in() => {}
            _ => {
                let scope = self.scope_of_children(position);
                self.need(|| Need::Children(scope));
            }
        }
        for child in self.index.children(position).to_vec() {
            if !is_leftover(&self.index, child) {
                self.follow(position, Role::Owns, child);
            }
        }
    }

    /// A HelmRelease doesn't list its workloads, but they are marked with it.
    pub(super) fn follow_release(&mut self, position: usize, release: &'a Release) {
        for (api_version, kind) in [
            ("apps/v1", "Deployment"),
            ("apps/v1", "StatefulSet"),
            ("apps/v1", "DaemonSet"),
            ("batch/v1", "Job"),
        ] {
            self.need(|| Need::list(api_version, kind, &release.namespace, ""));
        }
        let marked =
            release.marks.iter().filter_map(|mark| self.index.releases.get(&(&release.namespace, mark)));
        let is_well = self.index.object(position).is_healthy();
        for workload in marked.flatten().copied().collect::<Vec<_>>() {
            // Helm leaves the Job of a hook that failed in an earlier attempt.
            let is_past = is_well && self.index.object(workload).has_ended();
            if !is_past && !is_leftover(&self.index, workload) {
                self.follow(position, Role::Applies, workload);
            }
        }
    }

    fn need_children(&mut self, parent: usize, api_version: &str, kind: &str) {
        let object = self.index.object(parent);
        let (id, is_dump) = (&object.id, self.index.is_dump());
        if is_dump && object.is_healthy() && object.workload().is_some() {
            return;
        }
        let selector = object.workload().filter(|_| !is_dump).map(|workload| workload.selector(id));
        if self.read(Need::list(api_version, kind, id.namespace(), &selector.unwrap_or_default())).is_none() {
            self.note_not_in_dump(kind);
        }
    }

    /// The children of an object without a namespace may be anywhere. Only a root is worth reading all that.
    pub(super) fn scope_of_children(&self, position: usize) -> Scope {
        match self.index.object(position).id.namespace() {
            "" if self.nodes[position].depth == 0 => Scope::WholeCluster,
            "" => Scope::ClusterScoped,
            namespace => Scope::Namespace(namespace.to_owned()),
        }
    }
}
