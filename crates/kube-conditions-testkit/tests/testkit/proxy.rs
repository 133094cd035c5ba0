use std::time::Duration;

use kube::Client;
use kube_conditions_testkit::{ControlPlane, Fault, FaultProxy, FaultRates, HistoryRecorder};
use serde_json::json;

use crate::{Outcome, Widgets, assert_contains, code_of};

/// The proxy, and the same widgets reached directly and through it.
async fn set_up() -> Outcome<(FaultProxy, Widgets, Widgets)> {
    let plane = ControlPlane::shared().await?;
    let (proxy, direct) = (FaultProxy::start(plane).await?, Widgets::on(plane).await?);
    let mut config = proxy.config();
    config.default_retry = false;
    let proxied = direct.through(Client::try_from(config)?);
    direct.create("a").await?;
    Ok((proxy, direct, proxied))
}

#[tokio::test]
async fn watches_stream_and_kubectl_works_while_the_test_blocks() -> Outcome {
    let (proxy, direct, proxied) = set_up().await?;
    let recorder = HistoryRecorder::all(&proxied.api).await?;
    proxied.set_synced("a", &["False", "True"]).await?;
    recorder.history().await?.assert_went("Synced", &["False", "True"]);

    let mut kubectl = ControlPlane::shared().await?.kubectl().into_std();
    kubectl.env("KUBECONFIG", proxy.kubeconfig()).args(["get", "widgets", "-oname", "-n", &direct.namespace]);
    assert_eq!(String::from_utf8(kubectl.output()?.stdout)?, "widget.testkit.example/a\n");
    assert_eq!(proxy.injected(), []);
    Ok(())
}

#[tokio::test]
async fn a_dropped_reply_hides_a_write_that_was_applied_and_a_refusal_applies_nothing() -> Outcome {
    let (proxy, direct, proxied) = set_up().await?;
    let dropped = proxy.on_next("PATCH", "/widgets/a/status", Fault::DropReply);
    proxy.on_next("PATCH", "/widgets/a/status", Fault::Refuse(429));
    proxied.api.get_status("a").await?;
    assert_eq!(code_of(proxied.set_status("b", json!({})).await), Some(404));
    assert!(!dropped.was_hit());

    let lost = proxied.set_status("a", json!({"n": 1})).await;
    assert!(lost.is_err() && code_of(lost).is_none() && dropped.was_hit());
    assert_eq!(code_of(proxied.set_status("a", json!({"n": 2})).await), Some(429));
    assert_eq!(direct.api.get("a").await?.data["status"]["n"], 1);
    proxied.set_status("a", json!({"n": 3})).await?;
    Ok(())
}

#[tokio::test]
async fn a_held_write_lands_after_one_that_was_sent_later() -> Outcome {
    let (proxy, direct, proxied) = set_up().await?;
    let recorder = HistoryRecorder::all(&direct.api).await?;
    let held = proxy.on_next("PATCH", "/status", Fault::Hold);
    let (early, late) = tokio::join!(proxied.set_synced("a", &["False"]), async {
        held.hit().await.unwrap();
        let written = direct.set_synced("a", &["True"]).await;
        held.release();
        written
    });
    early.and(late)?;
    recorder.history().await?.assert_went("Synced", &["True", "False"]);
    Ok(())
}

#[tokio::test]
async fn a_seed_repeats_its_faults_and_they_can_be_switched_off() -> Outcome {
    let (proxy, _, proxied) = set_up().await?;
    let run = async |seed| {
        proxy.seed(seed);
        let mut outcomes = Vec::new();
        for _ in 0..30 {
            let result = proxied.set_status("a", json!({})).await;
            outcomes.push(if result.is_ok() { Some(200) } else { code_of(result) });
        }
        outcomes
    };
    let delays = FaultRates::default().delay(0.2, Duration::from_millis(5));
    proxy.set_rates(delays.drop_reply(0.2).too_many_requests(0.2).server_error(0.2));
    let first = run(1).await;
    assert!([Some(200), Some(429), Some(500), None].iter().all(|it| first.contains(it)), "{first:?}");
    assert!(proxy.injected().iter().any(|fault| matches!(fault, Fault::Delay(_))));
    assert_eq!(run(1).await, first);
    assert_ne!(run(2).await, first);

    proxy.set_rates(FaultRates::default());
    assert_eq!(run(1).await, [Some(200); 30]);
    Ok(())
}

#[tokio::test]
async fn a_proxy_for_a_user_has_that_users_rights() -> Outcome {
    let plane = ControlPlane::shared().await?;
    let user = plane.user("nobody", []).await?;
    let proxy = FaultProxy::start_as(&user).await?;
    let refusal = Widgets::on(plane).await?.through(proxy.client()).api.get("a").await.unwrap_err();
    assert_contains(&refusal.to_string(), &["forbidden", user.name()]);
    Ok(())
}
