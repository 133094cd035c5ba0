//! Which checks run, and in what order.

use std::{collections::BTreeMap, sync::Mutex};

use anyhow::{Result, ensure};
use clap::ValueEnum;
use futures::future::join_all;
use indicatif::ProgressBar;

use crate::{
    Check, Grade, Outcome,
    checks::{
        deleted_child, deletion, early_green, edit, helm, lint, orphan, outage, quiet, refused_child,
        restart, secrets, settles, stranger, unseen_edit,
    },
    record::Trace,
    stage::Stage,
    trial::Trial,
};

/// The checks that only look at what the others recorded.
const OBSERVERS: [Check; 3] = [Check::Secrets, Check::Helm, Check::Lint];
/// The checks that leave the sample unwell, without which the observers would see little.
const TROUBLES: [Check; 3] = [Check::EarlyGreen, Check::Outage, Check::RefusedChild];

pub(crate) struct Selection {
    reported: Vec<Check>,
    skipped: Vec<Check>,
}

impl Selection {
    pub(crate) fn new(only: &[Check], skip: &[Check]) -> Result<Self> {
        let mut reported = Check::value_variants().to_vec();
        reported.retain(|check| (only.is_empty() || only.contains(check)) && !skip.contains(check));
        ensure!(!reported.is_empty(), "--only and --skip leave no check to run");
        Ok(Self { reported, skipped: skip.to_vec() })
    }

    fn reports(&self, check: Check) -> bool {
        self.reported.contains(&check)
    }

    fn runs(&self, check: Check) -> bool {
        let feeds_observer = TROUBLES.contains(&check) && OBSERVERS.iter().any(|it| self.reports(*it));
        self.reports(check) || (feeds_observer && !self.skipped.contains(&check))
    }
}

/// The outcomes so far.
struct Scoreboard<'a> {
    selection: &'a Selection,
    progress: &'a ProgressBar,
    outcomes: Mutex<BTreeMap<Check, Outcome>>,
}

impl Scoreboard<'_> {
    fn enter(&self, check: Check, outcome: impl Into<Outcome>) {
        let Ok(mut outcomes) = self.outcomes.lock() else { return };
        if self.selection.reports(check) {
            outcomes.insert(check, outcome.into());
        }
        let all = &self.selection.reported;
        let open: Vec<_> = all.iter().filter(|it| !outcomes.contains_key(it)).map(Check::to_string).collect();
        let failed = outcomes.values().filter(|it| it.grade == Grade::Fail).count();
        let (done, total) = (outcomes.len(), all.len());
        self.progress
            .set_message(format!("{done} of {total} done, {failed} failed; to come: {}", open.join(", ")));
    }
}

pub(crate) async fn run(
    stage: &Stage<'_>,
    selection: &Selection,
    progress: &ProgressBar,
) -> Result<BTreeMap<Check, Outcome>> {
    progress.set_message(format!("waiting for {} to turn green", stage.manifests.label()));
    let (control, settled) = settles::run(stage).await?;
    if settled.grade == Grade::Fail {
        let no_control = || Outcome::inconclusive("the control never turned green");
        let mut outcomes: BTreeMap<_, _> =
            selection.reported.iter().map(|check| (*check, no_control())).collect();
        // Also under `--only`, or an audit that has checked nothing would succeed.
        if !selection.skipped.contains(&Check::Settles) {
            outcomes.insert(Check::Settles, settled);
        }
        return Ok(outcomes);
    }
    let board = Scoreboard { selection, progress, outcomes: Mutex::default() };
    board.enter(Check::Settles, settled);

    let settled_control = control.trace();
    _ = stage.kinds_of_children.set(settled_control.child_of_each_kind().len());
    let side_by_side = Check::value_variants().iter().filter(|check| selection.runs(**check));
    let (_, unseen, restarted) = tokio::join!(
        join_all(side_by_side.map(|check| run_side_by_side(
            *check,
            stage,
            &control,
            &settled_control,
            &board
        ))),
        copy_for_stop(Check::UnseenEdit, stage, &board),
        copy_for_stop(Check::Restart, stage, &board),
    );
    // While the audit keeps the operator stopped, no status can be expected to follow.
    board.enter(Check::Helm, helm::judge(&stage.recorder.all(), stage.patience));

    if let Some(operator) = &stage.operator {
        let killed = restarted.as_ref().map(|trial| trial.note("killed the operator"));
        operator.kill().await;
        if let Some(trial) = &unseen {
            board.enter(Check::UnseenEdit, unseen_edit::run(trial).await);
        }
        if let Some((trial, killed)) = restarted.as_ref().zip(killed) {
            operator.start().await?;
            board.enter(Check::Restart, restart::run(stage, trial, killed).await);
        }
    }

    let traces = stage.recorder.all();
    board.enter(Check::Secrets, secrets::judge(&traces, &stage.secrets()));
    let kind_info = stage.recorder.reader().kind_info.as_ref();
    board.enter(Check::Lint, lint::judge(&traces, stage.manifests.crd_of_sample(), kind_info));
    Ok(board.outcomes.into_inner()?)
}

async fn run_side_by_side(
    check: Check,
    stage: &Stage<'_>,
    control: &Trial<'_>,
    settled: &Trace,
    board: &Scoreboard<'_>,
) {
    let outcome = match check {
        Check::EarlyGreen => early_green::run(stage, settled).await.into(),
        // One trial serves both.
        Check::Recovery if board.selection.runs(Check::Outage) => return,
        Check::Outage | Check::Recovery => {
            let (outage, recovery) = outage::run(stage, settled, board.selection.runs(Check::Recovery)).await;
            board.enter(Check::Outage, outage);
            return board.enter(Check::Recovery, recovery);
        }
        Check::RefusedChild => refused_child::run(stage, settled).await,
        Check::Edit => edit::run(stage, settled).await.into(),
        Check::DeletedChild => deleted_child::run(stage, settled).await,
        Check::Quiet => quiet::run(control, stage.patience).await,
        Check::Deletion => deletion::run(stage).await.into(),
        Check::Orphan => orphan::run(stage, settled).await.into(),
        Check::Stranger => stranger::run(stage, settled).await.into(),
        Check::Settles | Check::UnseenEdit | Check::Restart | Check::Secrets | Check::Helm | Check::Lint => {
            return;
        }
    };
    board.enter(check, outcome);
}

/// Settles the copy for a check that stops the operator, while that still runs. Without a copy the check is over.
async fn copy_for_stop<'a>(check: Check, stage: &'a Stage<'a>, board: &Scoreboard<'_>) -> Option<Trial<'a>> {
    let outcome = match check {
        _ if !board.selection.runs(check) => return None,
        _ if stage.operator.is_none() => Outcome::skipped("a built-in kind has no operator to stop"),
        Check::UnseenEdit if stage.edits.is_empty() => edit::nothing_to_edit(),
        _ => match Trial::settled(stage, check).await {
            Ok(trial) => return Some(trial),
            Err(error) => Err(error).into(),
        },
    };
    board.enter(check, outcome);
    None
}
