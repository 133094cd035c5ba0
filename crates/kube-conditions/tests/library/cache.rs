//! The watches on children and dependencies, and the requests that they spare.

use crate::{children::*, running::*, widget::*};
use futures::StreamExt;
use k8s_openapi::api::{autoscaling, core::v1::ConfigMap};
use kube::{CustomResource, api::Patch};
use kube_conditions::{Pass, StatusReporter};
use kube_conditions_testkit::{ControlPlane, RbacRule, eventually};
use serde_json::json;
use std::time::Duration;
use tokio::time::timeout;

#[derive(CustomResource, serde::Serialize, serde::Deserialize, schemars::JsonSchema, Clone, Debug)]
#[kube(group = "test.example.com", version = "v1", kind = "Monitor", namespaced)]
struct MonitorSpec {}

#[tokio::test]
async fn with_wakeups_a_child_is_applied_only_when_it_or_its_manifest_has_changed() -> Test {
    let bench = Bench::new().await?;
    let mut wakeups = bench.reporter.wakeups();
    let mut applies = Vec::new();
    for (value, tampered) in
        [("1", false), ("1", false), ("2", true), ("2", false), ("2", false), ("1", false)]
    {
        let before = bench.writes("configmaps")?;
        bench
            .pass(async |pass| pass.apply(&config(json!({"key": value}))).await.and(done(pass).await))
            .await??;
        applies.push(bench.writes("configmaps")? - before);
        if tampered {
            bench
                .api::<ConfigMap>()
                .patch("config", &Default::default(), &Patch::Merge(json!({"data": {"key": "x"}})))
                .await?;
            timeout(PATIENCE, wakeups.next()).await?;
        }
    }
    assert_eq!(applies, [1, 0, 1, 1, 0, 1]);

    let child = config(json!({"key": "1"}));
    bench
        .pass(async |pass| pass.delete(&child).await.and(pass.apply(&child).await).and(done(pass).await))
        .await??;
    assert!(
        bench.api::<ConfigMap>().get_opt("config").await?.is_some(),
        "the cache stood in for a deleted child"
    );
    Ok(())
}

#[tokio::test]
async fn a_role_in_one_namespace_is_enough_to_hear_of_a_dependency() -> Test {
    let mut bench = Bench::new().await?;
    bench.reporter =
        reporter(bench.plane.user_in(&bench.namespace, "confined", documented_rights()).await?.client())
            .build();
    let mut wakeups = bench.reporter.wakeups();
    let passed = bench.pass(async |pass| pass.get::<ConfigMap>("config").await.and(done(pass).await)).await?;
    assert!(delay(&passed) > Duration::from_secs(60), "it polls");
    bench.api().create(&Default::default(), &config(json!({}))).await?;
    assert_eq!(timeout(PATIENCE, wakeups.next()).await?.map(|parent| parent.name), Some(ONE.into()));
    Ok(())
}

#[tokio::test]
async fn each_version_of_a_kind_is_read_as_that_version() -> Test {
    let bench = Bench::new().await?;
    let _wakeups = bench.reporter.wakeups();
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    for max in [2, 3] {
        let v2: autoscaling::v2::HorizontalPodAutoscaler =
            child("web", json!({"spec": {"maxReplicas": max, "scaleTargetRef": target}}));
        let both = async |pass: &mut Pass<Widget>| {
            pass.apply_with(&v2, kube_conditions::ChildOptions::new().ignore_health()).await?;
            let v1 = json!(pass.require::<autoscaling::v1::HorizontalPodAutoscaler>("web").await?);
            assert_eq!(
                (&v1["spec"]["maxReplicas"], &v1["spec"]["targetCPUUtilizationPercentage"]),
                (&json!(max), &json!(80))
            );
            pass.prune::<autoscaling::v1::HorizontalPodAutoscaler>().await.and(done(pass).await)
        };
        bench.pass(both).await??;
    }
    Ok(())
}

#[tokio::test]
async fn a_kind_that_is_not_installed_is_not_polled_and_wakes_the_parent_when_it_comes() -> Test {
    let bench = Bench::new().await?;
    let mut wakeups = bench.reporter.wakeups();
    let looking = async |pass: &mut Pass<Widget>| {
        assert!(pass.get::<Monitor>("web").await?.is_none());
        pass.prune::<Monitor>().await.and(done(pass).await)
    };
    assert!(delay(&Ok(bench.pass(looking).await??)) > Duration::from_secs(60));
    bench.plane.install_crd(&<Monitor as kube::CustomResourceExt>::crd()).await?;
    assert!(timeout(PATIENCE, wakeups.next()).await?.is_some());
    Ok(())
}

