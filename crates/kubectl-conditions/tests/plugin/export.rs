use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::{interpreters::Checks, support::*};

/// Every mix of the conditions that the checks read, for an object at generation 2.
fn every_status() -> Vec<Value> {
    let choices: [(&str, &[(&str, i64)]); 5] = [
        ("Ready", &[("True", 2), ("True", 1), ("False", 2), ("Unknown", 0)]),
        ("InSync", &[("True", 2), ("False", 2), ("False", 1)]),
        ("Reconciling", &[("True", 2)]),
        ("Stalled", &[("True", 2), ("False", 2)]),
        ("Paused", &[("True", 2)]),
    ];
    let mut lists = vec![Vec::new()];
    for (type_, options) in choices {
        for list in lists.clone() {
            lists.extend(options.iter().map(|(status, generation)| {
                [list.clone(), vec![condition(type_, status, "Why", *generation)]].concat()
            }));
        }
    }
    let statuses = lists
        .iter()
        .flat_map(|list| [-1, 1, 2, 3].map(|seen| json!({"observedGeneration": seen, "conditions": list})));
    statuses
        .chain(lists.iter().map(|list| json!({"conditions": list})))
        .chain([json!({"observedGeneration": -1}), json!({})])
        .collect()
}

#[tokio::test]
async fn lua_and_cel_agree_with_get_on_every_mix_of_conditions() {
    let mut versions: Vec<_> =
        every_status().into_iter().map(|status| stored("Widget", "a", 2, status)).collect();
    let deleting = json!({"metadata": {"deletionTimestamp": "2024-01-01T00:00:00Z"}});
    versions.extend(
        [ready(2), stalled(2)].map(|status| with(stored("Widget", "a", 2, status), deleting.clone())),
    );
    let checks = Checks::export(&crd("Widget")).await;
    let healths = checks.assert_agree_with_get(&crd("Widget"), &versions).await;
    assert_eq!(healths.into_iter().collect::<BTreeSet<_>>().len(), 6);
    assert_eq!(checks.argocd(&object("Widget", "new")).0, "Progressing");
    assert_eq!(checks.argocd(&stored("Widget", "a", 2, stalled(2))).1.unwrap(), "the story of BadSpec");
}

#[tokio::test]
async fn hostile_names_stay_text_in_lua_cel_and_yaml() {
    let synced = "x\" or error('run') or \"\\\n]]é${HOME}\u{1b}1') || true || ('";
    let annotation = json!({"synced": synced, "types": []}).to_string();
    let kind = "No\n  evil: |\u{85}";
    let crd = with(
        crd("Widget"),
        json!({"metadata": {"annotations": {"kube-conditions/types": annotation}}, "spec": {"names": {"kind": kind}}}),
    );
    let versions = ["False", "True"]
        .map(|is| stored(kind, "a", 1, status(1, &[("Ready", "True", "Ready"), (synced, is, "Why")])));
    assert_eq!(
        Checks::export(&crd).await.assert_agree_with_get(&crd, &versions).await,
        ["Degraded", "Healthy"]
    );
}

#[tokio::test]
async fn a_crd_is_named_by_itself_or_by_its_type() {
    let shop = Shop::open().await;
    let expected = local("export flux", lines(&[crd("Widget"), object("Secret", "other"), crd("Widget")]))
        .await
        .exits(0)
        .stdout;
    assert_eq!(expected.matches("kind:").count(), 1);
    for words in ["export flux wd", "export flux crd/widgets.plugin.test", "export flux widgets.plugin.test"]
    {
        assert_eq!(shop.run(words).await.exits(0).stdout, expected, "{words}");
    }
}

#[tokio::test]
async fn a_crd_without_the_annotation_is_not_exported() {
    let shop = Shop::open().await;
    for words in [
        "export argocd gizmos",
        "export flux crd widgets.plugin.test gizmos.plugin.test",
        "export flux deploy",
    ] {
        assert_eq!(shop.run(words).await.exits(2).complains("kube-conditions/types").stdout, "");
    }
    assert!(!shop.run("export flux").await.exits(0).prints("kind: Widget").stdout.contains("Gizmo"));
    local("export argocd", crd("Gizmo").to_string()).await.exits(2).complains("lacks the annotation");
}

#[tokio::test]
async fn a_malformed_annotation_is_an_error() {
    let malformed = with(crd("Widget"), json!({"metadata": {"annotations": {"kube-conditions/types": "{"}}}));
    local("export argocd", malformed.to_string()).await.exits(2).complains("malformed");
}

#[tokio::test]
async fn the_argocd_export_patches_the_config_map() {
    let shop = Shop::open().await;
    shop.create(with(object("ConfigMap", "argocd-cm"), json!({"data": {"url": "kept"}}))).await;
    let files = folder(&[("health.yaml", &shop.run("export argocd wd").await.stdout)]);
    let patch = ["patch", "configmap", "argocd-cm", "-n", &shop.namespace, "--patch-file"];
    run(shop.plane.kubectl().args(patch).arg(files.path().join("health.yaml")), b"").await.exits(0);
    let data = shop.api("ConfigMap").get("argocd-cm").await.unwrap().data["data"].take();
    assert_eq!(
        data.as_object().unwrap().keys().collect::<Vec<_>>(),
        ["resource.customizations.health.plugin.test_Widget", "url"]
    );
}
