use kube_conditions_testkit::{Fault, FaultProxy};
use serde_json::{Value, json};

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
async fn a_slow_request_ends_at_the_request_timeout_and_a_throttled_one_is_repeated() {
    let shop = Shop::open().await;
    shop.add("Widget", "mine", ready(1)).await;
    let proxy = FaultProxy::start(shop.plane).await.unwrap();
    let _held = proxy.on_next("GET", "/api", Fault::Hold);
    shop.run_with(proxy.command(plugin()), "get wd --request-timeout 1")
        .await
        .exits(2)
        .complains("--request-timeout of 1s");

    let throttled = proxy.on_next("GET", "/widgets", Fault::Refuse(429));
    shop.run_with(proxy.command(plugin()), "get wd --request-timeout 0").await.exits(0).prints("Widget/mine");
    assert!(throttled.was_hit());
}
