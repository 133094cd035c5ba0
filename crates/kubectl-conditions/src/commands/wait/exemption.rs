//! Objects that may never become healthy though nothing needs fixing, and the flags that accept them.

use k8s_openapi::jiff::Timestamp;
use kube_conditions::health::{Health, Verdict};
use serde_json::Value;

use super::Args;
use crate::{
    item::Item,
    persistence::awaits_metrics,
    select::{is_helm_hook, is_of_type},
    terminal::shell_word,
};

#[derive(Clone, Copy)]
pub(super) enum Exemption {
    Suspended,
    NoStatus,
    /// Its status is only what its CRD defaults, so no controller has seen it.
    DefaultStatus,
    Unknown,
    /// A CronJob is Degraded until its next run, whatever is deployed meanwhile.
    LastRun,
    Unbound,
    NoMetrics,
    /// One that is left from an earlier release or test.
    Hook,
}

impl Exemption {
    pub(super) fn of(item: &Item) -> Option<Self> {
        match item.verdict.health() {
            Health::Suspended => Some(Self::Suspended),
            Health::Unknown => Some(Self::Unknown),
            Health::Degraded if item.is("batch", "CronJob") => Some(Self::LastRun),
            Health::Degraded if awaits_metrics(item) => Some(Self::NoMetrics),
            Health::Failed if is_helm_hook(&item.object) => Some(Self::Hook),
            Health::Progressing if item.is("", "PersistentVolumeClaim") => Some(Self::Unbound),
            Health::Progressing
                if item.verdict.reason() == Verdict::NO_STATUS || is_blank(&item.field(&["status"])) =>
            {
                Some(Self::NoStatus)
            }
            Health::Progressing if has_default_status(item) => Some(Self::DefaultStatus),
            _ => None,
        }
    }

    pub(super) fn is_granted(self, args: &Args, item: &Item) -> bool {
        let names_kind = |kinds: &[String]| kinds.iter().any(|kind| is_of_type(&item.object, kind));
        match (self, args.accept_no_status.as_deref()) {
            (Self::Suspended, _) => args.accept_suspended,
            (Self::Unknown, _) => args.accept_unknown,
            (Self::NoStatus, Some([])) => may_lack_controller(item),
            // A CRD has such defaults so that waits don't pass too early. Only naming the kind overrules that.
            (Self::NoStatus | Self::DefaultStatus, Some(kinds)) => names_kind(kinds),
            _ => false,
        }
    }

    /// A sentence that names the flag, to follow another.
    pub(super) fn advice(self, item: &Item) -> String {
        let [_, kind, _, name] = item.identity();
        let skip = || format!("add --skip={}", shell_word(&format!("{}/{name}", kind.to_lowercase())));
        match self {
            Self::Suspended => ". To accept it as it is, add --accept-suspended".into(),
            Self::Unknown => ". To accept it as it is, add --accept-unknown".into(),
            Self::NoStatus | Self::DefaultStatus if may_lack_controller(item) => {
                format!(". If this kind never gets a status, add --accept-no-status={}", shell_word(&kind))
            }
            Self::NoStatus | Self::DefaultStatus => String::new(),
            Self::LastRun => format!(". To go on without waiting for its next run, {}", skip()),
            Self::Unbound => format!(". If no Pod is to use it yet, {}", skip()),
            Self::NoMetrics => format!(". To go on without its metrics, {}", skip()),
            Self::Hook => format!(". If this hook is left from an earlier run, {}", skip()),
        }
    }
}

/// Whether `--skip` names the object, or its type.
pub(super) fn is_skipped(args: &Args, item: &Item) -> bool {
    args.skip.iter().any(|word| match word.split_once('/') {
        Some((type_, name)) => item.object.name() == Some(name) && is_of_type(&item.object, type_),
        None => is_of_type(&item.object, word),
    })
}

/// Whether its status is only the defaults of its CRD: an observed generation below 1 or conditions from 1970, and
/// none that is true or was set for a real generation.
fn has_default_status(item: &Item) -> bool {
    let object = &item.object;
    let is_from_1970 = |time: Option<Timestamp>| time.is_some_and(|time| time.as_second() == 0);
    let has_default_times = object.conditions().next().is_some()
        && object.conditions().all(|it| is_from_1970(it.last_transition_time()));
    (object.observed_generation().is_some_and(|seen| seen < 1) || has_default_times)
        && object.conditions().all(|it| !it.is_true() && it.observed_generation().is_none_or(|seen| seen < 1))
}

/// Kubernetes itself gives workloads a status, so a Deployment without one is merely new. A load balancer
/// needs a controller that the cluster may lack.
fn may_lack_controller(item: &Item) -> bool {
    item.object.group().contains('.') || item.is("", "Service")
}

/// Whether a status is absent, or only a frame such as an Ingress's `loadBalancer: {}`.
fn is_blank(status: &Value) -> bool {
    status.is_null() || status.as_object().is_some_and(|members| members.values().all(is_blank))
}
