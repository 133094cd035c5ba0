use kube_conditions_testkit::{Fault, FaultProxy, eventually};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpListener,
};

use crate::support::*;

async fn admin_config(shop: &Shop<'_>) -> Value {
    let view = run(shop.plane.kubectl().args(["config", "view", "--raw", "-ojson"]), b"").await;
    serde_json::from_str(&view.exits(0).stdout).unwrap()
}

#[tokio::test]
async fn flags_choose_among_merged_kubeconfigs() {
    let shop = Shop::open().await;
    shop.add("Widget", "mine", ready(1)).await;
    let admin = admin_config(&shop).await;
    let (cluster, user) = (&admin["clusters"][0]["name"], &admin["users"][0]["name"]);
    let more = json!({
        "current-context": "nobody",
        "users": [{"name": "nobody", "user": {"token": "wrong"}}],
        "contexts": [
            {"name": "shop", "context": {"cluster": cluster, "user": user, "namespace": shop.namespace}},
            {"name": "nobody", "context": {"cluster": cluster, "user": "nobody", "namespace": shop.namespace}},
        ],
    });
    let files = folder(&[("more", &more.to_string())]);
    let paths = format!("{0}/absent:{0}/more:{1}", files.path().display(), shop.plane.kubeconfig().display());
    let get = async |flags: &[&str]| {
        run(shop.plane.command(plugin()).env("KUBECONFIG", &paths).args(["get", "wd"]).args(flags), b"").await
    };

    get(&[]).await.exits(2).complains("doesn't accept your credentials");
    get(&["--context", "shop"]).await.exits(0).prints("Widget/mine");
    get(&["--user", user.as_str().unwrap(), "--cluster", cluster.as_str().unwrap()])
        .await
        .exits(0)
        .prints("Widget/mine");
    get(&["--context=shop", "-n", "kube-public", "--disable-compression", "--cache-dir", "x"])
        .await
        .exits(0)
        .complains("No objects");
    get(&["--cluster", "other"]).await.exits(2).complains("no cluster \"other\"");
    get(&["--kubeconfig", shop.plane.kubeconfig().to_str().unwrap(), "-n", &shop.namespace])
        .await
        .prints("Widget/mine");
}

#[tokio::test]
async fn flags_alone_reach_a_cluster() {
    let shop = Shop::open().await;
    shop.add("Widget", "mine", ready(1)).await;
    let admin = admin_config(&shop).await;
    let (cluster, user) = (&admin["clusters"][0]["cluster"], &admin["users"][0]["user"]);
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let get = async |flags: &str| {
        let mut command = shop.plane.command(plugin());
        command.env("KUBECONFIG", "/no/such/kubeconfig");
        shop.run_with(
            command,
            &format!("get wd -s {} --token {} {flags}", text(&cluster["server"]), text(&user["token"])),
        )
        .await
    };
    let authority = format!("--certificate-authority {}", text(&cluster["certificate-authority"]));

    get(&authority).await.exits(0).prints("Widget/mine");
    get("--insecure-skip-tls-verify").await.exits(0).prints("Widget/mine");
    get("--insecure-skip-tls-verify=false").await.exits(2).complains("can't reach the cluster");
    get(&format!("{authority} --tls-server-name other.invalid")).await.exits(2).complains("certificate");
    get(&format!("{authority} --client-certificate no.crt --client-key no.key"))
        .await
        .exits(2)
        .complains("no.crt");
}

#[tokio::test]
async fn impersonation_reaches_the_server() {
    let shop = Shop::open().await;
    shop.run("get wd --as mallory --as-uid 7").await.exits(2).complains("User \"mallory\" cannot list");
    shop.run("get wd --as mallory --as-group system:masters --as-group other").await.exits(0);
}

#[tokio::test]
async fn a_slow_request_ends_at_the_request_timeout() {
    let shop = Shop::open().await;
    shop.add("Widget", "mine", ready(1)).await;
    let proxy = FaultProxy::start(shop.plane).await.unwrap();
    let _held = proxy.on_next("GET", "/api", Fault::Hold);
    shop.run_with(proxy.command(plugin()), "get wd --request-timeout 1")
        .await
        .exits(2)
        .complains("--request-timeout of 1s");
}

#[tokio::test]
async fn a_throttled_request_is_repeated() {
    let shop = Shop::open().await;
    shop.add("Widget", "mine", ready(1)).await;
    let proxy = FaultProxy::start(shop.plane).await.unwrap();
    let throttled = proxy.on_next("GET", "/widgets", Fault::Refuse(429));
    shop.run_with(proxy.command(plugin()), "get wd --request-timeout 0").await.exits(0).prints("Widget/mine");
    assert!(throttled.was_hit());
}

