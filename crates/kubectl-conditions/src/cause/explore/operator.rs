//! Follows an object that waits for its controller to that controller's Lease, and on to the Pod that should hold it.

use kube_conditions::health::Health;

use super::Exploration;
use crate::cause::{
    Id, Need, Problem, Role, State,
    clock::MINUTE,
    object::{Custom, Lease},
    trouble::Trouble,
};

impl<'a> Exploration<'a> {
    pub(super) fn follow_operator(&mut self, position: usize, custom: &'a Custom) {
        let object = self.index.object(position);
        let is_overdue = match object.health() {
            Health::Progressing => custom.is_untouched || object.verdict.is_stale(),
            Health::Terminating => !object.finalizers.is_empty(),
            _ => return,
        };
        if !is_overdue && object.verdict.rule() != "library" {
            return;
        }
        self.need(|| Need::Leases(object.id.namespace().to_owned()));
        // Nothing has written a new object's status yet, so take the field manager from another object of its kind.
        let manager =
            Some(&*custom.manager).filter(|own| !own.is_empty()).or(self.index.reporter_of(&object.id));
        let manager = manager.filter(|name| is_overdue && !name.is_empty() && !name.starts_with("kubectl"));
        let key = (object.id.group(), object.id.kind(), manager);
        let lease = self
            .dead_operators
            .get(&key)
            .copied()
            .unwrap_or_else(|| self.find_dead_operator(&object.id, manager));
        self.dead_operators.insert(key, lease);
        lease.into_iter().for_each(|lease| self.cite(position, Role::ReconciledBy, lease));
    }

    /// Finds the Lease of the operator for a kind, if that has run out. Where none names the kind, `manager` may tell.
    fn find_dead_operator(&mut self, kind: &Id, manager: Option<&str>) -> Option<usize> {
        let mut leases = self.leases_where(|_, lease| lease.is_for(kind));
        let guess = if leases.is_empty() { Some(manager?) } else { None };
        if let Some(manager) = guess {
            let is_its = |name: &str| {
                name.strip_prefix(manager).is_some_and(|rest| !rest.starts_with(char::is_alphanumeric))
            };
            leases = self.leases_where(|name, lease| {
                !lease.names_its_kinds()
                    && (*lease.manager == *manager || is_its(name) || is_its(&lease.holder))
            });
        }
        let (end, lease) = self.last_to_run_out(&leases)?;
        let id = &self.index.object(lease).id;
        let holder = match self.index.object(lease).lease().map_or("", |lease| &lease.holder) {
            "" => "was given up".to_owned(),
            holder => format!("has run out, and was held by {holder}"),
        };
        let (kind, label) = (kind.kind(), id.label());
        let message = match guess {
            None => format!("the operator of {kind} is not running: its {label} {holder}"),
            Some(manager) => format!(
                "the operator of {kind} is probably not running, which is a guess from the field manager {manager}: {label} {holder}"
            ),
        };
        let since = Some(end).filter(|end| *end > 0);
        self.infer_trouble(
            lease,
            Trouble::found(
                State::Exists(Health::Degraded),
                "OperatorDown",
                message,
                Problem::OperatorDown,
                since,
            ),
        );
        Some(lease)
    }

    fn leases_where(&self, is_wanted: impl Fn(&str, &Lease) -> bool) -> Vec<usize> {
        let is_wanted = |position: &usize| {
            let object = self.index.object(*position);
            object.lease().is_some_and(|lease| is_wanted(object.id.name(), lease))
        };
        self.index.leases.iter().copied().filter(is_wanted).collect()
    }

    /// If all of these Leases have run out: the last of them, and when it did.
    fn last_to_run_out(&self, leases: &[usize]) -> Option<(i64, usize)> {
        let lease = |position: &usize| self.index.object(*position).lease();
        let ends: Option<Vec<_>> =
            leases.iter().map(|position| Some((lease(position)?.end()?, *position))).collect();
        let (end, last) = ends?.into_iter().max()?;
        // Taking a dump may last longer than a Lease does. The other Leases tell when they were all read.
        let others = self.index.leases.iter().filter(|other| self.index.is_dump() && !leases.contains(other));
        let read = others.filter_map(|other| lease(other)?.renewed).max();
        let now = read.filter(|read| self.index.now() - read < 2 * MINUTE).unwrap_or(self.index.now());
        (end < now || lease(&last)?.holder.is_empty()).then_some((end, last))
    }

    /// The holder's name begins with that of its Pod, which begins with that of its workload.
    pub(super) fn follow_holder(&mut self, position: usize, lease: &'a Lease) {
        let id = &self.index.object(position).id;
        let name = if lease.holder.is_empty() { id.name() } else { &lease.holder };
        let ends = name.match_indices(['-', '_']).map(|(end, _)| end).chain([name.len()]);
        // The Deployment `shop` is not the maker of the Pod `shop-operator-7d9f8-x2x4k`.
        let ends = ends.rev().take_while(|end| name[*end..].split(['-', '_']).all(is_suffix));
        let prefixes: Vec<_> = ends.map(|end| &name[..end]).collect();
        self.need(|| Need::list("v1", "Pod", id.namespace(), ""));
        for kind in ["Deployment", "StatefulSet"] {
            self.need(|| Need::list("apps/v1", kind, id.namespace(), ""));
        }
        let find = |api_version, kind| {
            let mut ids = prefixes.iter().map(|name| Id::new(api_version, kind, id.namespace(), name, ""));
            ids.find_map(|id| self.index.find(&id))
        };
        let pod = find("v1", "Pod").filter(|pod| !self.index.object(*pod).has_ended());
        let workload = find("apps/v1", "Deployment").or_else(|| find("apps/v1", "StatefulSet"));
        for holder in pod.into_iter().chain(workload) {
            self.blame_if_scaled_to_zero(holder, "");
            self.cite(position, Role::ReconciledBy, holder);
        }
    }
}

/// Whether Kubernetes or a leader election may have appended `part` to a name. Kubernetes generates no vowels.
fn is_suffix(part: &str) -> bool {
    !part.contains(['a', 'e', 'i', 'o', 'u'])
        || part.chars().all(|c| c.is_ascii_hexdigit())
        || matches!(part, "leader" | "election" | "lease" | "lock")
}
