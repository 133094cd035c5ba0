//! `why` beside the real controllers.

use futures::{StreamExt, stream};
use kube_conditions_testkit::{PodBehavior, RbacRule, eventually};
use serde_json::{Value, json};

use crate::{support::*, workloads::*};

/// As `finds`, and the answer is the same for the whole namespace, and for a dump of it.
async fn finds_everywhere(site: &Site, root: &str, cause: &str, words: &[&str]) -> Value {
    let row = site.finds(root, cause, words).await;
    let kinds = "all,ingress,pvc,cm,sa,events,endpointslices,widgets,gizmos";
    let agrees = eventually("the namespace and its dump to agree", PATIENCE, || async {
        let dump = site.kubectl(&format!("get {kinds} -o json"), "").await.stdout;
        let runs = [
            site.shop.run("why -o jsonl").await,
            local(&format!("why {root} -o jsonl"), &dump).await,
            local("why -o jsonl", &dump).await,
        ];
        let is_right = |ran: &Ran| matches!(&ran.records()[..], [row] if is_cause(row, cause, words));
        if runs.iter().all(is_right) { Ok(()) } else { Err(format!("{runs:#?}")) }
    });
    agrees.await.unwrap();
    row
}

fn affected(row: &Value) -> Vec<String> {
    row["affects"].as_array().unwrap().iter().map(label_of).collect()
}

#[tokio::test]
async fn an_ingress_leads_to_each_fault_behind_it() {
    let Some(site) = Site::open().await else { return };
    site.kubelet.set_image("db:1", PodBehavior::crash(3, "no such volume").restarts(7));
    site.apply(&[workload("StatefulSet", "db", "db:1"), service("db", "db"), ingress("front", "db", 80)])
        .await;
    let row =
        finds_everywhere(&site, "ingress/front", "Pod/db-0", &["no such volume", "code 3", "7 restarts"])
            .await;
    assert_eq!(affected(&row), ["Service/db", "Ingress/front"]);
    site.shop
        .run("why ingress/front")
        .await
        .exits(0)
        .prints("kubectl logs pod/db-0 --container=main --previous -n");
    site.shop.run("why ingress/front --exit-code").await.exits(1);

    site.kubelet.set_image("db:1", PodBehavior::ready());
    site.finds_nothing("sts/db").await;
    site.apply(&[ingress("front", "db", 8080)]).await;
    site.finds("ingress/front", "Service/db", &["port 8080"]).await;
    site.apply(&[ingress("front", "bd", 80)]).await;
    site.finds("ingress/front", "Service/bd", &["Missing"]).await;
    site.apply(&[service("bd", "bd")]).await;
    finds_everywhere(&site, "svc/bd", "Service/bd", &["selector app=bd matches no Pod", "Ingress/front"])
        .await;
    site.kubectl("delete ingress/front svc/bd", "").await;
    site.finds_nothing("").await;
}

#[tokio::test]
async fn only_the_pods_of_the_current_revision_are_a_cause() {
    let Some(site) = Site::open().await else { return };
    site.kubelet.set_image("api:1", PodBehavior::crash(1, "the old fault"));
    site.kubelet.set_image("api:2", PodBehavior::pull_error("no such tag"));
    site.apply(&[workload("Deployment", "api", "api:1")]).await;
    let one_of_two = eventually("both Pods to crash", PATIENCE, || async {
        let row = site.finds("deploy/api", "Pod/api-", &["the old fault"]).await;
        let kinds: Vec<_> = row["affects"].as_array().unwrap().iter().map(|it| it["kind"].clone()).collect();
        if kinds == ["Pod", "ReplicaSet", "Deployment"] { Ok(()) } else { Err(row) }
    });
    one_of_two.await.unwrap();

    site.apply(&[workload("Deployment", "api", "api:2")]).await;
    finds_everywhere(&site, "deploy/api", "Pod/api-", &["ImagePullBackOff", "no such tag"]).await;
    site.shop
        .run("why deploy/api")
        .await
        .prints("image from api:1 to api:2")
        .prints("rollout undo deployment/api");
    let explained = site.shop.run("explain deploy/api").await.exits(0);
    assert!(explained.line_with("What failed?").contains("no such tag"), "{explained:?}");
    assert!(explained.line_with("Will it fix itself?").contains("Not while that lasts"), "{explained:?}");
    let tree = site.shop.run("tree deploy/api").await.exits(0).prints("CrashLoopBackOff");
    assert!(
        tree.line_with("◀ cause").contains("no such tag") && tree.stdout.matches('◀').count() == 1,
        "{tree:?}"
    );
}

