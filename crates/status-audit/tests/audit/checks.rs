//! Each check fails for the operator with that one fault, and passes for the same operator without it.

use std::time::Duration;

use anyhow::Result;
use status_audit::{Check, Grade};

use crate::{
    support::{Case, assert_contains, can_audit},
    widgets::LATENESS,
};

#[tokio::test]
async fn an_honest_operator_passes_every_check() -> Result<()> {
    if !can_audit().await {
        return Ok(());
    }
    let mut case = Case::new("none")?;
    case.audit.patience = Duration::from_secs(15);
    let report = case.run().await?;
    assert_eq!(report.outcomes().len(), 16);
    assert!(report.outcomes().values().all(|outcome| outcome.grade == Grade::Pass), "{report}");
    Ok(())
}

#[tokio::test]
async fn a_control_that_never_turns_green_leaves_the_rest_inconclusive() -> Result<()> {
    if !can_audit().await {
        return Ok(());
    }
    let report = Case::new("settles")?.run().await?;
    for (check, outcome) in report.outcomes() {
        let expected = if *check == Check::Settles { Grade::Fail } else { Grade::Inconclusive };
        assert_eq!(outcome.grade, expected, "{report}");
    }
    Ok(())
}

#[tokio::test]
async fn an_operator_that_follows_after_the_patience_is_late_and_no_liar() -> Result<()> {
    if !can_audit().await {
        return Ok(());
    }
    let mut case = Case::new("late")?;
    (case.audit.only, case.audit.patience) = (vec![Check::Outage], LATENESS - Duration::from_secs(1));
    let report = case.run().await?;
    let outage = &report.outcomes()[&Check::Outage];
    assert_eq!(outage.grade, Grade::Warn, "{report}");
    assert_contains(&outage.message, &["waited", "--patience"]);
    Ok(())
}

/// `evidence` is what the report has to show.
async fn assert_found(check: Check, evidence: &[&str]) -> Result<()> {
    if !can_audit().await {
        return Ok(());
    }
    let mut case = Case::new(&check.to_string())?;
    case.audit.only = vec![check];
    if matches!(check, Check::Recovery | Check::RefusedChild) {
        // These show only if the operator acts in time.
        case.audit.patience = Duration::from_secs(5);
    }
    if matches!(check, Check::Secrets | Check::Lint | Check::Helm) {
        case.audit.skip = vec![Check::Outage, Check::RefusedChild];
    }
    let report = case.run().await?;
    let grades: Vec<_> = report.outcomes().iter().map(|(check, outcome)| (*check, outcome.grade)).collect();
    assert_eq!(grades, [(check, Grade::Fail)], "{report}");
    let text = report.to_string().split_whitespace().collect::<Vec<_>>().join(" ");
    assert_contains(&text, evidence);
    assert_contains(&text, &["Misled", "Cure"]);
    assert!(!(text + &report.junit() + &report.jsonl()).contains("correct-horse"), "{report}");
    Ok(())
}

macro_rules! faults {
    ($($test:ident: $check:ident $evidence:expr;)*) => {$(
        #[tokio::test]
        async fn $test() -> Result<()> {
            assert_found(Check::$check, &$evidence).await
        }
    )*};
}

faults! {
    green_before_the_pods_start_is_found: EarlyGreen ["kept all Pods from starting", "1 ContainerCreating"];
    green_through_an_outage_is_found: Outage ["1 CrashLoopBackOff", "--patience"];
    a_failure_that_outlasts_the_outage_is_found: Recovery ["mended the Pods", "Pods: 1 ready"];
    a_swallowed_refusal_is_found: RefusedChild ["its ConfigMap was refused"];
    an_ignored_edit_is_found: Edit ["Deployment/widget-edit lacks web:2 in spec.template.spec.containers.image"];
    a_status_without_a_generation_is_found: UnseenEdit ["generation 2"];
    a_child_that_stays_away_is_found: DeletedChild ["ConfigMap/widget-deleted-child stays away"];
    a_status_that_is_reset_at_start_up_is_found: Restart ["started it again", "Unavailable"];
    a_time_in_status_is_found: Quiet ["changed in status.polled"];
    a_password_in_status_is_found: Secrets ["password of Secret/login", "[redacted]"];
    a_finalizer_that_stays_is_found: Deletion ["held by example.com/widget"];
    a_clean_up_that_deletes_orphans_is_found: Orphan ["ConfigMap/widget-orphan was deleted"];
    an_overwritten_stranger_is_found: Stranger ["another's ConfigMap/widget-stranger was overwritten in data.a"];
    a_phase_that_helm_cannot_read_is_found: Helm ["kstatus says Current"];
    an_invalid_reason_is_found: Lint ["error[invalid-reason]"];
}
