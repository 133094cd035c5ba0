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
async fn resume_fails_for_what_its_spec_pauses() {
    let shop = Shop::open().await;
    let by_annotation = "Nothing is reconciled until the annotation kube-conditions/paused is removed";
    let by_both = "Nothing is reconciled while suspend or the annotation kube-conditions/paused pauses it";
    let cases = [
        ("field", "Nothing is reconciled while spec.suspend pauses it", None, 1),
        ("other-words", "On hold", None, 1),
        ("both", by_both, Some("true"), 1),
        ("annotation", by_annotation, Some("true"), 0),
        ("just-resumed", by_annotation, None, 0),
    ];
    for (name, message, annotation, code) in cases {
        let paused = with(condition("Paused", "True", "Paused", 1), json!({"message": message}));
        shop.add("Widget", name, json!({"observedGeneration": 1, "conditions": [paused]})).await;
        shop.patch(
            "Widget",
            name,
            json!({"metadata": {"annotations": {"kube-conditions/paused": annotation}}}),
        )
        .await;
        let ran = shop.run(&format!("resume wd/{name}")).await.exits(code);
        assert_eq!(
            (ran.stdout.contains(" resumed"), ran.stderr.contains(message)),
            (code == 0, code == 1),
            "{ran:?}"
        );
        assert_eq!(annotations(&shop, "Widget", name).await, Value::Null);
    }
    shop.run("explain wd/field").await.prints("it is suspended on purpose");
    // The status is then about the spec before the edit.
    shop.patch("Widget", "field", json!({"spec": {"suspend": false}})).await;
    shop.run("resume wd/field").await.exits(0);
}
