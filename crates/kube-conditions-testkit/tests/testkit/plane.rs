use std::time::Duration;

use futures::future::try_join_all;
use k8s_openapi::{
    api::core::v1::ConfigMap, apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{Api, Resource, ResourceExt, api::Patch};
use kube_conditions_testkit::{
    ControlPlane, Fault, FaultProxy, HistoryRecorder, Process, Program, RbacRule, Wait,
};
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
async fn a_crd_is_applied_again_only_if_it_changed() -> Outcome {
    let (plane, mut crd) = (ControlPlane::shared().await?, crd("Sprocket"));
    let (crds, name) = (Api::<CustomResourceDefinition>::all(plane.client()), crd.name_any());
    let audit = plane.audit_log().starting_now()?;
    try_join_all((0..3).map(|_| plane.install_crd(&crd))).await?;
    let entries = audit.entries()?;
    assert_eq!(entries.iter().filter(|it| it.verb() == "patch" && it.name() == Some(&name)).count(), 1);

    crd.spec.names.short_names = Some(vec!["ours".into()]);
    plane.install_crd(&crd).await?;
    assert_eq!(crds.get(&name).await?.spec.names.short_names, crd.spec.names.short_names);

    let edit = json!({"spec": {"names": {"shortNames": ["theirs"]}}});
    crds.patch(&name, &Default::default(), &Patch::Merge(edit)).await?;
    plane.install_crd(&crd).await?;
    assert_eq!(crds.get(&name).await?.spec.names.short_names, crd.spec.names.short_names);

    crds.delete(&name, &Default::default()).await?;
    Wait::on(&crds, &name).gone().await?;
    plane.install_crd(&crd).await?;
    assert!(crds.get_opt(&name).await?.is_some());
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
    let user =
        plane.user("writer", [RbacRule::new("testkit.example", &["widgets/status"], &["patch"])]).await?;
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
    let rules = [RbacRule::new("testkit.example", &["widgets"], &["get"])];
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

#[tokio::test]
async fn the_controller_manager_collects_garbage_and_all_goes_on_drop() -> Outcome {
    if Program::KUBE_CONTROLLER_MANAGER.find_or_skip().await.is_none() {
        return Ok(());
    }
    let plane = ControlPlane::builder().controller_manager().start().await?;
    let maps = Api::<ConfigMap>::default_namespaced(plane.client());
    let map = |metadata| serde_json::from_value(json!({"metadata": metadata})).unwrap();
    let owner = maps.create(&Default::default(), &map(json!({"name": "owner"}))).await?;
    let owned = json!({"name": "owned", "ownerReferences": [owner.owner_ref(&())]});
    maps.create(&Default::default(), &map(owned)).await?;
    maps.delete("owner", &Default::default()).await?;
    Wait::on(&maps, "owned").gone().await?;

    let folder = plane.kubeconfig().parent().unwrap().to_owned();
    let address = plane.config().cluster_url.authority().unwrap().to_string();
    drop(plane);
    assert!(!folder.exists());
    assert!(std::net::TcpStream::connect(address).is_err());
    Ok(())
}

#[tokio::test]
async fn helm_4_reaches_the_plane() -> Outcome {
    let Some(helm) = Program::HELM.find_or_skip().await else { return Ok(()) };
    let plane = ControlPlane::shared().await?;
    let audit = plane.audit_log().starting_now()?;
    let output = plane.command(helm).arg("list").output().await?;
    assert!(output.status.success(), "{output:?}");
    let entries = audit.entries()?;
    assert!(
        entries.iter().any(|entry| entry.user_agent().is_some_and(|it| it.starts_with("Helm/4"))),
        "{entries:#?}"
    );
    Ok(())
}

#[tokio::test]
async fn opentofu_runs() -> Outcome {
    let Some(tofu) = Program::TOFU.find_or_skip().await else { return Ok(()) };
    let process = Process::spawn(tokio::process::Command::new(tofu).arg("version"))?;
    Ok(process.wait_for_output("OpenTofu v").await?)
}

#[tokio::test]
#[ignore = "takes a minute of CPU"]
async fn ten_thousand_objects_are_held_and_recorded() -> Outcome {
    let plane = ControlPlane::start().await?;
    let widgets = &Widgets::on(&plane).await?;
    let recorder = HistoryRecorder::all(&widgets.api).await?;
    try_join_all((0..8).map(|lane| async move {
        for name in (0..1250).map(|number| format!("w-{lane}-{number}")) {
            widgets.create(&name).await?;
            widgets.set_synced(&name, &["True"]).await?;
        }
        kube::Result::<()>::Ok(())
    }))
    .await?;
    let history = recorder.history().await?;
    assert_eq!(history.objects().len(), 10_000);
    history.assert_went("Synced", &["True"]);
    assert_eq!(plane.audit_log().entries()?.iter().filter(|entry| entry.is_status_write()).count(), 10_000);
    Ok(())
}

#[tokio::test]
async fn every_wait_can_run_in_a_spawned_task() -> Outcome {
    let task = tokio::spawn(async {
        let plane = ControlPlane::shared().await?;
        plane.start_api_server().await?;
        plane.install_crd(&crd("Widget")).await?;
        let proxy =
            FaultProxy::start_as(&plane.user("spawned", [RbacRule::new("", &["*"], &["*"])]).await?).await?;
        let maps = Api::<ConfigMap>::namespaced(proxy.client(), &plane.namespace("spawned").await?);
        let listed = proxy.on_next("GET", "/configmaps", Fault::Delay(Duration::ZERO));
        Wait::on(&maps, "none").gone().await?;
        listed.hit().await?;
        Process::spawn(plane.kubectl().arg("version"))?.wait_for_output("Server Version").await?;
        HistoryRecorder::all(&maps).await?.wait_until("none", Duration::from_secs(60), <[_]>::is_empty).await
    });
    assert!(task.await??.is_empty());
    Ok(())
}
