//! The RBAC rules of each example: those of docs/limits.md, and what the example reads by itself.

use crate::Kind;
use kube_conditions_testkit::RbacRule;

const APPLY_AND_WATCH: [&str; 5] = ["create", "patch", "get", "list", "watch"];
const READ_AND_WATCH: [&str; 3] = ["get", "list", "watch"];

impl Kind {
    /// All the rights that this operator needs. The tests and the demo give it no more.
    pub fn rights(self) -> Vec<RbacRule> {
        let reads_secrets = RbacRule::new("", &["secrets"], &READ_AND_WATCH);
        // For a finalizer, or for the annotation of work that is unsafe to repeat.
        let patch_on = |plural| RbacRule::new("example.com", &[plural], &["patch"]);
        match self {
            Self::Database => reporting_on(
                "databases",
                [patch_on("databases"), reads_secrets, RbacRule::new("", &["configmaps"], &APPLY_AND_WATCH)],
            ),
            Self::Workspace => reporting_on(
                "workspaces",
                [patch_on("workspaces"), RbacRule::new("", &["secrets"], &["get"])],
            ),
            Self::Broker => reporting_on(
                "brokers",
                [
                    RbacRule::new("apps", &["statefulsets"], &APPLY_AND_WATCH),
                    RbacRule::new("", &["services"], &APPLY_AND_WATCH),
                ],
            ),
            Self::Image => reporting_on(
                "images",
                [
                    reads_secrets,
                    RbacRule::new("batch", &["jobs"], &APPLY_AND_WATCH),
                    RbacRule::new("batch", &["jobs"], &["delete"]),
                ],
            ),
            Self::Site => reporting_on(
                "sites",
                [
                    RbacRule::new("apps", &["statefulsets"], &APPLY_AND_WATCH),
                    RbacRule::new("apps", &["statefulsets"], &["delete"]),
                    RbacRule::new("", &["configmaps", "services"], &APPLY_AND_WATCH),
                    RbacRule::new("", &["configmaps", "services"], &["delete"]),
                    RbacRule::new("", &["pods"], &["list"]),
                    RbacRule::new("events.k8s.io", &["events"], &["list"]),
                    reads_secrets,
                    RbacRule::new("example.com", &["databases"], &READ_AND_WATCH),
                ],
            ),
            Self::Migration => reporting_on("migrations", [patch_on("migrations")]),
            Self::Route => vec![
                RbacRule::new("gateway.networking.k8s.io", &["httproutes"], &READ_AND_WATCH),
                RbacRule::new("gateway.networking.k8s.io", &["httproutes/status"], &["patch"]),
                RbacRule::new(
                    "gateway.networking.k8s.io",
                    &["gateways", "gatewayclasses"],
                    &["list", "watch"],
                ),
                RbacRule::new("", &["services"], &["list", "watch"]),
                // Used only once a listener selects namespaces by their labels.
                RbacRule::new("", &["namespaces"], &["list", "watch"]),
            ],
            Self::Gate => vec![
                RbacRule::new("", &["pods"], &["get", "list", "watch"]),
                RbacRule::new("", &["pods/status"], &["patch"]),
            ],
        }
    }
}

/// What each needs besides, unless it runs with `--no-lease`.
pub fn lease_rights() -> RbacRule {
    RbacRule::new("coordination.k8s.io", &["leases"], &["get", "create", "patch"])
}

fn reporting_on(plural: &str, more: impl IntoIterator<Item = RbacRule>) -> Vec<RbacRule> {
    let always = [
        RbacRule::new("example.com", &[plural], &["get", "list", "watch"]),
        RbacRule::new("example.com", &[&format!("{plural}/status")], &["patch"]),
        RbacRule::new("events.k8s.io", &["events"], &["create"]),
    ];
    always.into_iter().chain(more).collect()
}
