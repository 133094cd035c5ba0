//! The Gateway API's rules for a route's two conditions, as pure functions.

use crate::gateway_api::{FromNamespaces, Gateway, HttpRouteSpec, Listener, ParentRef};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};
use kube_conditions::{ConditionStatus, Observation};
use std::collections::BTreeMap;

pub(super) type Labels = BTreeMap<String, String>;

/// The API server gives every namespace this label, with its name.
const NAME_LABEL: &str = "kubernetes.io/metadata.name";

/// From worst to best: of the listeners that a route names, the best answer counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Acceptance {
    NoListener,
    KindNotAllowed,
    NamespaceNotAllowed,
    NeedsLabels,
    Accepted,
}

impl Acceptance {
    pub(super) fn condition(self, parent: &ParentRef, namespace: &str) -> Observation<&'static str> {
        let name = parent.section_name.as_ref().map(|name| format!(" named {name}")).unwrap_or_default();
        let port = parent.port.map(|port| format!(" on port {port}")).unwrap_or_default();
        let no_listener = format!("the Gateway {} has no listener{name}{port}", parent.name);
        let refused = |reason| Observation::new("Accepted", false, reason);
        match self {
            Self::NoListener => refused("NoMatchingParent").message(no_listener),
            Self::KindNotAllowed => {
                refused("NotAllowedByListeners").message(format!("{no_listener} that allows HTTPRoutes"))
            }
            Self::NamespaceNotAllowed => refused("NotAllowedByListeners")
                .message(format!("{no_listener} that allows HTTPRoutes from the namespace {namespace}")),
            Self::NeedsLabels => Observation::new("Accepted", ConditionStatus::Unknown, "Pending").message(format!(
                "the labels of the namespace {namespace} aren't known: the controller must be able to list and watch namespaces"
            )),
            Self::Accepted => Observation::new("Accepted", true, "Accepted"),
        }
    }
}

/// Whether `gateway` takes a route from `namespace`. `labels` are that namespace's, if they are known.
pub(super) fn accepted(
    parent: &ParentRef,
    gateway: &Gateway,
    namespace: &str,
    labels: Option<&Labels>,
) -> Acceptance {
    let is_named = |listener: &&Listener| {
        parent.section_name.as_ref().is_none_or(|name| *name == listener.name)
            && parent.port.is_none_or(|port| port == listener.port)
    };
    let answer = |listener: &Listener| {
        if !listener.takes_http_routes() {
            return Acceptance::KindNotAllowed;
        }
        let allowed = &listener.allowed_routes.namespaces;
        let is_allowed = match (allowed.from, &allowed.selector) {
            (FromNamespaces::All, _) => Some(true),
            (FromNamespaces::Same, _) => Some(gateway.metadata.namespace.as_deref() == Some(namespace)),
            (FromNamespaces::Selector, Some(selector)) => selects(selector, namespace, labels),
            (FromNamespaces::Selector, None) | (FromNamespaces::Other, _) => Some(false),
        };
        match is_allowed {
            Some(true) => Acceptance::Accepted,
            Some(false) => Acceptance::NamespaceNotAllowed,
            None => Acceptance::NeedsLabels,
        }
    };
    gateway.spec.listeners.iter().filter(is_named).map(answer).max().unwrap_or(Acceptance::NoListener)
}

/// `None` if the answer depends on labels that aren't known. An invalid selector selects nothing.
fn selects(selector: &LabelSelector, namespace: &str, labels: Option<&Labels>) -> Option<bool> {
    let Ok(parsed) = Selector::try_from(selector.clone()) else { return Some(false) };
    let is_by_name = selector.match_labels.iter().flatten().all(|(key, _)| key == NAME_LABEL)
        && selector.match_expressions.iter().flatten().all(|expression| expression.key == NAME_LABEL);
    if is_by_name {
        return Some(parsed.matches(&[(NAME_LABEL.to_owned(), namespace.to_owned())].into()));
    }
    labels.map(|labels| parsed.matches(labels))
}

