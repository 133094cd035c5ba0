use serde_json::{Value, json};

use crate::support::*;

async fn annotations(shop: &Shop<'_>, kind: &str, name: &str) -> Value {
    json!(shop.api(kind).get(name).await.unwrap().metadata.annotations)
}

#[tokio::test]
async fn pause_resume_and_retry_touch_only_their_annotation() {
    let shop = Shop::open().await;
    shop.create(with(object("Widget", "a"), json!({"metadata": {"annotations": {"keep": "me"}}}))).await;
    shop.run("pause wd/a").await.exits(0).prints("paused");
    assert_eq!(
        annotations(&shop, "Widget", "a").await,
        json!({"keep": "me", "kube-conditions/paused": "true"})
    );
    shop.run("resume wd").await.exits(0).prints("resumed");
    assert_eq!(annotations(&shop, "Widget", "a").await, json!({"keep": "me"}));

    shop.run("retry wd/a").await.exits(0);
    let first = annotations(&shop, "Widget", "a").await["kube-conditions/retry"].take();
    shop.run("pause wd/a").await.exits(0);
    shop.run("retry wd/a").await.exits(0).complains("it is paused");
    assert!(first.is_string() && first != annotations(&shop, "Widget", "a").await["kube-conditions/retry"]);
}

#[tokio::test]
async fn a_kind_of_another_operator_is_refused_before_anything_changes() {
    let shop = Shop::open().await;
    for kind in ["Widget", "Gizmo", "ConfigMap"] {
        shop.create(object(kind, "a")).await;
    }
    for words in ["pause wd/a gizmo/a", "retry wd/a cm/a", "resume gizmo/a"] {
        shop.run(words).await.exits(2).complains("kube-conditions/types");
    }
    shop.run("pause wd a ghost").await.exits(2).complains("not found");
    shop.run_with(shop.widget_user(&["get", "patch"]).await.command(plugin()), "pause wd/a")
        .await
        .exits(2)
        .complains("kubectl annotate");
    assert_eq!(annotations(&shop, "Widget", "a").await, Value::Null);
}

#[tokio::test]
async fn a_user_who_may_not_read_crds_can_pause_what_the_library_has_written_to() {
    let shop = Shop::open().await;
    shop.add("Widget", "a", with(ready(1), json!({"lastDoneGeneration": 1}))).await;
    shop.run_with(shop.widget_user(&["get", "patch"]).await.command(plugin()), "pause wd/a").await.exits(0);
    assert_eq!(annotations(&shop, "Widget", "a").await, json!({"kube-conditions/paused": "true"}));
}

#[tokio::test]
async fn what_its_spec_pauses_is_not_said_to_be_cured_by_resume() {
    let shop = Shop::open().await;
    let paused = json!({"type": "Paused", "status": "True", "reason": "Paused", "observedGeneration": 1,
        "message": "Nothing is reconciled while spec.suspend pauses it", "lastTransitionTime": "2026-01-01T00:00:00Z"});
    shop.add("Widget", "a", json!({"observedGeneration": 1, "conditions": [paused]})).await;
    shop.run("resume wd/a").await.exits(0).complains("while spec.suspend pauses it");
    shop.run("explain wd/a").await.prints("it is suspended on purpose");
}
