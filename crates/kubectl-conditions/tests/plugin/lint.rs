use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn an_error_exits_1_with_an_explanation() {
    let both = status(1, &[("Ready", "False", "A"), ("Reconciling", "True", "A"), ("Stalled", "True", "B")]);
    let gizmo = stored("Gizmo", "a", 1, both).to_string();
    local("lint", &gizmo)
        .await
        .exits(1)
        .prints("error[reconciling-and-stalled] Gizmo/a")
        .prints("why: ")
        .prints("fix: ");
    let expected = json!({
        "apiVersion": "plugin.test/v1", "kind": "Gizmo", "namespace": "", "name": "a",
        "rule": "reconciling-and-stalled", "severity": "error", "message": "Reconciling and Stalled are both True",
    });
    assert_eq!(local("lint -o jsonl", &gizmo).await.exits(1).records(), [expected]);
}

#[tokio::test]
async fn warnings_exit_0() {
    let ran = local("lint -o jsonl", stored("Gizmo", "a", 1, json!({"phase": "Failed"})).to_string())
        .await
        .exits(0);
    assert_eq!(
        (ran.column("rule"), ran.column("severity")),
        (vec!["false-green".into()], vec!["warning".into()])
    );
}

#[tokio::test]
async fn a_clean_object_gives_an_empty_array() {
    assert_eq!(
        local("lint -o json", stored("Gizmo", "a", 1, ready(1)).to_string()).await.exits(0).stdout,
        "[]\n"
    );
}

#[tokio::test]
async fn a_credential_is_found_and_not_repeated() {
    let mut leaky = working(1);
    leaky["conditions"][0]["message"] =
        json!("GET https://store.test/a?X-Amz-Signature=0badc0ffee15bad failed");
    let ran =
        local("lint", stored("Gizmo", "a", 1, leaky).to_string()).await.exits(1).prints("secret-in-message");
    assert!(!(ran.stdout + &ran.stderr).contains("0badc0ffee"));
}

#[tokio::test]
async fn a_column_by_position_or_wildcard_is_no_ready_column() {
    let conditions = json!({"type": "array", "items": {"type": "object"}});
    let schema =
        json!({"openAPIV3Schema": {"properties": {"status": {"properties": {"conditions": conditions}}}}});
    for (selector, fires) in [("0", true), ("*", true), (r#"?(@.type=="Ready")"#, false)] {
        let column = json!({"name": "Ready", "type": "string", "jsonPath": format!(".status.conditions[{selector}].status")});
        let version = json!({"name": "v1", "served": true, "subresources": {"status": {}}, "schema": schema, "additionalPrinterColumns": [column]});
        let ran =
            local("lint -o jsonl", with(crd("Gizmo"), json!({"spec": {"versions": [version]}})).to_string())
                .await;
        assert_eq!(ran.column("rule").contains(&"no-ready-column".into()), fires, "{selector}");
    }
}

#[tokio::test]
async fn watching_catches_an_operator_that_loops() {
    let shop = Shop::open().await;
    shop.add("Gizmo", "calm", ready(1)).await;
    shop.add("Gizmo", "loops", ready(1)).await;
    // Like a naive reconciler, it stamps the time on each pass, and each write brings the next pass.
    let operator = async {
        for pass in 0.. {
            let mut status = ready(1);
            status["conditions"][0]["lastTransitionTime"] =
                json!(k8s_openapi::jiff::Timestamp::from_second(1_700_000_000 + pass).unwrap().to_string());
            shop.set_status("Gizmo", "loops", status).await;
            tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        }
    };
    let ran = tokio::select! {
        ran = shop.run("lint gizmos --watch 10s -o jsonl") => ran.exits(1),
        () = operator => unreachable!(),
    };
    assert_eq!(ran.column("rule"), ["time-without-transition", "write-loop"]);
    assert_eq!(ran.column("name"), ["loops"; 2]);
}

#[tokio::test]
async fn watching_judges_the_objects_as_they_are_too() {
    let shop = Shop::open().await;
    shop.add("Gizmo", "a", json!({"phase": "Failed"})).await;
    for words in ["lint gizmo/a -o jsonl", "lint gizmo/a --watch 0 -o jsonl"] {
        assert_eq!(shop.run(words).await.exits(0).column("rule"), ["false-green"]);
    }
    shop.run("lint gizmo/ghost --watch 0").await.exits(2);
}