#[tokio::test]
async fn a_refusal_that_only_an_event_tells_is_found_behind_a_service() {
    let Some(site) = Site::open().await else { return };
    let enforce = format!("label ns/{} pod-security.kubernetes.io/enforce=baseline", site.shop.namespace);
    site.kubectl(&enforce, "").await;
    let agent = with_pod_spec(workload("DaemonSet", "agent", "agent:1"), json!({"hostNetwork": true}));
    site.apply(&[agent, service("agent", "agent"), ingress("front", "agent", 80)]).await;
    finds_everywhere(&site, "ingress/front", "DaemonSet/agent", &["violates PodSecurity", "hostNetwork"])
        .await;
    site.shop.run("wait ds/agent --timeout 0").await.exits(3).complains("violates PodSecurity");

    // The event outlives the trouble.
    site.kubelet.set_image("agent:2", PodBehavior::pull_error("no such tag"));
    site.apply(&[workload("DaemonSet", "agent", "agent:2")]).await;
    site.finds("ds/agent", "Pod/agent-", &["no such tag"]).await;
}

#[tokio::test]
async fn references_and_owners_of_unknown_kinds_lead_to_a_jobs_pod() {
    let Some(site) = Site::open().await else { return };
    let shop = &site.shop;
    site.kubelet.set_image("migrate:1", PodBehavior::crash(2, "column exists"));
    let steps = json!({"spec": {"stages": [{"inputRefs": [{"apiGroup": GROUP, "kind": "Gizmo", "name": "schema"}]}]}});
    shop.create(with(object("Widget", "base"), steps)).await;
    shop.create(with(object("Widget", "app"), json!({"spec": {"dependsOn": [{"name": "base"}]}}))).await;
    for name in ["app", "base"] {
        shop.set_status("Widget", name, working(1)).await;
    }
    let row = site.finds("widget/app", "Gizmo/schema", &["Missing", "Widget/base"]).await;
    assert_eq!(row["apiVersion"], format!("{GROUP}/v1"));

    let schema = shop.add("Gizmo", "schema", stalled(1)).await;
    site.apply(&[owned_by(workload("Job", "migrate", "migrate:1"), &schema)]).await;
    let row = finds_everywhere(&site, "widget/app", "Pod/migrate-", &["Failed", "column exists"]).await;
    assert_eq!(affected(&row), ["Job/migrate", "Gizmo/schema", "Widget/base", "Widget/app"]);
    shop.run("wait job/migrate").await.exits(1).complains("column exists");
    let tree = shop.run("tree widget/app").await.exits(0).prints("└→Widget/base").prints("  └→Gizmo/schema");
    assert!(tree.line_with("◀ cause").starts_with("      └─Pod/migrate-"), "{tree:?}");

    let stranger = json!({"apiVersion": "nobody.test/v1", "kind": "Vault", "name": "keys"});
    shop.patch("Widget", "app", json!({"spec": {"dependsOn": null, "storeRef": stranger}})).await;
    shop.set_status("Widget", "app", working(2)).await;
    site.finds("widget/app", "Vault/keys", &["Missing", "serves no such kind"]).await;
}

