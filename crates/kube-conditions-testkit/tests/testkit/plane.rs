use futures::future::try_join_all;
use kube_conditions_testkit::{ControlPlane, Rule};
use serde_json::json;

use crate::{Outcome, Widgets, code_of, crd};

#[tokio::test]
async fn a_crd_installed_many_times_at_once_is_known_to_kubectl() -> Outcome {
    let (plane, crd) = (ControlPlane::shared().await?, crd("Gadget"));
    try_join_all((0..4).map(|_| plane.install_crd(&crd))).await?;
    plane.install_crd(&crd).await?;

    let output = plane.kubectl().args(["get", "gadgets"]).output().await?;
    assert!(output.status.success(), "{output:?}");
    Ok(())
}

#[tokio::test]
async fn a_refused_crd_fails_with_the_servers_reason() -> Outcome {
    let mut crd = crd("Broken");
    crd.spec.scope = "Everywhere".into();
    let error = ControlPlane::shared().await?.install_crd(&crd).await.unwrap_err();
    assert!(format!("{error:?}").contains("spec.scope"), "{error:?}");
    Ok(())
}

#[tokio::test]
async fn a_user_has_its_rules_at_once_and_the_audit_log_shows_what_it_did() -> Outcome {
    let plane = ControlPlane::shared().await?;
    let widgets = Widgets::on(plane).await?;
    let user = plane.user("writer", [Rule::new("testkit.example", &["widgets/status"], &["patch"])]).await?;
    let limited = widgets.through(user.client());
    assert_eq!(code_of(limited.set_status("early", json!({})).await), Some(404));
    widgets.create("a").await?;

    let audit = plane.audit_log().starting_now()?;
    limited.set_status("a", json!({"n": 1})).await?;
    assert_eq!(code_of(limited.api.get("a").await), Some(403));

    let mut entries = audit.entries()?;
    entries.retain(|entry| entry.user() == user.name());
    let seen: Vec<_> = entries.iter().map(|e| (e.verb(), e.code(), e.is_status_write())).collect();
    assert_eq!(seen, [("patch", 200, true), ("get", 403, false)]);
    let write = &entries[0];
    assert_eq!((write.resource(), write.name()), (Some("widgets"), Some("a")));
    assert_eq!(write.namespace(), Some(&*widgets.namespace));
    assert!(write.time() < entries[1].time());
    Ok(())
}

#[tokio::test]
async fn a_user_of_one_namespace_is_refused_in_another() -> Outcome {
    let plane = ControlPlane::shared().await?;
    let (ours, theirs) = (Widgets::on(plane).await?, Widgets::on(plane).await?);
    let rules = [Rule::new("testkit.example", &["widgets"], &["get"])];
    let user = plane.user_in(&ours.namespace, "reader", rules).await?;
    assert_eq!(code_of(ours.through(user.client()).api.get("a").await), Some(404));
    assert_eq!(code_of(theirs.through(user.client()).api.get("a").await), Some(403));
    Ok(())
}

#[tokio::test]
async fn a_server_that_refuses_to_start_is_quoted() {
    let error =
        ControlPlane::builder().api_server_arg("--no-such-flag").start().await.unwrap_err().to_string();
    assert!(error.contains("kube-apiserver ended early") && error.contains("--no-such-flag"), "{error}");
}
