//! `quiet`: its status and its children hold still when it is left alone. The control is such a copy.

use std::time::Duration;

use serde_json::{Value, json};

use super::Advice;
use crate::{
    Outcome, json,
    record::{Object, Time, Trace, Version},
    trial::Trial,
};

pub(super) const ADVICE: Advice = Advice {
    misled: "Each write wakes every watcher, and loads etcd. Real changes drown among them.",
    cure: "Write only when something has changed. Keep times and counters out of status and children, and sort lists.",
};

/// How many of the last changes the timeline shows. With fewer, it can't be said to keep changing.
const EVIDENCE: usize = 3;

pub(crate) async fn run(control: &Trial<'_>, patience: Duration) -> Outcome {
    let since = control.trace().now;
    loop {
        let trace = control.trace();
        match judge(&trace, since, patience) {
            Some(outcome) => return outcome,
            None => tokio::time::sleep(Duration::from_secs(1)).await,
        }
    }
}

/// `None` while it is too early to say. Late steps of a slow operator are no fault, as long as they end.
fn judge(trace: &Trace, since: Time, patience: Duration) -> Option<Outcome> {
    let changes = changes(trace, since);
    let last = changes.last().map_or(since, |change| change.at);
    if trace.now >= last + patience {
        return Some(Outcome::pass(format!("nothing changed for {}s", (trace.now - last).as_secs())));
    }
    if last < since + patience * 2 || changes.len() < EVIDENCE {
        return None;
    }
    let facts: Vec<_> = changes[changes.len() - EVIDENCE..].iter().map(|it| (it.at, it.describe())).collect();
    let (count, seconds, example) = (changes.len(), (trace.now - since).as_secs(), &facts[EVIDENCE - 1].1);
    let message = format!("left alone, it had {count} changes in {seconds}s. In the last, {example}");
    Some(Outcome::fail(message, trace.timeline(last, facts)))
}

struct Change<'a> {
    at: Time,
    object: &'a Object,
    /// What is compared of the version before and the one after, unless the object was created.
    states: Option<[Value; 2]>,
}

impl Change<'_> {
    fn describe(&self) -> String {
        match &self.states {
            Some([old, new]) => {
                format!("{} changed in {}", self.object.label(), json::first_difference(old, new))
            }
            None => format!("{} was created", self.object.label()),
        }
    }
}

/// The changes of the copy's status and of its children, oldest first. A child's status is left out, since another
/// controller writes it.
fn changes(trace: &Trace, since: Time) -> Vec<Change<'_>> {
    let mut changes = Vec::new();
    for object in trace.sample().into_iter().chain(trace.children()) {
        let state = |version: &Version| {
            if object.uid() == trace.sample_uid {
                return json!({"status": version.json["status"]});
            }
            let (mut state, metadata) = (json::content(&version.json), &version.json["metadata"]);
            state["metadata"] = json!({"labels": metadata["labels"], "annotations": metadata["annotations"]});
            state
        };
        if object.first().at > since {
            changes.push(Change { at: object.first().at, object, states: None });
        }
        for (old, new) in object.versions().zip(object.versions().skip(1)).filter(|(_, new)| new.at > since) {
            let states = [state(old), state(new)];
            if states[0] != states[1] {
                changes.push(Change { at: new.at, object, states: Some(states) });
            }
        }
    }
    changes.sort_by_key(|change| change.at);
    changes
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        Grade,
        record::fixture::{Story, at},
    };

    fn grade(writes: &[f64], now: f64) -> Option<Grade> {
        let write =
            |story: Story, time: &f64| story.child(*time, "ConfigMap/a", json!({"data": {"time": time}}));
        let trace = writes.iter().fold(Story::new().green(1.0), write).until(now);
        judge(&trace, at(2.0), at(20.0)).map(|outcome| outcome.grade)
    }

    #[test]
    fn late_steps_that_come_to_an_end_pass() {
        assert_eq!(grade(&[1.0, 10.0, 20.0, 30.0], 45.0), None);
        assert_eq!(grade(&[1.0, 10.0, 20.0, 30.0], 50.0), Some(Grade::Pass));
    }

    #[test]
    fn a_slow_heartbeat_in_a_child_fails() {
        assert_eq!(grade(&[1.0, 16.0, 31.0, 46.0], 47.0), Some(Grade::Fail));
    }
}
