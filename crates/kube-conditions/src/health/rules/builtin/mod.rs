//! Rules for the kinds that come with Kubernetes.

mod cluster;
mod pods;
mod storage;
mod workloads;
mod writes;

pub(super) use pods::is_ended_pod;

use crate::health::{ObjectView, Verdict};

type Rule = fn(&ObjectView<'_>) -> Verdict;

/// The rule for a kind, and its name.
pub(super) fn rule_for(group: &str, kind: &str) -> Option<(&'static str, Rule)> {
    Some(match (group, kind) {
        ("apps" | "extensions", "Deployment") => ("deployment", workloads::deployment),
        ("apps", "StatefulSet") => ("stateful-set", workloads::stateful_set),
        ("apps" | "extensions", "DaemonSet") => ("daemon-set", workloads::daemon_set),
        ("apps" | "extensions", "ReplicaSet") | ("", "ReplicationController") => {
            ("replica-set", workloads::replica_set)
        }
        ("", "Pod") => ("pod", pods::pod),
        ("batch", "Job") => ("job", pods::job),
        ("batch", "CronJob") => ("cron-job", pods::cron_job),
        ("", "PersistentVolumeClaim") => ("volume-claim", storage::volume_claim),
        ("", "PersistentVolume") => ("volume", storage::volume),
        ("storage.k8s.io", "VolumeAttachment") => ("volume-attachment", storage::volume_attachment),
        ("", "Service") => ("service", cluster::service),
        ("networking.k8s.io" | "extensions", "Ingress") => ("ingress", cluster::load_balancer),
        ("autoscaling", "HorizontalPodAutoscaler") => ("autoscaler", cluster::autoscaler),
        ("policy", "PodDisruptionBudget") => ("disruption-budget", cluster::disruption_budget),
        ("apiregistration.k8s.io", "APIService") => ("api-service", cluster::api_service),
        ("apiextensions.k8s.io", "CustomResourceDefinition") => ("crd", cluster::crd),
        ("certificates.k8s.io", "CertificateSigningRequest") => ("signing-request", cluster::signing_request),
        ("", "Node") => ("node", cluster::node),
        ("", "Namespace") => ("namespace", cluster::namespace),
        _ => return None,
    })
}

/// Whether this is a kind with no status in one of the APIs that Kubernetes ships as CRDs.
pub(super) fn is_statusless_add_on(group: &str, kind: &str) -> bool {
    match group {
        "gateway.networking.k8s.io" => kind == "ReferenceGrant",
        "snapshot.storage.k8s.io" | "groupsnapshot.storage.k8s.io" => kind.ends_with("Class"),
        _ => false,
    }
}