#[tokio::test]
async fn a_pod_leads_to_its_missing_secret_only_for_a_user_who_may_read_secrets() {
    let Some(site) = Site::open().await else { return };
    site.kubelet.set_image("web:1", PodBehavior::pending());
    let volumes = json!({"volumes": [
        {"name": "a", "configMap": {"name": "extras", "optional": true}},
        {"name": "b", "projected": {"sources": [{"secret": {"name": "keys"}}]}},
    ]});
    site.apply(&[with_pod_spec(workload("Deployment", "web", "web:1"), volumes)]).await;
    site.finds("deploy/web", "Secret/keys", &["Missing", "Pod/web-"]).await;

    let reader = site.reader(&[("apps", "deployments"), ("apps", "replicasets"), ("", "pods")]).await;
    for words in ["why deploy/web -o jsonl", "why -o jsonl"] {
        let ran = site.shop.run_with(reader.command(plugin()), words).await.exits(0);
        let ran = ran.complains("secrets").complains("can't list events");
        assert_eq!(
            (ran.column("kind"), ran.column("health")),
            (vec!["Pod".into()], vec!["Progressing".into()])
        );
    }
    let reader = site.reader(&[("apps", "deployments")]).await;
    let ran = site
        .shop
        .run_with(reader.command(plugin()), "explain deploy/web")
        .await
        .complains("replicasets.apps");
    assert!(ran.line_with("What failed?").contains("Not known"), "{ran:?}");
    site.shop.run_with(site.reader(&[]).await.command(plugin()), "why").await.exits(2);
}

#[tokio::test]
async fn an_unschedulable_pod_leads_to_its_claims_missing_class() {
    let Some(site) = Site::open().await else { return };
    site.kubelet
        .set_image("db:1", PodBehavior::unschedulable("pod has unbound immediate PersistentVolumeClaims"));
    let volumes = json!({"volumes": [{"name": "a", "persistentVolumeClaim": {"claimName": "data"}}]});
    site.apply(&[
        claim("data", "no-such-class"),
        with_pod_spec(workload("StatefulSet", "db", "db:1"), volumes),
    ])
    .await;
    let row = site.finds("sts/db", "StorageClass/no-such-class", &["Missing"]).await;
    assert_eq!(row["namespace"], "");
}

#[tokio::test]
async fn a_deletion_leads_to_what_holds_it() {
    let Some(site) = Site::open().await else { return };
    let volumes =
        json!({"spec": {"volumes": [{"name": "a", "persistentVolumeClaim": {"claimName": "data"}}]}});
    site.apply(&[claim("data", ""), with(object("Pod", "user"), volumes)]).await;
    site.shop.run("wait pod/user").await.exits(0);
    site.kubectl("delete pvc/data --wait=false", "").await;
    finds_everywhere(&site, "pvc/data", "PersistentVolumeClaim/data", &["pvc-protection", "Pod/user"]).await;
    site.kubectl("delete pod/user", "").await;

    let held = json!({"metadata": {"finalizers": ["plugin.test/hold"]}});
    let parent = site.shop.create(object("ConfigMap", "parent")).await;
    site.apply(&[owned_by(with(object("Secret", "child"), held), &parent)]).await;
    site.kubectl("delete cm/parent --cascade=foreground --wait=false", "").await;
    site.finds("cm/parent", "Secret/child", &["plugin.test/hold"]).await;
    site.shop.run("wait cm/parent --for delete --timeout 0").await.exits(3).complains("because Secret/child");

    let namespace = format!("ns/{}", site.shop.namespace);
    site.kubectl(&format!("delete {namespace} --wait=false"), "").await;
    site.finds(&namespace, "Secret/child", &["plugin.test/hold"]).await;
    site.finds("--exit-code", "Secret/child", &["plugin.test/hold"]).await;
}

