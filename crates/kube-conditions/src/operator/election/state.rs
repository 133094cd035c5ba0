//! What a process may do about the Lease that it has seen. No I/O.

use crate::model::names::KINDS_ANNOTATION;
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::MicroTime, jiff::Timestamp};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use std::time::Duration;
use tokio::time::Instant;

const LONGEST_DURATION: Duration = Duration::from_secs(24 * 3600);
/// Leaves room for a digest within the 253 bytes of a name.
const LONGEST_STEM: usize = 240;

/// client-go's three durations.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LeaseTiming {
    pub(crate) duration: Duration,
    pub(crate) renew_deadline: Duration,
    pub(crate) retry_period: Duration,
}

/// One process's view of the election.
pub(crate) struct Election {
    pub(super) identity: String,
    /// Each as `Kind.group`.
    kinds: Vec<String>,
    pub(super) timing: LeaseTiming,
    known: KnownLease,
}

/// The Lease as of the last reply.
struct KnownLease {
    /// `None` if there is no Lease. The other fields then describe the last one that existed.
    version: Option<String>,
    spec: Value,
    kinds: String,
    changed_at: Instant,
}

/// How to get the Lease, or to keep it.
#[derive(Debug, PartialEq)]
pub(super) enum Claim {
    /// Another process may work until then.
    Wait(Instant),
    Create(Value),
    Patch(Value),
}

impl Default for LeaseTiming {
    fn default() -> Self {
        let seconds = Duration::from_secs;
        Self { duration: seconds(15), renew_deadline: seconds(10), retry_period: seconds(2) }
    }
}

impl LeaseTiming {
    pub(crate) fn is_valid(&self) -> bool {
        [Duration::ZERO, self.retry_period, self.renew_deadline, self.duration, LONGEST_DURATION]
            .is_sorted_by(|shorter, longer| shorter < longer)
    }

    /// Half the renew deadline, so that one request that hangs leaves time for another.
    pub(super) fn request_timeout(&self) -> Duration {
        self.renew_deadline / 2
    }
}

impl Election {
    pub(crate) fn new(identity: String, kinds: Vec<String>, timing: LeaseTiming, now: Instant) -> Self {
        let known = KnownLease { version: None, spec: Value::Null, kinds: String::new(), changed_at: now };
        Self { identity, kinds, timing, known }
    }

    /// Takes in a reply. A Lease that has gone may have been renewed just before, so that counts as a change.
    pub(super) fn observe(&mut self, lease: Option<&Value>, now: Instant) {
        let known = &mut self.known;
        let Some(lease) = lease else {
            if known.version.take().is_some() {
                known.changed_at = now;
            }
            return;
        };
        if lease["spec"] != known.spec {
            (known.spec, known.changed_at) = (lease["spec"].clone(), now);
        }
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        known.version = Some(text(&lease["metadata"]["resourceVersion"]));
        known.kinds = text(&lease["metadata"]["annotations"][KINDS_ANNOTATION]);
    }

    pub(super) fn holder(&self) -> Option<&str> {
        self.known.spec["holderIdentity"].as_str().filter(|holder| !holder.is_empty())
    }

    pub(super) fn is_ours(&self) -> bool {
        self.holder() == Some(&self.identity)
    }

    /// What the holder reconciles, if it says so and one of our kinds is not among them.
    pub(super) fn other_kinds(&self) -> Option<&str> {
        let theirs = &self.known.kinds;
        let lacks_one = self.kinds.iter().any(|ours| !theirs.split(',').any(|kind| kind == ours));
        (!theirs.is_empty() && lacks_one).then_some(theirs)
    }

    /// How to take or renew the Lease now. `wall_clock` goes into its timestamps, and decides nothing.
    pub(super) fn claim(&self, name: &str, now: Instant, wall_clock: Timestamp) -> Claim {
        let stated = self.known.spec["leaseDurationSeconds"].as_u64().map(Duration::from_secs);
        let runs_out = self.known.changed_at + stated.unwrap_or(self.timing.duration).min(LONGEST_DURATION);
        if self.holder().is_some() && !self.is_ours() && now < runs_out {
            return Claim::Wait(runs_out);
        }
        let renewed = json!(MicroTime(wall_clock));
        let mut lease = json!({
            "metadata": {"annotations": {KINDS_ANNOTATION: self.kinds.join(",")}},
            "spec": {
                "holderIdentity": self.identity,
                "leaseDurationSeconds": self.timing.duration.as_secs_f64().ceil() as u32,
                "acquireTime": if self.is_ours() { &self.known.spec["acquireTime"] } else { &renewed },
                "renewTime": renewed,
            },
        });
        match &self.known.version {
            Some(version) => {
                lease["metadata"]["resourceVersion"] = version.as_str().into();
                Claim::Patch(lease)
            }
            None => {
                lease["metadata"]["name"] = name.into();
                Claim::Create(lease)
            }
        }
    }

    /// The patch that lets another process take the Lease at once. `None` if we don't hold it.
    pub(super) fn release(&self, wall_clock: Timestamp) -> Option<Value> {
        if !self.is_ours() {
            return None;
        }
        let version = self.known.version.as_ref()?;
        Some(json!({
            "metadata": {"resourceVersion": version},
            "spec": {"holderIdentity": null, "leaseDurationSeconds": 1, "renewTime": MicroTime(wall_clock)},
        }))
    }
}

/// The operator's name as a valid name of an object. A digest is added for a shard, or if the name had to
/// be changed, so that different operators never share a Lease.
pub(crate) fn default_name(operator: &str, namespaces: &[String], labels: Option<&str>) -> String {
    let lowercase = operator.to_ascii_lowercase();
    let parts = lowercase
        .split('.')
        .map(|part| part.replace(|it: char| !it.is_ascii_alphanumeric(), "-").trim_matches('-').to_owned());
    let mut stem = parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join(".");
    stem.truncate(LONGEST_STEM);
    let stem = Some(stem.trim_end_matches(['.', '-'])).filter(|stem| !stem.is_empty()).unwrap_or("operator");
    if stem == operator && namespaces.is_empty() && labels.is_none() {
        return stem.to_owned();
    }
    let digest = Sha256::digest(json!([operator, namespaces, labels]).to_string());
    format!("{stem}-{}", &format!("{digest:x}")[..8])
}
