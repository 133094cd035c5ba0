//! The verdict of `Compute` in kubernetes-sigs/cli-utils, quirks included: it predicts Helm and Flux.

use std::fmt;

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::ObjectView;
use super::json::{Json, Type};

/// What Go's kstatus makes of an object, and so what `helm --wait` and Flux will.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[non_exhaustive]
pub enum Kstatus {
    /// The wait ends with success.
    Current,
    /// The wait goes on.
    InProgress,
    /// The wait ends with a failure.
    Failed,
    /// The object is being deleted.
    Terminating,
    /// Go gives no verdict: it returns an error, or panics.
    #[serde(rename = "error")]
    Error,
}

impl Kstatus {
    /// Go's name for the verdict, or `error`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Current => "Current",
            Self::InProgress => "InProgress",
            Self::Failed => "Failed",
            Self::Terminating => "Terminating",
            Self::Error => "error",
        }
    }
}

impl fmt::Display for Kstatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

use Kstatus::{Current, Failed, InProgress, Terminating};

/// A field that Go refuses to read.
struct Unreadable;

impl<'a> ObjectView<'a> {
    /// The verdict of Go's kstatus, on which Helm and Flux wait. Only that of an unschedulable Pod depends
    /// on `now`.
    pub fn kstatus(&self, now: Timestamp) -> Kstatus {
        compute(self, now).unwrap_or(Kstatus::Error)
    }
}

fn compute(object: &ObjectView<'_>, now: Timestamp) -> Result<Kstatus, Unreadable> {
    if object.root().type_() != Type::Object {
        return Err(Unreadable);
    }
    let (metadata, status) = (object.metadata(), object.status());
    if strict(metadata, "deletionTimestamp", Json::as_str)?.is_some_and(|time| !time.is_empty()) {
        return Ok(Terminating);
    }
    if let Some(generation) = strict(metadata, "generation", Json::as_int_literal)?
        && strict(status, "observedGeneration", Json::as_int_literal)?.is_some_and(|seen| seen != generation)
    {
        return Ok(InProgress);
    }

    let conditions = conditions(status)?;
    let standard = conditions.iter().find_map(|entry| match (entry.type_, entry.status) {
        ("Reconciling", "True") => Some(InProgress),
        ("Stalled", "True") => Some(Failed),
        _ => None,
    });
    if let Some(verdict) = standard {
        return Ok(verdict);
    }

    let fields = Fields { object, status, conditions };
    Ok(match rule_set(object) {
        Some(("apps" | "extensions", "Deployment")) => fields.deployment(),
        Some(("apps" | "extensions", "ReplicaSet")) => fields.replica_set(),
        Some(("apps" | "extensions", "DaemonSet")) => fields.daemon_set(),
        Some(("apps", "StatefulSet")) => fields.stateful_set(),
        Some(("", "Pod")) => fields.pod(now)?,
        Some(("", "Service")) => fields.service(),
        Some(("", "PersistentVolumeClaim")) => current_if(status.get("phase").str() == "Bound"),
        Some(("batch", "Job")) => fields.job(),
        Some(("apiextensions.k8s.io", "CustomResourceDefinition")) => fields.crd(),
        Some(("", "ConfigMap" | "Secret") | ("batch", "CronJob") | ("policy", "PodDisruptionBudget")) => {
            Current
        }
        _ => fields.ready(),
    })
}

/// The group and kind that choose the rules.
fn rule_set<'a>(object: &'a ObjectView<'_>) -> Option<(&'a str, &'a str)> {
    let kind = object.kind()?;
    match object.api_version().unwrap_or_default().split_once('/') {
        Some((_, version)) if version.contains('/') => None,
        Some((group, _)) if !group.is_empty() => Some((group, kind)),
        // Go joins the two with a slash, so a kind can bring its own group.
        _ => Some(kind.split_once('/').filter(|(group, _)| !group.is_empty()).unwrap_or(("", kind))),
    }
}

/// A member that may be absent, but neither null nor of another type.
fn strict<'a, T>(
    parent: Json<'a>,
    key: &str,
    read: fn(Json<'a>) -> Option<T>,
) -> Result<Option<T>, Unreadable> {
    match or_nothing(parent, Type::Object)?.get(key) {
        member if member.type_() == Type::Absent => Ok(None),
        member => read(member).map(Some).ok_or(Unreadable),
    }
}

