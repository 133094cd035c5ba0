use futures::{StreamExt, stream};
use kube_conditions_testkit::{ControlPlane, RbacRule, eventually};
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn objects_are_named_as_with_kubectl() {
    let shop = Shop::open().await;
    for (kind, name) in [("Widget", "a"), ("Widget", "b"), ("Gizmo", "c"), ("ConfigMap", "d")] {
        shop.create(with(object(kind, name), json!({"metadata": {"labels": {"name": name}}}))).await;
    }
    let files = folder(&[(
        "all.json",
        &lines(&[object("ConfigMap", "d"), object("Widget", "b"), object("Gizmo", "c")]),
    )]);
    let cases = [
        ("widgets", "ab"),
        ("Widget b a", "ba"),
        ("wd/b cm/d widget.plugin.test/a", "bda"),
        ("widgets.v1.plugin.test,cm", "abd"),
        ("toys", "cab"),
        ("toys -l name!=a", "cb"),
        (&format!("-f {}", files.path().display()), "dbc"),
    ];
    for (words, names) in cases {
        assert_eq!(
            shop.run(&format!("get {words} -o jsonl")).await.exits(0).column("name").concat(),
            names,
            "{words}"
        );
    }
    assert_eq!(shop.run("get cm -o jsonl").await.column("kind"), ["ConfigMap"]);
}

#[tokio::test]
async fn a_missing_object_or_type_is_an_error_after_the_rest() {
    let shop = Shop::open().await;
    shop.add("Widget", "a", stalled(1)).await;
    shop.run("get wd/a").await.exits(0).prints("Failed");
    shop.run("get wd ghost a").await.exits(2).prints("Widget/a").complains("\"ghost\" not found");
    shop.run("get widgts,wd").await.exits(2).prints("Widget/a").complains("serves no type \"widgts\"");
    shop.run("get wd a -A").await.exits(2).complains("use -n");
}

#[tokio::test]
async fn a_kind_without_the_subresource_is_healthy_even_if_its_crd_is_hidden() {
    let shop = Shop::open().await;
    shop.create(object("Note", "a")).await;
    shop.create(object("Gizmo", "b")).await;
    let user = shop
        .plane
        .user_in(&shop.namespace, "reader", [RbacRule::new(GROUP, &["notes", "gizmos"], &["list"])])
        .await
        .unwrap();
    for command in [shop.plane.command(plugin()), user.command(plugin())] {
        assert_eq!(
            shop.run_with(command, "get notes,gizmos -o jsonl").await.column("health"),
            ["Healthy", "Progressing"]
        );
    }
}

#[tokio::test]
async fn the_crd_gives_the_name_in_use_for_synced() {
    let shop = Shop::open().await;
    shop.add("Widget", "a", status(1, &[("Ready", "True", "Ready"), ("InSync", "False", "Hiccup")])).await;
    let record = &shop.run("get wd/a -o jsonl").await.records()[0];
    assert_eq!((&record["health"], &record["reason"]), (&json!("Degraded"), &json!("Hiccup")));
}

#[tokio::test]
async fn an_object_nested_past_the_limit_does_not_fail_its_list() {
    let shop = Shop::open().await;
    let deep = format!(
        r#"{{"apiVersion":"{GROUP}/v1","kind":"Gizmo","metadata":{{"name":"deep"}},"spec":{}{}}}"#,
        "[".repeat(300),
        "]".repeat(300)
    );
    run(shop.plane.kubectl().args(["create", "-f-", "-n", &shop.namespace]), deep.as_bytes()).await.exits(0);
    let status = json!({"status": stalled(1)}).to_string();
    let patch = [
        "patch",
        "gizmo",
        "deep",
        "--subresource=status",
        "--type=merge",
        "-n",
        &shop.namespace,
        "-p",
        &status,
    ];
    run(shop.plane.kubectl().args(patch), b"").await.exits(0);
    shop.add("Gizmo", "plain", ready(1)).await;
    assert_eq!(shop.run("get gizmos -o jsonl").await.exits(0).column("health"), ["Failed", "Healthy"]);
}

#[tokio::test]
async fn a_list_of_two_pages_takes_four_requests_with_discovery() {
    let shop = Shop::open().await;
    let maps = shop.api("ConfigMap");
    let create = async |n| {
        maps.create(
            &Default::default(),
            &serde_json::from_value(object("ConfigMap", &format!("m{n}"))).unwrap(),
        )
        .await
        .unwrap()
    };
    stream::iter(0..520).map(create).buffer_unordered(8).count().await;
    let user = shop.plane.user("pager", [RbacRule::new("", &["configmaps"], &["list"])]).await.unwrap();
    let audit = shop.plane.audit_log().starting_now().unwrap();

    assert_eq!(shop.run_with(user.command(plugin()), "get cm -o jsonl").await.records().len(), 520);
    let requests = eventually("the second page in the audit log", PATIENCE, || async {
        let entries = audit.entries().unwrap();
        let uris: Vec<_> = entries
            .iter()
            .filter(|entry| entry.user() == user.name())
            .map(|entry| entry.uri().to_owned())
            .collect();
        if uris.iter().any(|uri| uri.contains("continue=")) { Ok(uris) } else { Err(format!("{uris:?}")) }
    });
    assert_eq!(requests.await.unwrap().len(), 4);
}

#[tokio::test]
async fn kinds_that_may_not_be_listed_are_a_warning() {
    let shop = Shop::open().await;
    shop.add("Widget", "mine", ready(1)).await;
    let user = shop.plane.user("reader", [RbacRule::new(GROUP, &["widgets"], &["list"])]).await.unwrap();
    let run = async |words| shop.run_with(user.command(plugin()), words).await;
    run("get -A").await.exits(0).prints("Widget/mine").complains("warning:").complains("secrets");
    run("get secrets,wd").await.exits(0).prints("Widget/mine").complains("secrets");
    run("get wd/mine").await.exits(0).prints("Widget/mine");
    run("get secrets")
        .await
        .exits(2)
        .complains(&format!("can't list secrets in namespace {}", shop.namespace));
    run("get secrets,cm").await.exits(2);
}

#[tokio::test]
async fn an_api_group_that_is_down_is_a_warning() {
    let plane = ControlPlane::start().await.unwrap();
    let shop = Shop::on(&plane).await;
    shop.add("Widget", "mine", ready(1)).await;
    let service = json!({
        "apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": {"name": "v1.down.test"},
        "spec": {"group": "down.test", "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1, "service": {"namespace": "default", "name": "none"}},
    });
    run(plane.kubectl().args(["create", "-f-"]), service.to_string().as_bytes()).await.exits(0);
    let ran = eventually("a warning", PATIENCE, || async {
        let ran = shop.run("get -A").await;
        if ran.stderr.contains("down.test/v1 is down") { Ok(ran) } else { Err(ran.stderr) }
    });
    ran.await.unwrap().exits(0).prints("Widget/mine").prints("APIService/v1.down.test");
    shop.run("get things.down.test,wd").await.exits(0).prints("Widget/mine").complains("is down");
}