#[tokio::test]
async fn at_most_eight_requests_are_under_way_at_once() {
    let shop = Shop::open().await;
    let proxy = FaultProxy::start(shop.plane).await.unwrap();
    let names: Vec<_> = (0..20).map(|n| format!("m{n}")).collect();
    let held: Vec<_> =
        names.iter().map(|name| proxy.on_next("GET", &format!("/{name}"), Fault::Hold)).collect();
    let count_then_release = async move {
        let under_way = || held.iter().filter(|request| request.was_hit()).count();
        let eight = || async { if under_way() >= 8 { Ok(()) } else { Err(under_way()) } };
        eventually("eight requests", PATIENCE, eight).await.unwrap();
        // Time for a ninth to arrive, if it had been sent.
        tokio::time::sleep(std::time::Duration::from_millis(300)).await;
        under_way()
    };
    let words = format!("get cm {}", names.join(" "));
    let (ran, under_way) = tokio::join!(shop.run_with(proxy.command(plugin()), &words), count_then_release);
    assert_eq!((under_way, ran.stderr.matches("not found").count()), (8, 20));
}

/// Kubernetes before 1.27 doesn't aggregate discovery, and no later one can be made not to.
#[tokio::test]
async fn a_server_without_aggregated_discovery_is_asked_group_by_group() {
    let versions = |group: &str| json!({"name": group, "versions": [{"groupVersion": format!("{group}/v1"), "version": "v1"}]});
    let resource = |name| json!({"name": name, "singularName": "", "kind": "Gizmo", "namespaced": true, "verbs": ["list"]});
    let answers = json!({
        "/api": {"versions": ["v1"]},
        "/api/v1": {"groupVersion": "v1", "resources": []},
        "/apis": {"groups": [versions("down.test"), versions(GROUP)]},
        "/apis/plugin.test/v1": {"groupVersion": "plugin.test/v1", "resources": [resource("gizmos"), resource("gizmos/status")]},
        "/apis/plugin.test/v1/gizmos": {"items": [{"metadata": {"name": "old"}}]},
    });
    let server = fake_server(answers).await;
    let ran = run(offline(plugin()).args(["get", "-A", "-s", &server]), b"").await;
    ran.exits(0).prints("Gizmo/old").prints("NoStatus").complains("down.test/v1 is down");
}

/// What an API server passes on from extension servers such as KubeVirt's and the metrics adapters.
#[tokio::test]
async fn no_oddity_of_one_group_stops_the_rest() {
    let group = |name: &str, resources: Value| json!({"metadata": {"name": name}, "versions": [{"version": "v1", "resources": resources}]});
    let orphan = json!({
        "resource": "machines", "responseKind": {"group": "", "version": "", "kind": ""}, "scope": "Namespaced",
        "verbs": null, "subresources": [{"subresource": "console", "responseKind": null, "verbs": null}],
    });
    let gizmos = json!({"resource": "gizmos", "responseKind": {"kind": "Gizmo"}, "verbs": ["list"], "shortNames": null});
    let groups = json!([
        group("orphans.test", json!([orphan])), group("empty.test", Value::Null), group("odd.test", json!([7, {"verbs": 7}])),
        {"metadata": null, "versions": null}, group(GROUP, json!([orphan, gizmos])),
    ]);
    let server = fake_server(json!({
        "/api": {"items": null},
        "/apis": {"items": groups},
        "/apis/plugin.test/v1/gizmos": {"items": [{"metadata": {"name": "a"}}]},
    }))
    .await;
    let ran = run(offline(plugin()).args(["get", "-A", "-o", "name", "-s", &server]), b"").await.exits(0);
    assert_eq!((&*ran.stdout, &*ran.stderr), ("gizmo.plugin.test/a\n", ""));
}

/// Serves a JSON body for each path, and 503 for any other. Returns its address.
async fn fake_server(answers: Value) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let server = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let mut lines = BufReader::new(stream).lines();
            let request = lines.next_line().await.unwrap().unwrap();
            while lines.next_line().await.unwrap().is_some_and(|header| !header.is_empty()) {}
            let body = &answers[request.split([' ', '?']).nth(1).unwrap()];
            let code = if body.is_null() { 503 } else { 200 };
            let answer = format!("HTTP/1.1 {code} X\r\nconnection: close\r\n\r\n{body}");
            lines.get_mut().write_all(answer.as_bytes()).await.unwrap();
        }
    });
    server
}
