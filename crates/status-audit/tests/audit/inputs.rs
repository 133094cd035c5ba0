//! Mistakes in what the user gives end the audit with their cause, and accuse nobody.

use anyhow::Result;
use serde_json::json;
use status_audit::{Check, Grade};

use crate::support::{Case, assert_contains, can_audit, file, widget};

async fn assert_refused(change: impl FnOnce(&mut Case) -> Result<()>, cause: &[&str]) -> Result<()> {
    if can_audit().await {
        let mut case = Case::new("unused")?;
        change(&mut case)?;
        assert_contains(&format!("{:#}", case.run().await.expect_err("the audit ran")), cause);
    }
    Ok(())
}

#[tokio::test]
async fn a_sample_that_does_not_fit_its_crd_is_refused() -> Result<()> {
    assert_refused(|case| case.set_sample(&widget("a", json!({}))), &["spec.image: Required value"]).await?;
    let misspelled = widget("a", json!({"image": "web:1", "replicaz": 2}));
    assert_refused(|case| case.set_sample(&misspelled), &["unknown field \"spec.replicaz\""]).await
}

#[tokio::test]
async fn a_sample_of_an_unknown_kind_is_refused() -> Result<()> {
    let sample = json!({"apiVersion": "example.com/v2", "kind": "Widget", "metadata": {"name": "a"}});
    assert_refused(|case| case.set_sample(&sample), &["no kind Widget in example.com/v2", "--crds"]).await
}

#[tokio::test]
async fn an_edit_that_cannot_be_made_is_refused() -> Result<()> {
    for (edit, cause) in [("spec.imag=web:2", "unknown field"), ("spec.image=web:1", "changes nothing")] {
        let change = |case: &mut Case| edit.parse().map(|edit| case.audit.edits = vec![edit]);
        assert_refused(change, &["--edit", cause]).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_missing_program_is_named() -> Result<()> {
    let change = |case: &mut Case| {
        case.audit.command = vec!["./no-such-operator".into()];
        Ok(())
    };
    assert_refused(change, &["./no-such-operator", "No such file"]).await
}

#[tokio::test]
async fn the_operator_gets_no_way_to_another_cluster() -> Result<()> {
    let change = |case: &mut Case| {
        let script = r#"cmp "$KUBECONFIG" ~/.kube/config && echo "only the audit's""#;
        case.audit.command = ["sh", "-c", script].map(Into::into).into();
        Ok(())
    };
    assert_refused(change, &["the operator exited", "only the audit's"]).await
}

#[tokio::test]
async fn the_crds_may_be_a_folder_of_kubebuilder() -> Result<()> {
    let change = |case: &mut Case| {
        let folder = case.folder.path().join("crd");
        std::fs::create_dir_all(folder.join("bases"))?;
        std::fs::copy(file("crd.yaml"), folder.join("bases/widgets.yaml"))?;
        std::fs::write(folder.join("kustomization.yaml"), "resources: [bases/widgets.yaml]")?;
        let patch = json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {"name": "widgets.example.com"}, "spec": {"conversion": {"strategy": "Webhook"}},
        });
        std::fs::write(folder.join("patch.yaml"), patch.to_string())?;
        (case.audit.crds, case.audit.command) = (vec![folder], Vec::new());
        Ok(())
    };
    // It has found the sample's CRD, and misses only the command.
    assert_refused(change, &["Widget is no built-in kind"]).await
}

#[tokio::test]
async fn the_users_rules_say_what_is_green() -> Result<()> {
    if !can_audit().await {
        return Ok(());
    }
    let mut case = Case::new("rules")?;
    let rules = case.folder.path().join("rules.yaml");
    std::fs::write(&rules, "[{apiVersion: example.com/v1, kind: Widget, current: 'true'}]")?;
    (case.audit.rules, case.audit.only) = (vec![rules], vec![Check::EarlyGreen]);
    let report = case.run().await?;
    assert_eq!(report.outcomes()[&Check::EarlyGreen].grade, Grade::Fail, "{report}");
    Ok(())
}
