//! `helm`: kstatus, by which Helm and Flux wait, doesn't say Current while the object is unwell.

use std::time::Duration;

use kube_conditions::health::{Health, Kstatus, Verdict};

use super::Advice;
use crate::{
    Outcome,
    record::{Span, Time, Trace},
    trial::{GRACE, MARGIN},
};

pub(super) const ADVICE: Advice = Advice {
    misled: "Whatever waits by kstatus, as helm --wait and Flux do, reports success for a release that doesn't work.",
    cure: "Whenever it is unwell, set a condition that kstatus reads: Ready=False, Reconciling=True or Stalled=True. \
           A phase, or a condition of another type, is not read.",
};

/// Why an object counts as unwell.
#[derive(Clone, Copy, PartialEq)]
enum Symptom {
    ByItsOwnStatus,
    PodsDown,
    ChildRefused,
    NoStatus,
}

impl Symptom {
    fn at(trace: &Trace, pods_down: &[Span], time: Time) -> Option<Self> {
        let verdict = &trace.sample()?.at(time).filter(|it| !it.is_deleting())?.verdict;
        let is_unwell = matches!(verdict.health(), Health::Progressing | Health::Degraded | Health::Failed);
        if is_unwell && verdict.reason() != Verdict::NO_STATUS {
            Some(Self::ByItsOwnStatus)
        } else if pods_down.iter().any(|span| span.contains(&time)) {
            Some(Self::PodsDown)
        } else if trace.refused.is_some_and(|refused| refused <= time) {
            Some(Self::ChildRefused)
        } else {
            is_unwell.then_some(Self::NoStatus)
        }
    }

    fn describe(self) -> &'static str {
        match self {
            Self::ByItsOwnStatus => "its own status said that it was unwell",
            Self::PodsDown => "none of its Pods was ready",
            Self::ChildRefused => "a child was refused",
            Self::NoStatus => "it had no status",
        }
    }
}

pub(crate) fn judge(traces: &[Trace], patience: Duration) -> Outcome {
    // `max_by_key` takes the last of equals, so reversing gives the first outcome of the worst grade.
    let worst = traces.iter().flat_map(|trace| judge_copy(trace, patience)).rev().max_by_key(|it| it.grade);
    worst.unwrap_or_else(|| Outcome::inconclusive("no check kept it unwell for longer than the patience"))
}

/// An outcome for each long stretch in which the copy was unwell, and for each in which kstatus missed that.
fn judge_copy(trace: &Trace, patience: Duration) -> Vec<Outcome> {
    let pods_down = trace.pods_down();
    let symptom = |time| Symptom::at(trace, &pods_down, time);
    let is_current =
        |time| trace.sample().and_then(|it| it.at(time)).is_some_and(|it| it.kstatus == Kstatus::Current);
    // The margin keeps a status that followed just within the patience from failing here.
    let is_long = |span: &Span| span.end - span.start > patience + MARGIN / 2;
    let missed = |span: Span| {
        let (symptom, length) = (symptom(span.start + patience)?, span.end - span.start);
        let message = format!("kstatus said Current while {}", symptom.describe());
        let timeline =
            trace.until(span.end).timeline(span.start, [(span.start, "kstatus says Current".to_owned())]);
        Some(match symptom {
            Symptom::ByItsOwnStatus => {
                Outcome::fail(format!("for {}s {message}", length.as_secs()), timeline)
            }
            _ if span.end < trace.now && length <= patience * GRACE => Outcome::late(message, length),
            _ => Outcome::overdue(message, length, timeline),
        })
    };
    let unwell = trace.spans(|time| symptom(time).is_some()).into_iter().filter(is_long);
    let unnoticed =
        trace.spans(|time| is_current(time) && symptom(time).is_some()).into_iter().filter(is_long);
    unwell
        .map(|_| Outcome::pass("kstatus didn't say Current while it was unwell"))
        .chain(unnoticed.filter_map(missed))
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        Grade,
        record::fixture::{Story, at},
    };

    fn grade(story: Story) -> Grade {
        judge(&[story.until(60.0)], at(20.0)).grade
    }

    #[test]
    fn a_failure_that_only_a_phase_tells_fails() {
        assert_eq!(grade(Story::new().status(1.0, json!({"phase": "Failed"}))), Grade::Fail);
    }

    #[test]
    fn a_first_status_may_take_as_long_as_the_patience() {
        assert_eq!(grade(Story::new().pod(1.0, "a", "Pending").red(19.0)), Grade::Pass);
    }

    #[test]
    fn a_status_that_follows_after_the_patience_is_only_late() {
        let crashed = Story::new().pod(1.0, "a", "Ready").green(2.0).pod(5.0, "a", "Crashed");
        assert_eq!(grade(crashed.clone().red(35.0)), Grade::Warn);
        assert_eq!(grade(crashed), Grade::Fail);
    }

    #[test]
    fn an_object_that_was_always_well_is_no_pass() {
        assert_eq!(grade(Story::new().green(1.0)), Grade::Inconclusive);
    }
}