fn or_nothing(value: Json<'_>, type_: Type) -> Result<Json<'_>, Unreadable> {
    if value.type_() == type_ || value.is_nothing() { Ok(value) } else { Err(Unreadable) }
}

#[derive(Default)]
struct Entry<'a> {
    type_: &'a str,
    status: &'a str,
    reason: &'a str,
}

fn conditions(status: Json<'_>) -> Result<Vec<Entry<'_>>, Unreadable> {
    let list = or_nothing(or_nothing(status, Type::Object)?.get("conditions"), Type::Array)?;
    let read = |item| {
        let item = or_nothing(item, Type::Object)?;
        let [type_, status, reason, message] =
            item.pick(["type", "status", "reason", "message"]).map(|field| or_nothing(field, Type::String));
        message?;
        Ok(Entry { type_: type_?.str(), status: status?.str(), reason: reason?.str() })
    };
    list.items().map(read).collect()
}

fn current_if(done: bool) -> Kstatus {
    if done { Current } else { InProgress }
}

struct Fields<'a> {
    object: &'a ObjectView<'a>,
    status: Json<'a>,
    conditions: Vec<Entry<'a>>,
}

impl Fields<'_> {
    fn count(&self, key: &str) -> i64 {
        self.status.get(key).as_int_literal().unwrap_or(0)
    }

    fn wanted(&self) -> i64 {
        self.object.spec().get("replicas").as_int_literal().unwrap_or(1)
    }

    fn first(&self, type_: &str, status: &str) -> Option<&Entry<'_>> {
        self.conditions.iter().find(|entry| entry.type_ == type_ && entry.status == status)
    }

    fn ready(&self) -> Kstatus {
        let decides = |entry: &&Entry<'_>| {
            entry.type_ == "Ready" && matches!(entry.status, "True" | "False" | "Unknown")
        };
        current_if(self.conditions.iter().find(decides).is_none_or(|ready| ready.status == "True"))
    }

    fn deployment(&self) -> Kstatus {
        let mut progressing = self.conditions.iter().filter(|entry| entry.type_ == "Progressing");
        if progressing.clone().any(|entry| entry.reason == "ProgressDeadlineExceeded") {
            return Failed;
        }
        let deadline = self.object.spec().get("progressDeadlineSeconds").as_int_literal();
        let rolled_out = deadline.is_none_or(|seconds| seconds == i64::from(i32::MAX))
            || progressing.any(|entry| entry.status == "True" && entry.reason == "NewReplicaSetAvailable");
        let (wanted, updated) = (self.wanted(), self.count("updatedReplicas"));
        current_if(
            self.count("replicas") == wanted
                && updated >= wanted
                && self.count("readyReplicas") >= wanted
                && self.count("availableReplicas") >= updated
                && rolled_out
                && self.first("Available", "True").is_some(),
        )
    }

    fn stateful_set(&self) -> Kstatus {
        let strategy = self.object.spec().get("updateStrategy");
        if strategy.get("type").str() == "OnDelete" {
            return Current;
        }
        let wanted = self.wanted();
        if self.count("replicas") != wanted || self.count("readyReplicas") < wanted {
            return InProgress;
        }
        current_if(match strategy.at(&["rollingUpdate", "partition"]).as_int_literal() {
            None | Some(-1) => {
                self.count("currentReplicas") >= wanted
                    && self.status.get("currentRevision").str() == self.status.get("updateRevision").str()
            }
            Some(partition) => self.count("updatedReplicas") >= wanted.wrapping_sub(partition),
        })
    }

    fn daemon_set(&self) -> Kstatus {
        let wanted = self.status.get("desiredNumberScheduled").as_int_literal().unwrap_or(-1);
        let counts = ["currentNumberScheduled", "updatedNumberScheduled", "numberAvailable", "numberReady"];
        current_if(
            self.object.generation().is_some()
                && self.object.observed_generation().is_some()
                && wanted != -1
                && counts.iter().all(|key| self.count(key) >= wanted),
        )
    }

    fn replica_set(&self) -> Kstatus {
        let wanted = self.wanted();
        let counts = ["fullyLabeledReplicas", "availableReplicas", "readyReplicas"];
        current_if(
            self.first("ReplicaFailure", "True").is_none()
                && counts.iter().all(|key| self.count(key) >= wanted)
                && self.count("replicas") <= wanted,
        )
    }

    fn pod(&self, now: Timestamp) -> Result<Kstatus, Unreadable> {
        let unschedulable =
            || self.first("PodScheduled", "False").is_some_and(|entry| entry.reason == "Unschedulable");
        let is_new = || {
            go_time(self.object.metadata().get("creationTimestamp").str())
                .is_some_and(|created| now.duration_since(created) < SignedDuration::from_secs(15))
        };
        Ok(match self.status.get("phase").str() {
            "Succeeded" | "Failed" => Current,
            "Running" if self.first("Ready", "True").is_some() => Current,
            "Running" if self.has_crash_loop()? => Failed,
            "Pending" if unschedulable() && !is_new() => Failed,
            "Running" | "Pending" | "" => InProgress,
            _ => return Err(Unreadable),
        })
    }

    fn has_crash_loop(&self) -> Result<bool, Unreadable> {
        let of_type = |value: Json<'_>, type_| match value.type_() {
            Type::Absent => Ok(false),
            found if found == type_ => Ok(true),
            _ => Err(Unreadable),
        };
        let containers = self.status.get("containerStatuses");
        of_type(containers, Type::Array)?;
        let mut found = false;
        for container in containers.items() {
            let state = container.get("state");
            let reason = state.at(&["waiting", "reason"]);
            found |= of_type(container, Type::Object)?
                && of_type(container.get("name"), Type::String)?
                && of_type(state, Type::Object)?
                && of_type(state.get("waiting"), Type::Object)?
                && of_type(reason, Type::String)?
                && reason.str() == "CrashLoopBackOff";
        }
        Ok(found)
    }

    fn service(&self) -> Kstatus {
        let spec = self.object.spec();
        current_if(spec.get("type").str() != "LoadBalancer" || !spec.get("clusterIP").str().is_empty())
    }

    fn job(&self) -> Kstatus {
        let ended = self.conditions.iter().find_map(|entry| match (entry.type_, entry.status) {
            ("Complete", "True") => Some(Current),
            ("Failed", "True") => Some(Failed),
            ("Suspended", "True") if self.object.spec().get("suspend").is_true() => Some(Current),
            _ => None,
        });
        ended.unwrap_or_else(|| current_if(!self.status.get("startTime").str().is_empty()))
    }

    fn crd(&self) -> Kstatus {
        let decided = self.conditions.iter().find_map(|entry| match (entry.type_, entry.status) {
            ("NamesAccepted", "False") => Some(Failed),
            ("Established", "False") if entry.reason != "Installing" => Some(Failed),
            ("Established", "True") => Some(Current),
            _ => None,
        });
        decided.unwrap_or(InProgress)
    }
}

