//! Rules on how an object's status changes over time.

use std::collections::{BTreeMap, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};

use k8s_openapi::jiff::{SignedDuration, Timestamp};

use super::entries::is_in_future;
use super::{Finding, lists, rules};
use crate::health::json::Json;
use crate::health::{KindInfo, ObjectView, Verdict};
use crate::model::names;

const WRITE_LOOP: Rate = Rate { count: 30, within: SignedDuration::from_secs(10) };
const FLAPPING: Rate = Rate { count: 6, within: SignedDuration::from_secs(60) };
/// Bounds what is remembered of an object that invents new condition types without end.
const MAX_REPORTED_PER_RULE: usize = 32;

/// Judges the versions of one object, in the order in which a watch delivers them.
///
/// It keeps no version, so its size doesn't grow with the length of the watch. An object with another
/// uid starts it afresh.
///
/// ```
/// use k8s_openapi::jiff::Timestamp;
/// use kube_conditions::{health::ObjectView, lint::History};
///
/// let (mut history, mut findings) = (History::new(), Vec::new());
/// for pass in 0..100 {
///     let version = serde_json::json!({"kind": "Bucket", "status": {"phase": "Ready", "passes": pass}});
///     findings.extend(history.observe(&ObjectView::of(&version), None, Timestamp::UNIX_EPOCH));
/// }
/// assert_eq!(findings.len(), 1);
/// assert_eq!(findings[0].rule().id(), "write-loop");
/// ```
#[derive(Clone, Debug, Default)]
pub struct History {
    uid: Option<String>,
    /// Digests of the last version's spec and status.
    spec: Option<u64>,
    status: Option<u64>,
    writes: Recent,
    conditions: BTreeMap<String, Track>,
    reported: BTreeMap<&'static str, Vec<String>>,
}

#[derive(Clone, Debug)]
struct Track {
    status: String,
    /// `None` where a change of the time would prove nothing.
    transition_time: Option<Timestamp>,
    changes: Recent,
}

impl History {
    /// A history with no version yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes the next version and the time at which it was seen, and returns the findings that are new.
    ///
    /// Those of [`check`](super::check) on this version are among them. A rule reports each condition once.
    pub fn observe(
        &mut self,
        version: &ObjectView<'_>,
        kind: Option<&KindInfo>,
        seen_at: Timestamp,
    ) -> Vec<Finding> {
        self.observe_with_verdict(version, kind, &version.health_with(kind), seen_at)
    }

    /// As [`observe`](Self::observe), with the caller's own verdict on the version.
    pub fn observe_with_verdict(
        &mut self,
        version: &ObjectView<'_>,
        kind: Option<&KindInfo>,
        verdict: &Verdict,
        seen_at: Timestamp,
    ) -> Vec<Finding> {
        if self.uid.as_deref() != version.uid() {
            *self = Self { uid: version.uid().map(str::to_owned), ..Self::default() };
        }
        let mut findings = super::check_with_verdict(version, kind, verdict, seen_at);
        let spec = Some(digest((version.generation(), version.spec().text())));
        let status = Some(digest(version.status().text()));
        let same_spec = std::mem::replace(&mut self.spec, spec) == spec;
        let same_status = std::mem::replace(&mut self.status, status) == status;
        if !same_spec {
            self.writes = Recent::default();
        } else if !same_status && self.writes.reaches(WRITE_LOOP, seen_at) {
            let Rate { count, within } = WRITE_LOOP;
            let problem =
                format!("was written {count} times within {} s, with no change of spec", within.as_secs());
            findings.push(rules::WRITE_LOOP.found_on("status", problem));
        }
        self.follow_conditions(version, same_spec, seen_at, &mut findings);
        findings.retain(|finding| self.is_unreported(finding));
        findings
    }

    /// Says that versions may have been missed, as after a new list or between two polls. A condition may
    /// have changed and changed back meanwhile, so the next version's times are not held against it.
    pub fn gap(&mut self) {
        self.conditions.values_mut().for_each(|track| track.transition_time = None);
    }

    fn follow_conditions(
        &mut self,
        version: &ObjectView<'_>,
        same_spec: bool,
        seen_at: Timestamp,
        findings: &mut Vec<Finding>,
    ) {
        let mut entries = BTreeMap::<_, Option<Json<'_>>>::new();
        for list in lists::all(version).filter(|list| list.entry.as_ref().is_none_or(|entry| entry.is_keyed))
        {
            for entry in list.conditions.items() {
                // Of duplicates, none can be said to continue an earlier entry.
                let subject = list.subject(entry.get("type").str());
                entries.entry(subject).and_modify(|only| *only = None).or_insert(Some(entry));
            }
        }
        let mut earlier = std::mem::take(&mut self.conditions);
        for (subject, entry) in entries.into_iter().filter_map(|(subject, entry)| Some((subject, entry?))) {
            let (status, time) = (entry.get("status").text(), entry.get("lastTransitionTime"));
            // A schema's default has a made-up time, and mending a wrong time is no fault.
            let transition_time =
                time.as_time().filter(|&at| at > Timestamp::UNIX_EPOCH && !is_in_future(time, seen_at));
            let mut track = Track { status: status.to_owned(), transition_time, changes: Recent::default() };
            if let Some(before) = earlier.remove(&subject) {
                if same_spec {
                    track.changes = before.changes;
                }
                let may_flip =
                    [names::ASYNC_OPERATION, names::RECONCILING].contains(&entry.get("type").str());
                let times = before.transition_time.zip(transition_time);
                if before.status == status {
                    if let Some((from, to)) = times.filter(|(from, to)| from != to) {
                        let problem =
                            format!("kept its status, but its lastTransitionTime moved from {from} to {to}");
                        findings.push(rules::TIME_WITHOUT_TRANSITION.found_on(&subject, problem));
                    }
                } else if same_spec && !may_flip && track.changes.reaches(FLAPPING, seen_at) {
                    let problem = format!(
                        "changed its status {} times within a minute and one generation",
                        FLAPPING.count
                    );
                    findings.push(rules::FLAPPING.found_on(&subject, problem));
                }
            }
            self.conditions.insert(subject, track);
        }
    }

    fn is_unreported(&mut self, finding: &Finding) -> bool {
        let subjects = self.reported.entry(finding.rule().id()).or_default();
        let is_unreported = subjects.len() < MAX_REPORTED_PER_RULE && !subjects.contains(&finding.subject);
        if is_unreported {
            subjects.push(finding.subject.clone());
        }
        is_unreported
    }
}

fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

#[derive(Clone, Copy)]
struct Rate {
    count: usize,
    within: SignedDuration,
}

/// The last few times at which something happened.
#[derive(Clone, Debug, Default)]
struct Recent(VecDeque<Timestamp>);

impl Recent {
    /// Notes one more, and says whether they now come at this rate.
    fn reaches(&mut self, rate: Rate, now: Timestamp) -> bool {
        if self.0.len() == rate.count {
            self.0.pop_front();
        }
        self.0.push_back(now);
        self.0.len() == rate.count && now.duration_since(self.0[0]) <= rate.within
    }
}
