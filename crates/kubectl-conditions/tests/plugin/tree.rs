use kube_conditions_testkit::{PodBehavior, eventually};
use serde_json::json;

use crate::{support::*, workloads::*};

#[tokio::test]
async fn a_deployment_points_at_its_pod_or_at_the_replica_set_that_a_quota_stops() {
    let Some(site) = Site::open().await else { return };
    site.kubelet.set_default(PodBehavior::pending());
    let plane = site.shop.plane;
    let points_at = async |shop: &Shop<'_>, words: [&str; 2]| {
        shop.create(object("Deployment", "web")).await;
        let found = eventually("the cause", PATIENCE, || async {
            let tree = shop.run("tree deploy/web").await.exits(0).stdout;
            let is_cause =
                |line: &str| line.contains("◀ cause") && words.iter().all(|word| line.contains(word));
            if tree.lines().any(is_cause) { Ok(tree) } else { Err(tree) }
        });
        assert_eq!(found.await.unwrap().matches("◀ cause").count(), 1);
    };
    points_at(&site.shop, ["Pod/web-", "Progressing"]).await;

    let shop = Shop::on(plane).await;
    let quota = ["create", "quota", "none", "--hard=pods=0", "-n", &shop.namespace];
    run(plane.kubectl().args(quota), b"").await.exits(0);
    points_at(&shop, ["ReplicaSet/web-", "quota"]).await;
}

#[tokio::test]
async fn a_user_who_may_list_only_the_roots_kind_sees_what_is_of_that_kind() {
    let shop = Shop::open().await;
    let root = shop.add("Widget", "root", working(1)).await;
    shop.create(owned_by(object("Widget", "child"), &root)).await;
    shop.create(owned_by(object("Secret", "hidden"), &root)).await;
    let user = shop.widget_user(&["list"]).await;
    let ran = shop.run_with(user.command(plugin()), "tree wd/root").await.exits(0).complains("secrets");
    assert!(
        ran.line_with("◀ cause").starts_with("└─Widget/child") && !ran.stdout.contains("hidden"),
        "{ran:?}"
    );
    shop.run_with(shop.widget_user(&["get"]).await.command(plugin()), "tree wd/root")
        .await
        .exits(0)
        .prints("Widget/root");
    shop.run("tree wd/ghost").await.exits(2).complains("not found");
}

#[tokio::test]
async fn a_live_tree_follows_its_root_until_it_is_gone() {
    let shop = Shop::open().await;
    let held = json!({"metadata": {"finalizers": ["plugin.test/hold"]}});
    let root = shop.create(with(object("Widget", "root"), held.clone())).await;
    let tree = shop.start("tree wd/root --watch", "Widget/root").await;
    let lister = shop
        .start_with(shop.widget_user(&["list"]).await.command(plugin()), "tree wd/root -w", "Widget/root")
        .await;
    let child = shop.create(owned_by(with(object("ConfigMap", "child"), held), &root)).await;
    shop.create(owned_by(object("Gizmo", "grandchild"), &child)).await;
    tree.wait_for_output("  └─Gizmo/grandchild").await.unwrap();

    shop.delete("ConfigMap", "child").await;
    shop.delete("Widget", "root").await;
    let marked = eventually("the child to be marked", PATIENCE, || async {
        let output = tree.output();
        if output.lines().any(|line| {
            ["ConfigMap/child", "blocks deletion", "plugin.test/hold"].iter().all(|text| line.contains(text))
        }) {
            Ok(())
        } else {
            Err(output)
        }
    });
    marked.await.unwrap();

    shop.patch("Widget", "root", json!({"metadata": {"finalizers": null}})).await;
    for process in [tree, lister] {
        assert!(ends(&process, 0).await.ends_with("is gone\n"));
    }
}

#[tokio::test]
async fn the_cause_is_the_deepest_and_then_the_worst() {
    let root = stored("Widget", "root", 1, stalled(1));
    let middle = owned_by(stored("Widget", "middle", 1, ready(1)), &root);
    let leaves = [("a", working(1)), ("b", stalled(1)), ("c", ready(1))]
        .map(|(name, status)| owned_by(stored("Widget", name, 1, status), &middle));
    let cryptic = owned_by(stored("Gizmo", "cryptic", 1, json!({"colour": "blue"})), &leaves[2]);
    let ran = local("tree", lines(leaves.iter().chain([&cryptic, &middle, &root]))).await.exits(0);
    let names: Vec<_> =
        ran.stdout.lines().skip(1).map(|line| line[..line.find('/').unwrap() + 2].to_owned()).collect();
    assert_eq!(
        names,
        ["Widget/r", "└─Widget/m", "  ├─Widget/a", "  ├─Widget/b", "  └─Widget/c", "    └─Gizmo/c"]
    );
    assert!(ran.line_with("◀ cause").contains("Widget/b"));
}

#[tokio::test]
async fn a_cycle_ends_and_the_child_of_an_earlier_namesake_is_left_out() {
    let with_uid = |name, uid| with(object("ConfigMap", name), json!({"metadata": {"uid": uid}}));
    let (a, b) = (with_uid("a", "1"), with_uid("b", "2"));
    let orphan = owned_by(object("ConfigMap", "orphan"), &with_uid("a", "0"));
    let ran = local("tree cm/a", lines(&[owned_by(a.clone(), &b), owned_by(b, &a), orphan])).await.exits(0);
    assert_eq!(ran.stdout.lines().count(), 3, "{ran:?}");
    assert!(!ran.stdout.contains("cause"));
}

#[tokio::test]
async fn a_fault_is_marked_under_a_root_that_says_it_is_well() {
    let root = stored("Widget", "root", 1, ready(1));
    let child = owned_by(stored("Gizmo", "child", 1, stalled(1)), &root);
    let event = with(object("Event", "root.1"), json!({"type": "Warning"}));
    let dump = lines(&[event, child, root]);
    assert!(local("tree", &dump).await.exits(0).line_with("◀").contains("Gizmo/child"));
    let rows = local("tree -o jsonl", &dump).await.records();
    let rows: Vec<_> =
        rows.iter().map(|row| json!([row["name"], row["depth"], row["link"], row["cause"]])).collect();
    assert_eq!(rows, [json!(["root", 0, null, false]), json!(["child", 1, "owns", true])]);
}
