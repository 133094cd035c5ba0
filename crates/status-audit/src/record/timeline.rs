//! The short account of a trace that a failure shows.

use std::{collections::BTreeMap, time::Duration};

use super::{Time, Trace};
use crate::json::{items, text};

/// More lines than this from one source are cut in the middle.
const LINES_PER_LANE: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Lane {
    /// What the audit did.
    Audit,
    /// What was so.
    Fact,
    /// What status said.
    Status,
    /// What the operator logged.
    Log,
}

#[derive(Clone, Debug)]
pub(crate) struct Moment {
    /// Since the copy was created.
    pub(crate) after: Duration,
    pub(crate) lane: Lane,
    pub(crate) text: String,
}

type Entries = Vec<(Time, String)>;

impl Trace {
    /// What happened from `since` on, and the state just before. `facts` are the check's own.
    pub(crate) fn timeline(
        &self,
        since: Time,
        facts: impl IntoIterator<Item = (Time, String)>,
    ) -> Vec<Moment> {
        let verdicts = self.sample_versions().map(|it| (it.at, it.verdict.to_string())).collect();
        let mut said = shorten(verdicts, since);
        if said.last().is_some_and(|(at, _)| self.now > *at + Duration::from_secs(1)) {
            said.push((self.now, "the same".to_owned()));
        }
        let lanes = [
            (Lane::Audit, self.actions.clone()),
            (Lane::Fact, shorten(self.pod_states(), since)),
            (Lane::Fact, facts.into_iter().collect()),
            (Lane::Status, said),
        ];
        let mut entries: Vec<_> = lanes
            .into_iter()
            .flat_map(|(lane, all)| all.into_iter().map(move |(at, text)| (at, lane, text)))
            .collect();
        entries.sort_by_key(|(at, lane, _)| (*at, *lane));
        let moment =
            |(at, lane, text): (Time, _, _)| Moment { after: at.saturating_sub(self.start()), lane, text };
        entries.into_iter().map(moment).collect()
    }

    /// The Pods by state, as in `Pods: 1 CrashLoopBackOff, 2 ready`, after each burst of changes.
    fn pod_states(&self) -> Entries {
        let pods = self.pods();
        let mut times: Vec<_> =
            pods.iter().flat_map(|pod| pod.versions().map(|it| it.at).chain(pod.gone)).collect();
        times.sort();
        let is_calm_after = |index: usize| {
            times.get(index + 1).is_none_or(|next| *next - times[index] > Duration::from_millis(500))
        };
        let describe = |time: Time| {
            let mut counts = BTreeMap::<_, usize>::new();
            for pod in pods.iter().filter_map(|pod| pod.at(time)) {
                let status = &pod.json["status"];
                let waiting = items(&status["containerStatuses"])
                    .find_map(|it| it["state"]["waiting"]["reason"].as_str());
                let state =
                    if pod.is_ready_pod() { "ready" } else { waiting.unwrap_or(text(&status["phase"])) };
                *counts.entry(state).or_default() += 1;
            }
            let states: Vec<_> = counts.iter().map(|(state, count)| format!("{count} {state}")).collect();
            (time, format!("Pods: {}", if states.is_empty() { "none".to_owned() } else { states.join(", ") }))
        };
        (0..times.len()).filter(|index| is_calm_after(*index)).map(|index| describe(times[index])).collect()
    }
}

/// Drops repetitions, what was already over at `since`, and the middle of a long list.
fn shorten(mut entries: Entries, since: Time) -> Entries {
    entries.dedup_by(|later, earlier| later.1 == earlier.1);
    let earlier = entries.partition_point(|(at, _)| *at <= since);
    entries.drain(..earlier.saturating_sub(1));
    if entries.len() > LINES_PER_LANE {
        entries.drain(LINES_PER_LANE / 2..entries.len() - LINES_PER_LANE / 2);
    }
    entries
}