#[tokio::test]
async fn a_watch_that_no_pass_names_any_more_ends() -> Test {
    let bench = Bench::new().await?;
    let (_wakeups, log) = (bench.reporter.wakeups(), bench.plane.audit_log().starting_now()?);
    let lists = || Test::Ok(bench.requests(&log)?.iter().filter(|request| request.verb() == "list").count());
    let looking = async |pass: &mut Pass<Widget>| {
        pass.get::<k8s_openapi::api::batch::v1::Job>("a").await.and(done(pass).await)
    };
    bench.pass(looking).await??;
    let for_one_watch = lists()?;
    for (pass_names_it, expected) in [(true, for_one_watch), (false, for_one_watch * 2)] {
        if !pass_names_it {
            bench.pass(done).await??;
        }
        skip(Duration::from_secs(6)).await;
        bench.pass(looking).await??;
        assert_eq!(lists()?, expected);
    }
    Ok(())
}

#[tokio::test]
async fn passes_wait_for_a_long_first_list_and_do_not_list_by_themselves() -> Test {
    let bench = Bench::new().await?;
    for number in 0..200 {
        bench
            .api::<ConfigMap>()
            .create(&Default::default(), &child(&format!("foreign-{number}"), json!({})))
            .await?;
    }
    for number in 0..10 {
        bench.create(&format!("more-{number}")).await?;
    }
    let log = bench.plane.audit_log().starting_now()?;
    let _operator = bench.run(step!(|_, pass| pass.prune::<ConfigMap>().await?));
    bench.until_done("more-9").await?;
    bench.until_done(ONE).await?;
    let lists = bench
        .requests(&log)?
        .into_iter()
        .filter(|it| it.verb() == "list" && it.resource() == Some("configmaps"));
    assert_eq!(lists.count(), 3, "pages of 20, 80 and 320");
    Ok(())
}

#[tokio::test]
async fn a_restart_of_the_api_server_warns_nobody_of_a_healthy_parent() -> Test {
    let plane = ControlPlane::start().await?;
    let bench = Bench::on(&plane, &kube_conditions::crd::<Widget>()).await?;
    let _operator = bench.run(step!(|_, pass| pass.apply(&config(json!({}))).await?));
    bench.until_done(ONE).await?;
    plane.stop_api_server().await?;
    plane.start_api_server().await?;
    let maps = bench.api::<ConfigMap>();
    maps.delete("config", &Default::default()).await?;
    eventually("the child to come back", PATIENCE, || maps.get("config")).await?;
    bench.resize(1).await?;
    bench.until_done(ONE).await?;
    assert_eq!(bench.notes(0).await?, [""; 0]);
    Ok(())
}

#[tokio::test]
async fn create_and_patch_alone_tell_a_stranger_from_a_child() -> Test {
    let bench = Bench::new().await?;
    let rights = [
        RbacRule::new("test.example.com", &["widgets", "widgets/status"], &["*"]),
        RbacRule::new("", &["configmaps"], &["create", "patch"]),
    ];
    let client = bench.plane.user("blind", rights).await?.client();
    let applying = async |pass: &mut Pass<Widget>| pass.apply(&config(json!({}))).await.and(done(pass).await);
    let new_process = async || {
        Test::Ok(StatusReporter::new(client.clone(), MANAGER).reconcile(&bench.get().await?, applying).await)
    };
    new_process().await??;
    new_process().await??;
    bench.api::<ConfigMap>().delete("config", &Default::default()).await?;
    bench.api().create(&Default::default(), &config(json!({}))).await?;
    assert_eq!(new_process().await?.unwrap_err().reason(), Some(&"ChildNotOwned".into()));
    Ok(())
}

#[tokio::test]
async fn a_change_shows_although_every_watch_is_silent() -> Test {
    let mut bench = Bench::new().await?;
    let client = bench.operator_client.clone();
    // The server accepts such a watch, and then sends nothing, not even its end.
    let silencing = tower::service_fn(move |mut request: http::Request<kube::client::Body>| {
        if request.uri().query().is_some_and(|query| query.contains("watch=true")) {
            let silent = format!("{}?watch=true&labelSelector=no-such-label", request.uri().path());
            *request.uri_mut() = silent.parse().expect("a valid URI");
        }
        let client = client.clone();
        async move { client.send(request).await }
    });
    bench.operator_client = kube::Client::new(silencing, "default");
    bench.api().create(&Default::default(), &config(json!({}))).await?;
    let _operator = bench.run(step!(|_, pass| {
        let found = pass.get::<ConfigMap>("config").await?;
        pass.status_mut().id = Some(found.map_or("gone", |_| "there").into());
    }));
    bench.wait().until("the first pass", |it| it.status()["id"] == "there").await?;
    bench.api::<ConfigMap>().delete("config", &Default::default()).await?;
    skip(Duration::from_secs(45)).await;
    let wait = bench.wait().timeout(Duration::from_secs(30));
    Ok(wait.until("the deletion to show", |it| it.status()["id"] == "gone").await.map(drop)?)
}
