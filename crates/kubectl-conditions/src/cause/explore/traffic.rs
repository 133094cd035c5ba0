//! Follows traffic from a Service to its Pods, and finds the faults that a Service's status never shows.

use kube_conditions::health::Health;

use super::Exploration;
use crate::cause::{
    Id, Need, Object, Problem, Role, State,
    leftover::is_within_leftover,
    object::{Details, Labels, Service},
    trouble::{Trouble, Weight},
};

/// Why a Service has nothing to send its traffic to.
enum Lack {
    /// Nothing that could serve it is there: its selector is most likely wrong.
    Plain(String),
    /// It may be so on purpose, and counts only where something wants the Service.
    IfWanted(String),
}

impl<'a> Exploration<'a> {
    /// Follows the running Pods that the selector matches. Returns them if the snapshot is known to have them all.
    pub(super) fn follow_selector(&mut self, position: usize, selector: &'a Labels) -> Option<Vec<usize>> {
        let namespace = self.index.object(position).id.namespace();
        let answer = self.read(Need::list("v1", "Pod", namespace, selector.as_str()));
        let is_serving = |found: &usize| {
            let object = self.index.object(*found);
            object.id.is("", "Pod") && !object.has_ended() && !object.is_deleting
        };
        let pods: Vec<_> = self.index.selected(namespace, selector).filter(is_serving).collect();
        for pod in &pods {
            if !is_within_leftover(&self.index, *pod) {
                self.follow(position, Role::Selects, *pod);
            }
        }
        answer.map(|_| pods)
    }

    pub(super) fn follow_service(&mut self, position: usize, service: &'a Service) {
        let object = self.index.object(position);
        let id = &object.id;
        if service.is_external {
            return;
        }
        let caller = self.callers.get(&position).map(|caller| self.index.object(*caller));
        let sender = self.index.users(id).next().or(caller).map(|sender| sender.id.short_label());
        let demand =
            sender.as_ref().map(|sender| format!(", and {sender} sends traffic to it")).unwrap_or_default();
        let is_wanted = sender.is_some() || self.nodes[position].is_named;

        let pods = match service.selector.as_str() {
            "" => Some(Vec::new()),
            _ => self.follow_selector(position, &service.selector),
        };
        let lack = match pods.as_deref() {
            _ if service.selector.as_str().is_empty() => self.lack_of_endpoints(id).map(Lack::IfWanted),
            Some([]) => self.lack_of_pods(position, &service.selector, is_wanted),
            Some(_) => None,
            None => {
                // Whether Pods exist is not known, but a workload that lacks them says so itself.
                self.lack_of_pods(position, &service.selector, is_wanted);
                return self.note_not_in_dump("Pod");
            }
        };
        if pods.as_ref().is_some_and(Vec::is_empty) && self.nodes[position].depth == 0 {
            for (api_version, kind) in
                [("networking.k8s.io/v1", "Ingress"), ("gateway.networking.k8s.io/", "HTTPRoute")]
            {
                self.need(|| Need::list(api_version, kind, id.namespace(), ""));
            }
        }
        let (reason, message, problem) = match lack {
            Some(Lack::Plain(lack)) => ("NoEndpoints", lack + &demand, Problem::NoBackend),
            Some(Lack::IfWanted(lack)) if is_wanted => ("NoEndpoints", lack + &demand, Problem::NoBackend),
            _ => match self.wrong_port(id, service).or_else(|| self.wrong_target(service, &pods?)) {
                Some(message) => ("NoSuchPort", message, Problem::NoSuchPort),
                None => return,
            },
        };
        let mut trouble =
            Trouble::found(State::Exists(Health::Degraded), reason, message, problem, object.touched);
        // An owner that is unwell may not have created the workload for this Service yet.
        let is_early =
            self.index.parent(position).is_some_and(|owner| !self.index.object(owner).is_healthy());
        if is_early && trouble.problem == Problem::NoBackend && !self.nodes[position].is_named {
            trouble.weight = Weight::Idle;
        }
        self.nodes[position].trouble = Some(trouble.into());
    }

    /// Says so if something sends traffic to a port that the Service lacks.
    fn wrong_port(&self, id: &'a Id, service: &Service) -> Option<String> {
        let (sender, port) =
            self.index.users(id).filter(|_| !service.ports.is_empty()).find_map(|sender| {
                let routes = sender
                    .links
                    .iter()
                    .filter(|link| link.role == Role::Routes && link.to.name() == id.name());
                let mut ports = routes.map(|link| &*link.port).filter(|port| !port.is_empty());
                Some((sender, ports.find(|port| !service.ports.iter().any(|served| served == port))?))
            })?;
        let (sender, ports) = (sender.id.short_label(), service.ports.join(", "));
        Some(format!("{sender} sends traffic to port {port}, and it has only {ports}"))
    }

    /// Says so if none of the Service's ports leads to one that its Pods declare.
    fn wrong_target(&self, service: &Service, pods: &[usize]) -> Option<String> {
        let mut ports = pods.iter().filter_map(|pod| Some(&self.index.object(*pod).pod()?.ports));
        let first = ports.clone().next().filter(|_| !service.targets.is_empty())?;
        if !ports.all(|ports| service.targets.iter().all(|target| ports.exclude(target))) {
            return None;
        }
        let declared = match Vec::from_iter(first.iter()).join(", ") {
            none if none.is_empty() => "none".to_owned(),
            declared => format!("only {declared}"),
        };
        let targets = service.targets.join(", ");
        Some(format!(
            "it sends traffic to the target port and protocol {targets}, and its Pods declare {declared}"
        ))
    }

