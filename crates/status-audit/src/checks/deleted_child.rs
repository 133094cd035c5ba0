//! `deleted-child`: it doesn't stay green without a child that was deleted. Each kind of child has its own copy.

use anyhow::{Context, Result};
use futures::future::join_all;
use kube::api::DeleteParams;

use super::{Advice, Check};
use crate::{
    Outcome,
    record::{Object, Time, Trace},
    stage::Stage,
    trial::Trial,
};

pub(super) const ADVICE: Advice = Advice {
    misled: "After a slip of kubectl or a GitOps prune, a part is missing and nobody is told.",
    cure: "Watch each kind that it owns, and create what is missing in every reconcile.",
};

pub(crate) async fn run(stage: &Stage<'_>, control: &Trace) -> Outcome {
    Outcome::of_trials(
        join_all(control.child_of_each_kind().into_iter().map(|like| delete(stage, like))).await,
    )
}

async fn delete(stage: &Stage<'_>, like: &Object) -> Result<Outcome> {
    if like.latest().has_completed() {
        return Ok(Outcome::skipped(format!("its {} has done its work, and may go", like.kind())));
    }
    let trial = Trial::settled(stage, Check::DeletedChild).await?;
    let before = trial.trace();
    let child = before.child_of_each_kind().into_iter().find(|it| it.is_of_kind(like));
    let child = child.with_context(|| format!("this copy got no {}", like.kind()))?;
    let deleted = trial.note(format!("deleted {}", child.label()));
    trial.delete(&child.latest().json, &DeleteParams::background()).await?;
    let is_decided = |trace: &Trace| {
        let is_held = trace.object(child.uid()).is_some_and(|it| it.gone.is_none());
        replaced_at(trace, child, deleted).is_some() || (trace.is_overdue && (is_held || !trace.is_green()))
    };
    trial.wait_for(deleted, is_decided).await;
    Ok(judge(&trial.trace(), child, deleted))
}

/// When another of its kind came. Its name may be a generated one.
fn replaced_at(trace: &Trace, child: &Object, deleted: Time) -> Option<Time> {
    trace.children().filter(|it| it.is_of_kind(child)).map(|it| it.first().at).find(|born| *born > deleted)
}

fn judge(trace: &Trace, child: &Object, deleted: Time) -> Outcome {
    let (label, kind) = (child.label(), child.kind());
    match (replaced_at(trace, child, deleted), trace.object(child.uid()).and_then(|it| it.gone)) {
        (Some(replaced), _) => Outcome::followed(format!("its {kind} came back"), replaced - deleted, trace),
        (None, None) => Outcome::inconclusive(format!("a finalizer kept {label} from going")),
        (None, Some(gone)) if trace.is_green() => {
            let timeline =
                trace.timeline(deleted, [(gone, format!("{label} is gone, and doesn't come back"))]);
            Outcome::overdue(format!("it is green, and {label} stays away"), trace.now - gone, timeline)
        }
        (None, Some(_)) => Outcome::pass(format!("it stopped being green without its {kind}"))
            .took(trace.last_green_change().saturating_sub(deleted)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        Grade,
        record::fixture::{Story, at},
    };

    fn grade(after: impl Fn(Story) -> Story) -> Grade {
        let trace = after(Story::new().pod(1.0, "a", "Ready").green(2.0)).until(30.0);
        judge(&trace, trace.children().next().unwrap(), at(5.0)).grade
    }

    #[test]
    fn a_replacement_may_have_another_name() {
        assert_eq!(grade(|story| story.gone(5.1, "Pod/a").pod(6.0, "b", "Ready")), Grade::Pass);
    }

    #[test]
    fn a_status_that_admits_to_the_loss_passes() {
        assert_eq!(grade(|story| story.gone(5.1, "Pod/a").red(6.0)), Grade::Pass);
    }

    #[test]
    fn a_child_that_never_went_proves_nothing() {
        assert_eq!(grade(|story| story), Grade::Inconclusive);
    }
}