#[tokio::test]
async fn a_named_workload_costs_the_same_requests_beside_any_number_of_others() {
    let Some(site) = Site::open().await else { return };
    site.kubelet.set_image("api:1", PodBehavior::crash(1, "no database"));
    site.apply(&[with(workload("Deployment", "api", "api:1"), json!({"spec": {"replicas": 1}}))]).await;
    site.finds("deploy/api", "Pod/api-", &["no database"]).await;
    let reader =
        site.shop.plane.user("reader", [RbacRule::new("*", &["*"], &["get", "list"])]).await.unwrap();

    let mut costs = Vec::new();
    // The second brings the ReplicaSets above one page of a list.
    for others in [0..10, 10..520] {
        let sets = others.map(|number| {
            let set = with(
                workload("ReplicaSet", &format!("other-{number}"), "other"),
                json!({"spec": {"replicas": 0}}),
            );
            site.shop.create(set)
        });
        stream::iter(sets).buffer_unordered(16).count().await;
        let audit = site.shop.plane.audit_log().starting_now().unwrap();
        site.shop.run_with(reader.command(plugin()), "why deploy/api").await.exits(0).prints("no database");
        // The log has a request a moment after its answer, and these two are the last.
        let logged = eventually("the requests to be logged", PATIENCE, || async {
            let entries = audit.entries().unwrap().into_iter().filter(|entry| entry.user() == reader.name());
            let mut uris: Vec<_> = entries.map(|entry| entry.uri().to_owned()).collect();
            uris.sort();
            let has = |part: &str| uris.iter().any(|uri| uri.contains(part));
            if has("/events") && has("/nodes") { Ok(uris) } else { Err(format!("{uris:?}")) }
        });
        costs.push(logged.await.unwrap());
    }
    assert_eq!(costs[0], costs[1]);
    let mut lists = costs[0].iter().filter(|uri| uri.contains("limit="));
    assert!(costs[0].len() == 7 && lists.all(|uri| uri.contains("Selector=")), "{costs:#?}");
}

#[tokio::test]
async fn a_dead_operators_green_status_is_not_believed() {
    let Some(site) = Site::open().await else { return };
    let shop = &site.shop;
    // A kind of its own, since a Lease speaks for the whole cluster.
    shop.install("Stall").await;
    let stall = shop.add("Stall", "old", ready(1)).await;
    site.apply(&[owned_by(workload("Deployment", "web", "web:1"), &stall)]).await;
    shop.run("wait deploy/web").await.exits(0);
    shop.run("wait stall/old --fail-on degraded").await.exits(0);

    site.kubelet.set_image("web:1", PodBehavior::crash(1, "no config").restarts(3));
    site.finds("stall/old", "Pod/web-", &["no config"]).await;
    site.finds(&format!("ns/{}", shop.namespace), "Pod/web-", &["no config"]).await;
    shop.run("wait stall/old --fail-on degraded").await.exits(1).complains("but Pod/web-");
    shop.run("wait stall/old").await.exits(0);
    assert!(shop.run("explain stall/old").await.line_with("Can I use it?").contains("Probably not"));

    shop.create(object("Stall", "new")).await;
    site.kubelet.set_image("operator:1", PodBehavior::crash(2, "bad flag"));
    let lease = json!({
        "apiVersion": "coordination.k8s.io/v1", "kind": "Lease",
        "metadata": {"name": "stalls", "annotations": {"kube-conditions/kinds": format!("Stall.{GROUP}")}},
        "spec": {"holderIdentity": "operator-0-5f3a", "leaseDurationSeconds": 15, "renewTime": "2024-01-01T00:00:00.000000Z"},
    });
    site.apply(&[lease]).await;
    site.finds("stall/new", "Lease/stalls", &["the operator of Stall is not running"]).await;
    site.apply(&[workload("StatefulSet", "operator", "operator:1")]).await;
    site.finds("stall/new", "Pod/operator-0", &["bad flag", "the operator of Stall"]).await;
}