    /// Of a Service without a selector, whose endpoints somebody else writes.
    fn lack_of_endpoints(&mut self, id: &'a Id) -> Option<String> {
        let selector = format!("kubernetes.io/service-name={}", id.name());
        self.read(Need::list("discovery.k8s.io/v1", "EndpointSlice", id.namespace(), &selector))?;
        // Endpoints are mirrored to slices, but a dump may have only the former.
        let endpoints = self.index.find(&Id::new("v1", "Endpoints", id.namespace(), id.name(), ""));
        if endpoints.is_some() && self.index.endpoint_slices(id).next().is_none() {
            return None;
        }
        let is_empty =
            |slice: &Object| matches!(slice.details, Details::EndpointSlice { is_empty: true, .. });
        self.index.endpoint_slices(id).all(is_empty).then(|| "it has no selector and no endpoints".to_owned())
    }

    /// Says why a selector matches no Pod, or else follows the workload that should have made them.
    fn lack_of_pods(&mut self, position: usize, selector: &'a Labels, is_wanted: bool) -> Option<Lack> {
        let id = &self.index.object(position).id;
        let namespace = id.namespace();
        let mut knows_workloads = true;
        for kind in ["Deployment", "StatefulSet", "DaemonSet"] {
            knows_workloads &=
                self.read(Need::list("apps/v1", kind, namespace, "")).is_some() || self.index.is_dump();
        }
        let is_maker = |found: &usize| {
            let object = self.index.object(*found);
            let is_managed = object.owners.first().is_some_and(|owner| owner.kind() == "Deployment");
            object.pod().is_none() && !object.has_ended() && !is_managed
        };
        let makers: Vec<_> = self.index.selected(namespace, selector).filter(is_maker).collect();
        if let Some(maker) = makers.iter().find(|maker| !self.index.object(**maker).is_healthy()) {
            self.follow(position, Role::Selects, *maker);
            return None;
        }
        let demand = format!(", so {} has no Pod to send traffic to", id.short_label());
        if let Some(maker) =
            makers.iter().find(|maker| is_wanted && self.blame_if_scaled_to_zero(**maker, &demand))
        {
            self.follow(position, Role::Selects, *maker);
            return None;
        }
        // A dump may lack Pods that its endpoints show.
        let has_addresses =
            |slice: &Object| matches!(slice.details, Details::EndpointSlice { is_empty: false, .. });
        let is_partial = self.index.is_dump() && self.index.endpoint_slices(id).any(has_addresses);

        // The other Pods tell what the selector may have meant.
        self.need(|| Need::list("v1", "Pod", namespace, ""));
        let is_owned_by_healthy =
            self.index.parent(position).is_some_and(|owner| self.index.object(owner).is_healthy());
        let may_be_meant = self.index.selected(namespace, selector).next().is_some()
            || is_partial
            || !knows_workloads
            || is_owned_by_healthy
            || self.selects_vacant_role(namespace, selector);
        let lack = format!("its selector {} matches no Pod", selector.as_str());
        Some(if may_be_meant { Lack::IfWanted(lack) } else { Lack::Plain(lack + " and no workload") })
    }

    /// Whether Pods match but for one label that is set while they run, such as the role of a replica.
    fn selects_vacant_role(&self, namespace: &'a str, selector: &'a Labels) -> bool {
        const MAX_CANDIDATES: usize = 64;
        // A Pod that lacks only one of the labels has the first or the second, so those two find all candidates.
        let with_label = |pair| self.index.with_label(namespace, pair).iter().take(MAX_CANDIDATES);
        let candidates = selector.pairs().take(2).flat_map(with_label);
        candidates.copied().any(|position| {
            let object = self.index.object(position);
            let Some(pod) = object.pod() else { return false };
            let mut unmet = selector.pairs().filter(|pair| !pod.labels.has(pair));
            let (Some((key, _)), None) = (unmet.next().and_then(|pair| pair.split_once('=')), unmet.next())
            else {
                return false;
            };
            let template = self.index.parent(position).and_then(|owner| self.index.object(owner).workload());
            !object.owners.is_empty()
                && pod.labels.get(key).is_some()
                && template.map_or(!object.owners[0].is_built_in(), |workload| {
                    workload.pod_labels.get(key) != pod.labels.get(key)
                })
        })
    }

    /// Makes a cause of a healthy workload without replicas, and says whether it is one. `effect` ends its message.
    pub(super) fn blame_if_scaled_to_zero(&mut self, position: usize, effect: &str) -> bool {
        let object = self.index.object(position);
        let is_zero = object.is_healthy() && object.workload().is_some_and(|workload| workload.wants_no_pods);
        if is_zero {
            let (state, message) =
                (State::Exists(Health::Suspended), format!("it is scaled to zero{effect}"));
            self.infer_trouble(
                position,
                Trouble::found(state, "ScaledToZero", message, Problem::ScaledToZero, object.touched),
            );
        }
        is_zero
    }
}