/// A time as Go reads RFC 3339, which is stricter than jiff.
fn go_time(text: &str) -> Option<Timestamp> {
    let fits = |text: &str, shape: &str| {
        let fits_one =
            |(byte, want): (u8, u8)| if want == b'0' { byte.is_ascii_digit() } else { byte == want };
        text.len() == shape.len() && text.bytes().zip(shape.bytes()).all(fits_one)
    };
    let (seconds, rest) = text.split_at_checked(19)?;
    let (fraction, offset) = rest.split_at(rest.find(['Z', '+', '-'])?);
    let digits = fraction.strip_prefix(['.', ',']);
    let valid = fits(seconds, "0000-00-00T00:00:00")
        && !seconds.ends_with("60")
        && (fraction.is_empty() || digits.is_some_and(|digits| digits.bytes().all(|b| b.is_ascii_digit())))
        && ["Z", "+00:00", "-00:00"].iter().any(|shape| fits(offset, shape));
    if !valid {
        return None;
    }
    // Go drops the digits beyond nanoseconds, and jiff's range ends a day before Go's.
    let parsed = [seconds, &fraction[..fraction.len().min(10)], offset].concat().parse().ok();
    parsed.or(seconds.starts_with("9999-12-3").then_some(Timestamp::MAX))
}
