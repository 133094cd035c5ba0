//! One recorded object, with all its versions.

use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use kube_conditions::health::{Health, KindInfo, Kstatus, ObjectView, Verdict};
use kubectl_conditions::shared::Rules;
use serde_json::Value;

use super::Time;
use crate::{
    json::{self, items, text},
    manifests,
};

/// Reads health, by the user's rules and the sample's CRD.
pub(crate) struct Reader {
    pub(crate) rules: &'static Rules,
    pub(crate) kind_info: Option<KindInfo>,
}

impl Reader {
    pub(crate) fn read(&self, mut json: Value, at: Time) -> Version {
        let (view, seen) = (ObjectView::of(&json), Timestamp::now());
        // With the CRD of a kind that lacks the status subresource, an object that has no status yet would read as
        // healthy. So the CRD counts only once there is a status.
        let has_status = json["status"].as_object().is_some_and(|status| !status.is_empty());
        let kind_info = self.kind_info.as_ref().filter(|info| has_status && Some(info.kind()) == view.kind());
        let (verdict, kstatus) = (self.rules.judge(&view, kind_info), view.kstatus(seen));
        json::remove(&mut json, "/metadata", "managedFields");
        Version { at, seen, json, verdict, kstatus, follows_gap: false }
    }
}

pub(crate) struct Version {
    pub(crate) at: Time,
    pub(crate) seen: Timestamp,
    pub(crate) json: Value,
    pub(crate) verdict: Verdict,
    pub(crate) kstatus: Kstatus,
    /// Whether it came from a new list, so that versions before it may be missing.
    pub(crate) follows_gap: bool,
}

impl Version {
    pub(crate) fn is_green(&self) -> bool {
        self.verdict.health() == Health::Healthy
    }

    pub(crate) fn is_deleting(&self) -> bool {
        !self.json["metadata"]["deletionTimestamp"].is_null()
    }

    /// Whether it is a Pod that runs and is ready.
    pub(crate) fn is_ready_pod(&self) -> bool {
        !self.is_deleting() && self.json["kind"] == "Pod" && self.has_condition("Ready")
    }

    /// Whether it is a Pod or a Job that has done its work.
    pub(crate) fn has_completed(&self) -> bool {
        match text(&self.json["kind"]) {
            "Pod" => self.json["status"]["phase"] == "Succeeded",
            "Job" => self.has_condition("Complete"),
            _ => false,
        }
    }

    pub(crate) fn owner_uids(&self) -> impl Iterator<Item = &str> {
        items(&self.json["metadata"]["ownerReferences"]).map(|owner| text(&owner["uid"]))
    }

    fn has_condition(&self, type_: &str) -> bool {
        items(&self.json["status"]["conditions"]).any(|it| it["type"] == type_ && it["status"] == "True")
    }
}

/// An object that was made again under the same name is another one.
#[derive(Clone)]
pub(crate) struct Object {
    /// Never empty.
    versions: Vec<Arc<Version>>,
    /// The uids of all that ever owned it.
    owners: Vec<String>,
    pub(crate) gone: Option<Time>,
    /// When it appeared, or last got another health, reason or finalizer. An operator that polls needs an interval
    /// for each such step.
    pub(super) progressed: Time,
}

impl Object {
    pub(super) fn new(first: Version) -> Self {
        let owners = first.owner_uids().map(str::to_owned).collect();
        Self { progressed: first.at, versions: vec![first.into()], owners, gone: None }
    }

    pub(super) fn push(&mut self, version: Version) {
        fn progress(version: &Version) -> (Health, &str, &Value) {
            (version.verdict.health(), version.verdict.reason(), &version.json["metadata"]["finalizers"])
        }
        if progress(self.latest()) != progress(&version) {
            self.progressed = version.at;
        }
        for owner in version.owner_uids() {
            if !self.was_owned_by(owner) {
                self.owners.push(owner.to_owned());
            }
        }
        self.versions.push(version.into());
    }

    /// The object as it was known at `time`, if it had appeared by then.
    pub(super) fn until(&self, time: Time) -> Option<Self> {
        let versions: Vec<_> = self.versions.iter().take_while(|it| it.at <= time).cloned().collect();
        let gone = self.gone.filter(|at| *at <= time);
        (!versions.is_empty()).then(|| Self { versions, gone, ..self.clone() })
    }

    pub(crate) fn versions(&self) -> impl DoubleEndedIterator<Item = &Version> + Clone {
        self.versions.iter().map(Arc::as_ref)
    }

    pub(crate) fn first(&self) -> &Version {
        &self.versions[0]
    }

    pub(crate) fn latest(&self) -> &Version {
        &self.versions[self.versions.len() - 1]
    }

    /// The version that stood at `time`, if the object existed then.
    pub(crate) fn at(&self, time: Time) -> Option<&Version> {
        if self.gone.is_some_and(|gone| gone <= time) {
            return None;
        }
        self.versions[..self.versions.partition_point(|it| it.at <= time)].last().map(Arc::as_ref)
    }

    pub(crate) fn uid(&self) -> &str {
        text(&self.first().json["metadata"]["uid"])
    }

    pub(crate) fn kind(&self) -> &str {
        text(&self.first().json["kind"])
    }

    pub(crate) fn name(&self) -> &str {
        text(&self.first().json["metadata"]["name"])
    }

    /// `Kind/name`.
    pub(crate) fn label(&self) -> String {
        manifests::label(&self.first().json)
    }

    pub(crate) fn is_of_kind(&self, other: &Self) -> bool {
        self.kind() == other.kind() && self.first().json["apiVersion"] == other.first().json["apiVersion"]
    }

    pub(super) fn was_owned_by(&self, uid: &str) -> bool {
        self.owners.iter().any(|owner| owner == uid)
    }
}
