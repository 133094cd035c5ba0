//! No command fetches a Secret's data.

use kube_conditions_testkit::{ControlPlane, RbacRule, eventually};
use serde_json::json;

use crate::{support::*, workloads::owned_by};

#[tokio::test]
async fn no_answer_of_the_api_server_has_a_secrets_data() {
    // Only with the answers in it does an audit log tell metadata from a whole object.
    let policy = json!({
        "apiVersion": "audit.k8s.io/v1", "kind": "Policy",
        "rules": [{"level": "RequestResponse", "verbs": ["get", "list", "watch"], "userGroups": ["system:serviceaccounts"]}],
    });
    let files = folder(&[("policy.json", &policy.to_string())]);
    let log = files.path().join("audit.log");
    let plane = ControlPlane::builder()
        .api_server_arg(format!("--audit-policy-file={}", files.path().join("policy.json").display()))
        .api_server_arg(format!("--audit-log-path={}", log.display()));
    let plane = plane.start().await.unwrap();
    let shop = Shop::on(&plane).await;
    let spec = json!({"spec": {"passwordRef": {"kind": "Secret", "name": "keys"}}});
    let widget = shop.create(with(object("Widget", "a"), spec)).await;
    shop.set_status("Widget", "a", working(1)).await;
    // "aHVudGVyMg==" is in no metadata.
    shop.create(owned_by(
        with(object("Secret", "keys"), json!({"data": {"password": "aHVudGVyMg=="}})),
        &widget,
    ))
    .await;

    let user = plane.user("reader", [RbacRule::new("*", &["*"], &["get", "list", "watch"])]).await.unwrap();
    let commands = [
        "get secrets",
        "get -A",
        "explain secret/keys",
        "lint secrets",
        "wait secret/keys",
        "tree wd/a",
        "why wd/a",
    ];
    for words in commands {
        shop.run_with(user.command(plugin()), words).await.exits(0);
    }
    let by_path = "wait secret/keys --for jsonpath={.data.password}";
    shop.run_with(user.command(plugin()), by_path).await.exits(2).complains("only the metadata of Secrets");

    // The log does show the data to one who fetches it.
    run(
        plane
            .kubectl()
            .args(["get", "secret/keys", "-o", "json", "-n", &shop.namespace, "--kubeconfig"])
            .arg(user.kubeconfig()),
        b"",
    )
    .await
    .exits(0);
    let logged = eventually("kubectl's request to be logged", PATIENCE, || async {
        let log = std::fs::read_to_string(&log).unwrap();
        let has_it = log
            .lines()
            .any(|line| line.contains("aHVudGVyMg==") && line.contains("\"userAgent\":\"kubectl/"));
        if has_it { Ok(log) } else { Err("not yet") }
    });
    let log = logged.await.unwrap();
    let ours: Vec<_> = log
        .lines()
        .filter(|line| line.contains("kubectl-conditions/") && line.contains("/secrets"))
        .collect();
    assert!(
        ours.len() >= commands.len() && ours.iter().all(|line| !line.contains("aHVudGVyMg==")),
        "{ours:#?}"
    );
}
