//! Follows traffic from a Service to its Pods, and finds the faults that a Service's status never shows.

use kube_conditions::health::Health;

use super::Exploration;
use crate::cause::{
    Id, Need, Object, Problem, Role, State,
    leftover::is_within_leftover,
    object::{Details, Labels, Service},
    trouble::Trouble,
};

impl<'a> Exploration<'a> {
    /// Follows the Pods that serve. Says whether there are any, if that is known.
    pub(super) fn follow_selector(&mut self, position: usize, selector: &'a Labels) -> Option<bool> {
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
        answer.map(|_| !pods.is_empty())
    }

    pub(super) fn follow_service(&mut self, position: usize, service: &'a Service) {
        let id = &self.index.object(position).id;
        if service.is_external {
            return;
        }
        let lack = match service.selector.as_str() {
            "" => self.lack_of_endpoints(id),
            _ => match self.follow_selector(position, &service.selector) {
                Some(false) => self.lack_of_pods(position, &service.selector),
                Some(true) => None,
                None => {
                    // Whether Pods exist is not known, but a workload that lacks them says so itself.
                    self.lack_of_pods(position, &service.selector);
                    return self.note_unseen("Pod");
                }
            },
        };
        if lack.is_some() && self.nodes[position].depth == 0 {
            for (api_version, kind) in
                [("networking.k8s.io/v1", "Ingress"), ("gateway.networking.k8s.io/", "HTTPRoute")]
            {
                self.need(|| Need::list(api_version, kind, id.namespace(), ""));
            }
        }
        let wrong_port = |sender: &'a Object| {
            let routes =
                sender.links.iter().filter(|link| link.role == Role::Routes && link.to.name() == id.name());
            let mut ports = routes.map(|link| &*link.port).filter(|port| !port.is_empty());
            Some((sender, ports.find(|port| !service.ports.iter().any(|served| served == port))?))
        };
        let wrong_port = self.index.users(id).find_map(wrong_port).filter(|_| !service.ports.is_empty());
        let (reason, message, problem) = match (lack, self.index.users(id).next(), wrong_port) {
            (Some(lack), Some(sender), _) => {
                let message = format!("{lack}, and {} sends traffic to it", sender.id.short_label());
                ("NoEndpoints", message, Problem::NoBackend)
            }
            (_, _, Some((sender, port))) => {
                let (sender, ports) = (sender.id.short_label(), service.ports.join(", "));
                (
                    "NoSuchPort",
                    format!("{sender} sends traffic to port {port}, and it has only {ports}"),
                    Problem::NoSuchPort,
                )
            }
            _ => return,
        };
        self.nodes[position].trouble =
            Some(Trouble::found(State::Exists(Health::Degraded), reason, message, problem).into());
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
    fn lack_of_pods(&mut self, position: usize, selector: &'a Labels) -> Option<String> {
        let namespace = self.index.object(position).id.namespace();
        for kind in ["Deployment", "StatefulSet", "DaemonSet"] {
            self.need(|| Need::list("apps/v1", kind, namespace, ""));
        }
        let is_maker = |found: &usize| {
            let object = self.index.object(*found);
            let is_managed = object.owners.first().is_some_and(|owner| owner.kind() == "Deployment");
            object.workload().is_some() && !object.has_ended() && !is_managed
        };
        let makers: Vec<_> = self.index.selected(namespace, selector).filter(is_maker).collect();
        let lack = format!("its selector {} matches no Pod", selector.as_str());
        let mut objects = makers.iter().map(|maker| (*maker, self.index.object(*maker)));
        if let Some((maker, _)) = objects.clone().find(|(_, object)| !object.is_healthy()) {
            self.follow(position, Role::Selects, maker);
            return None;
        }
        Some(
            match objects.find(|(_, object)| object.workload().is_some_and(|workload| workload.wants_no_pods))
            {
                Some((_, object)) => format!("{lack}, since {} is scaled to zero", object.id.short_label()),
                None => lack,
            },
        )
    }
}
