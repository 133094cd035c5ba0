//! `settles`: a copy that gets no trouble turns green. It is the control for all other checks.

use anyhow::{Result, bail};
use kube_conditions::health::Health;

use super::{Advice, Check};
use crate::{
    Grade, Outcome,
    operator::Operator,
    record::{Lane, Moment, Trace},
    stage::Stage,
    stand_ins::Tasks,
    trial::Trial,
};

pub(super) const ADVICE: Advice = Advice {
    misled: "Whoever waits for it times out.",
    cure: "Set Ready=True once the children are well. If the status does say so in words of its own, give a rule \
           with --rules. If the operator waits for an object, give that with --with.",
};

const LOG_LINES: usize = 5;

/// Gives the control too. An error means that the operator can't be audited as it was started.
pub(crate) async fn run<'a>(stage: &'a Stage<'a>) -> Result<(Trial<'a>, Outcome)> {
    let first = Trial::prepare(stage, Check::Settles).await?;
    first.create_sample().await?;
    if first.settle().await {
        let outcome = judge(&first.trace());
        return Ok((first, outcome));
    }
    if let Some(operator) = &stage.operator {
        ensure_in_reach(stage, operator, &first.namespace)?;
    }

    // Try a second copy. Some operators lose an object now and then, and some wait for the end of Pods that the audit
    // kept running.
    let waits_for_end = first
        .trace()
        .pods()
        .iter()
        .map(|pod| pod.latest())
        .any(|pod| pod.is_ready_pod() && Tasks::AllThatMayEnd.include(&pod.json));
    let tasks = if waits_for_end { Tasks::AllThatMayEnd } else { Tasks::OfJobs };
    let second = Trial::prepare(stage, Check::Settles).await?.with_tasks(tasks);
    second.create_sample().await?;
    let is_green = second.settle().await;
    let mut outcome = judge(&second.trace());
    match &stage.operator {
        _ if is_green && waits_for_end => {
            _ = stage.tasks.set(tasks);
            // Let the first copy finish too, or `helm` would blame the operator for the audit's wrong guess.
            let first = first.with_tasks(tasks);
            first.settle().await;
        }
        _ if is_green && !first.trace().is_green() => {
            let message = format!("a second copy turned green, but the first is {}", first.trace().verdict());
            (outcome.grade, outcome.message) = (Grade::Warn, message);
        }
        Some(operator) if !is_green => {
            let (log, trace) = (stage.secrets().redact(&operator.log().await), second.trace());
            let lines: Vec<_> = log.lines().collect();
            let moment = |&line: &&str| Moment {
                after: trace.now - trace.start(),
                lane: Lane::Log,
                text: line.to_owned(),
            };
            outcome.timeline.extend(lines[lines.len().saturating_sub(LOG_LINES)..].iter().map(moment));
        }
        _ => {}
    }
    Ok((second, outcome))
}

fn ensure_in_reach(stage: &Stage<'_>, operator: &Operator, namespace: &str) -> Result<()> {
    let watched = stage.watched_namespaces(operator)?;
    if watched.is_empty() || watched.iter().any(|it| it.as_ref().is_none_or(|it| it == namespace)) {
        return Ok(());
    }
    let names: Vec<_> = watched.into_iter().flatten().collect();
    bail!(
        "the operator looks for {} only in the namespace {}: start it so that it watches all namespaces",
        stage.manifests.kind.kind,
        names.join(", ")
    )
}

fn judge(trace: &Trace) -> Outcome {
    if trace.is_green() {
        return Outcome::pass("it turned green").took(trace.last_green_change() - trace.start());
    }
    let mut owned = trace.owned().into_iter().filter(|it| it.gone.is_none());
    let unwell = owned.find(|it| it.latest().verdict.health() != Health::Healthy);
    let fact = unwell.map(|it| (it.latest().at, format!("{} is {}", it.label(), it.latest().verdict)));
    let what = if trace.is_visited || trace.children().next().is_some() {
        format!("it didn't turn green, and is {}", trace.verdict())
    } else {
        "it didn't turn green, and the operator sent no request about it".to_owned()
    };
    Outcome::overdue(what, trace.now - trace.start(), trace.timeline(trace.start(), fact))
}
