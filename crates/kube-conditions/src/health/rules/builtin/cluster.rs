//! Networking, scaling and the cluster's own parts.

use crate::health::Health::{Degraded, Failed, Healthy, Progressing, Suspended};
use crate::health::json::{Document, Plan};
use crate::health::rules::common::{
    UNREPORTED, deleting, false_condition, first_true, no_status, true_condition, unobserved, with_detail,
};
use crate::health::rules::convention;
use crate::health::{ConditionView, ObjectView, Verdict};

pub(super) fn service(object: &ObjectView<'_>) -> Verdict {
    if object.spec().get("type").str() != "LoadBalancer" {
        return Verdict::new(Healthy, "Exists", "");
    }
    true_condition(object, "LoadBalancerPortsError")
        .map_or_else(|| load_balancer(object), |error| Verdict::citing(Degraded, &error))
}

pub(super) fn load_balancer(object: &ObjectView<'_>) -> Verdict {
    let mut addresses = object.status().at(&["loadBalancer", "ingress"]).items();
    let ports = addresses.clone().flat_map(|address| address.get("ports").items());
    match ports.map(|port| port.get("error").str()).filter(|error| !error.is_empty()).min() {
        Some(error) => Verdict::new(Degraded, "PortError", with_detail("a port is not served".into(), error)),
        None if addresses.next().is_some() => Verdict::new(Healthy, "AddressAssigned", ""),
        None => Verdict::new(Progressing, "AddressPending", "the load balancer has no address yet"),
    }
}

pub(super) fn autoscaler(object: &ObjectView<'_>) -> Verdict {
    if let Some(verdict) = unobserved(object) {
        return verdict;
    }
    if object.api_version() != Some("autoscaling/v1") {
        return scaling(object.conditions()).unwrap_or_else(|| no_status(object, UNREPORTED));
    }
    // Version 1 has no field for conditions, and keeps them in an annotation.
    let full = object.in_full();
    let list =
        full.root().at(&["metadata", "annotations", "autoscaling.alpha.kubernetes.io/conditions"]).str();
    let wrapped = format!(r#"{{"conditions":{list}}}"#);
    let parsed = Document::parse(wrapped.as_bytes(), Plan::Levels(3)).unwrap_or_else(|_| Document::empty());
    scaling(ConditionView::all(parsed.root().get("conditions")))
        .unwrap_or_else(|| no_status(object, UNREPORTED))
}

fn scaling<'a>(conditions: impl Iterator<Item = ConditionView<'a>> + Clone) -> Option<Verdict> {
    let is_failure = |entry: &ConditionView<'_>| {
        ["Failed", "Invalid", "Ambiguous"].iter().any(|word| entry.reason().starts_with(word))
    };
    if let Some(failure) = ConditionView::newest(conditions.clone().filter(is_failure)) {
        return Some(Verdict::citing(Degraded, &failure));
    }
    let deciding = ["ScalingActive", "AbleToScale", "ScalingLimited"].iter().find_map(|&type_| {
        ConditionView::newest(conditions.clone().filter(|entry| entry.type_() == type_))
    })?;
    // A target scaled to zero turns the autoscaler off, which is no trouble.
    let works = deciding.is_true() || deciding.reason() == "ScalingDisabled";
    Some(Verdict::citing(if works { Healthy } else { Progressing }, &deciding))
}

pub(super) fn disruption_budget(object: &ObjectView<'_>) -> Verdict {
    if let Some(verdict) = unobserved(object) {
        return verdict;
    }
    let allowed = object.condition("DisruptionAllowed");
    let count = |key| object.status().get(key).int();
    let (healthy, needed) = (count("currentHealthy"), count("desiredHealthy"));
    let counts = || format!("{healthy} pods healthy, {needed} needed");
    match allowed {
        Some(failure) if failure.reason() == "SyncFailed" => Verdict::citing(Degraded, &failure),
        None if object.observed_generation().is_none() => no_status(object, UNREPORTED),
        // So it is in every first rollout. A pod that has failed says so itself.
        _ if healthy < needed => Verdict::new(Progressing, "InsufficientPods", counts()).dated_by(allowed),
        _ => Verdict::new(Healthy, "SufficientPods", counts()),
    }
}

pub(super) fn api_service(object: &ObjectView<'_>) -> Verdict {
    let Some(available) = object.condition("Available") else { return no_status(object, UNREPORTED) };
    let health = match available.reason() {
        _ if available.is_true() => Healthy,
        // Its pods are still starting.
        "MissingEndpoints" | "EndpointsNotFound" => Progressing,
        _ if available.is_false() => Degraded,
        _ => Progressing,
    };
    Verdict::citing(health, &available)
}

pub(super) fn crd(object: &ObjectView<'_>) -> Verdict {
    let refusal =
        false_condition(object, "NamesAccepted").or_else(|| true_condition(object, "NonStructuralSchema"));
    match (refusal, object.condition("Established")) {
        (Some(refusal), _) => Verdict::citing(Failed, &refusal),
        (None, Some(established)) if established.is_true() => Verdict::citing(Healthy, &established),
        (None, Some(established)) => Verdict::citing(Progressing, &established),
        (None, None) => Verdict::new(Progressing, "Installing", "it is not established yet"),
    }
}

pub(super) fn signing_request(object: &ObjectView<'_>) -> Verdict {
    if let Some(refusal) = first_true(object, &["Denied", "Failed"]) {
        Verdict::citing(Failed, &refusal)
    } else if !object.status().get("certificate").str().is_empty() {
        Verdict::new(Healthy, "Issued", "")
    } else if let approved @ Some(_) = true_condition(object, "Approved") {
        Verdict::new(Progressing, "Approved", "its signer has not issued it yet").dated_by(approved)
    } else {
        Verdict::new(Progressing, "Pending", "it waits for approval")
    }
}

pub(super) fn node(object: &ObjectView<'_>) -> Verdict {
    let Some(ready) = object.condition("Ready") else { return no_status(object, UNREPORTED) };
    let troubles = ["NetworkUnavailable", "MemoryPressure", "DiskPressure", "PIDPressure"];
    let detected = || ConditionView::newest(object.conditions().filter(convention::is_node_problem));
    if !ready.is_true() {
        Verdict::citing(Degraded, &ready)
    } else if let Some(trouble) = first_true(object, &troubles).or_else(detected) {
        Verdict::citing(Degraded, &trouble)
    } else if object.spec().get("unschedulable").is_true() {
        Verdict::new(Suspended, "Cordoned", "spec.unschedulable is true")
    } else {
        Verdict::citing(Healthy, &ready)
    }
}

pub(super) fn namespace(object: &ObjectView<'_>) -> Verdict {
    match object.status().get("phase").str() {
        "Terminating" => deleting(object),
        _ => Verdict::new(Healthy, "Active", ""),
    }
}