/// Names the first backend that can't be used. `has_service` looks in the route's own namespace.
pub(super) fn resolved_refs(
    route: &HttpRouteSpec,
    namespace: &str,
    has_service: impl Fn(&str) -> bool,
) -> Observation<&'static str> {
    for backend in route.rules.iter().flat_map(|rule| &rule.backend_refs) {
        let name = &backend.name;
        // Before the look-up, so that a route can't find out what another namespace holds.
        if let Some(other) = backend.namespace.as_deref().filter(|other| *other != namespace) {
            return Observation::new("ResolvedRefs", false, "RefNotPermitted").message(format!(
                "the backend {other}/{name} is in another namespace, and this controller reads no ReferenceGrant"
            ));
        }
        if !backend.is_service() {
            return Observation::new("ResolvedRefs", false, "InvalidKind").message(format!(
                "the backend {name} is no Service, and this controller supports no other kind"
            ));
        }
        if !has_service(name) {
            return Observation::new("ResolvedRefs", false, "BackendNotFound")
                .message(format!("the Service {name} doesn't exist"));
        }
    }
    Observation::new("ResolvedRefs", true, "ResolvedRefs")
}

#[cfg(test)]
mod tests {
    use super::{Acceptance::*, *};
    use serde_json::{Value, from_value, json};

    /// The answer of a Gateway in `edge` to a route in `shop`, which has the label `team: web`.
    fn answer(mut parent: Value, listeners: Value) -> Acceptance {
        parent["name"] = json!("gateway");
        let spec = json!({"gatewayClassName": "ours", "listeners": listeners});
        let gateway = from_value(json!({"metadata": {"namespace": "edge"}, "spec": spec})).unwrap();
        let labels = [("team".to_owned(), "web".to_owned())].into();
        accepted(&from_value(parent).unwrap(), &gateway, "shop", Some(&labels))
    }

    #[test]
    fn only_the_listeners_that_a_route_names_count() {
        let all = json!({"namespaces": {"from": "All"}});
        let listeners = json!([
            {"name": "private", "port": 80, "protocol": "HTTP"},
            {"name": "public", "port": 443, "protocol": "HTTPS", "allowedRoutes": all},
            {"name": "raw", "port": 22, "protocol": "TCP", "allowedRoutes": all},
        ]);
        for (parent, wanted) in [
            (json!({}), Accepted),
            (json!({"sectionName": "public", "port": 443}), Accepted),
            (json!({"sectionName": "public", "port": 80}), NoListener),
            (json!({"port": 80}), NamespaceNotAllowed),
            (json!({"sectionName": "raw"}), KindNotAllowed),
        ] {
            assert_eq!(answer(parent.clone(), listeners.clone()), wanted, "{parent}");
        }
    }

    #[test]
    fn a_backend_that_is_no_service_is_not_resolved() {
        let backend = json!({"group": "example.com", "kind": "Bucket", "name": "files"});
        let route = from_value(json!({"rules": [{"backendRefs": [backend]}]})).unwrap();
        let resolved = format!("{:?}", resolved_refs(&route, "shop", |_| true));
        assert!(resolved.contains("InvalidKind"), "{resolved}");
    }

    #[test]
    fn a_listener_allows_only_what_its_allowed_routes_say() {
        let selecting = |selector: Value| json!({"namespaces": {"from": "Selector", "selector": selector}});
        let team = |operator| {
            selecting(json!({"matchExpressions": [{"key": "team", "operator": operator, "values": ["web"]}]}))
        };
        let kind = |kind| json!({"namespaces": {"from": "All"}, "kinds": [{"kind": kind}]});
        for (allowed, wanted) in [
            (team("In"), Accepted),
            (team("NotIn"), NamespaceNotAllowed),
            (team("Misspelt"), NamespaceNotAllowed),
            (selecting(json!({})), Accepted),
            (selecting(Value::Null), NamespaceNotAllowed),
            (selecting(json!({"matchLabels": {NAME_LABEL: "bank"}})), NamespaceNotAllowed),
            (json!({"namespaces": {"from": "None"}}), NamespaceNotAllowed),
            (kind("HTTPRoute"), Accepted),
            (kind("GRPCRoute"), KindNotAllowed),
        ] {
            let listeners =
                json!([{"name": "http", "port": 80, "protocol": "HTTP", "allowedRoutes": allowed}]);
            assert_eq!(answer(json!({}), listeners), wanted, "{allowed}");
        }
    }
}
