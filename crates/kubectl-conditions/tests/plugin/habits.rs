//! What people bring with them from kubectl, and what pipelines need.

use serde_json::{Value, json};

use crate::support::*;

fn two() -> String {
    lines(&[stored("Gizmo", "a", 1, ready(1)), stored("Gizmo", "b", 1, working(1))])
}

#[tokio::test]
async fn exit_code_tells_whether_all_are_healthy() {
    local("get", two()).await.exits(0);
    local("get --exit-code -o json", two()).await.exits(1);
    local("get gizmo/a --exit-code --unhealthy", two()).await.exits(0);
    local("get --exit-code", two() + "{").await.exits(2);
}

#[tokio::test]
async fn exit_code_counts_the_objects_that_come_after_the_reader_has_gone() {
    let many = lines(&vec![stored("Gizmo", "a", 1, ready(1)); 5000]) + &two();
    let script = r#"{ "$0" get --local -f - -o jsonl --exit-code; echo "exit $?" >&2; } | head -1"#;
    run(offline("sh").args(["-c", script, &plugin()]), many.as_bytes()).await.complains("exit 1");
}

#[tokio::test]
async fn the_forms_of_output_hold_the_same_facts() {
    assert_eq!(local("get -o name", two()).await.stdout, "gizmo.plugin.test/a\ngizmo.plugin.test/b\n");
    for input in [two(), "[]".to_owned()] {
        let yaml: Value = serde_saphyr::from_str(&local("get -o yaml", &input).await.stdout).unwrap();
        assert_eq!(yaml, json!(local("get -o jsonl", &input).await.records()));
    }
    let wide = local("get -o wide --no-headers", two()).await;
    assert_eq!(wide.stdout.lines().count(), 2);
    assert!(wide.line_with("Gizmo/b").contains("InProgress  working"), "{wide:?}");
    local("get --no-headers=false", two()).await.prints("HEALTH");
}

#[tokio::test]
async fn get_with_no_type_reads_every_kind_of_the_namespace_and_nothing_else() {
    let (shop, other) = (Shop::open().await, Shop::open().await);
    other.create(object("Widget", "elsewhere")).await;
    for kind in ["Secret", "Widget"] {
        shop.create(object(kind, "a")).await;
    }
    for words in ["get -o name", "get -o name --all-namespaces=false"] {
        assert_eq!(shop.run(words).await.exits(0).stdout, "secret/a\nwidget.plugin.test/a\n");
    }
    shop.run("get wd -A=true").await.prints("Widget/elsewhere");
}

#[tokio::test]
async fn a_field_selector_picks_the_same_objects_in_a_cluster_and_in_a_file() {
    let shop = Shop::open().await;
    let placed = with(object("Pod", "placed"), json!({"spec": {"nodeName": "n"}}));
    let pods = [shop.create(placed).await, shop.create(object("Pod", "waiting")).await];
    for (selector, names) in [
        ("spec.nodeName=n", "pod/placed\n"),
        ("spec.nodeName==,status.phase!=Running", "pod/waiting\n"),
        ("spec.hostNetwork=true", ""),
    ] {
        let words = format!("get pods -o name --field-selector {selector}");
        assert_eq!(shop.run(&words).await.exits(0).stdout, names, "{selector}");
        assert_eq!(local(&words, lines(&pods)).await.exits(0).stdout, names, "{selector}");
    }
    shop.run("get pods --field-selector spec.colour=red").await.exits(2).complains("spec.colour");
    local("get --field-selector colour", "").await.exits(2).complains("field selector");
}

#[tokio::test]
async fn files_are_named_by_a_list_or_by_a_kustomization() {
    let shop = Shop::open().await;
    shop.add("Widget", "new-a", ready(1)).await;
    let [a, b] = ["a", "b"].map(|name| object("Widget", name).to_string());
    let files = folder(&[
        ("a.json", &a),
        ("b,c", &b),
        ("kustomization.yaml", "namePrefix: new-\nresources: [a.json]"),
    ]);
    let kubectl = std::path::PathBuf::from(shop.plane.kubectl().as_std().get_program());
    let get = async |words: &str| {
        let mut command = shop.plane.command(plugin());
        command.current_dir(files.path()).env("PATH", kubectl.parent().unwrap());
        shop.run_with(command, &format!("get -o jsonl {words}")).await
    };
    assert_eq!(get("--local -f a.json,a.json -Rf b,c").await.exits(0).column("name"), ["a", "a", "b"]);
    assert_eq!(get("-k .").await.exits(0).column("health"), ["Healthy"]);
    assert_eq!(get("--local -k .").await.exits(0).column("name"), ["new-a"]);
    get("-k a.json").await.exits(2).complains("kustomize");
}

#[tokio::test]
async fn a_dry_run_changes_nothing_and_on_the_server_needs_the_right() {
    let shop = Shop::open().await;
    shop.add("Widget", "a", with(ready(1), json!({"lastDoneGeneration": 1}))).await;
    shop.run("pause --dry-run wd/a").await.exits(0).prints("paused (dry run)");
    shop.run("retry wd/a --dry-run=server").await.exits(0).prints("(server dry run)");
    let reader = shop.widget_user(&["get"]).await;
    shop.run_with(reader.command(plugin()), "resume wd/a --dry-run=client").await.exits(0);
    shop.run_with(reader.command(plugin()), "resume wd/a --dry-run=server").await.exits(2).complains("403");
    assert_eq!(shop.api("Widget").get("a").await.unwrap().metadata.annotations, None);
}

#[tokio::test]
async fn lint_fails_on_what_it_is_told_to() {
    let green = stored("Gizmo", "a", 1, json!({"phase": "Failed"})).to_string();
    local("lint --fail-on warning", &green).await.exits(1);
    let ran = local("lint --fail-on warning --ignore flapping,false-green -o json", &green).await.exits(0);
    assert_eq!(ran.stdout, "[]\n");
    local("lint --ignore false-gren", &green).await.exits(2).complains("false-green");
}

#[tokio::test]
async fn watch_gives_a_record_for_each_line() {
    let versions = lines(&[stored("Gizmo", "a", 1, working(1)), stored("Gizmo", "a", 2, ready(2))]);
    let ran = local("watch -o jsonl", &versions).await.exits(0);
    assert_eq!(ran.column("change"), ["found", "spec", "condition", "condition", "health"]);
    assert_eq!(local("watch", &versions).await.stdout.lines().count(), 5);
    let ready = json!({
        "time": "2024-01-01T00:00:00Z", "apiVersion": "plugin.test/v1", "kind": "Gizmo", "namespace": "", "name": "a",
        "generation": "2", "health": "Healthy", "change": "condition", "condition": "Ready", "from": "False",
        "to": "True", "reason": "Ready", "message": "the story of Ready",
    });
    assert_eq!(ran.records()[2], ready);
}

#[tokio::test]
async fn a_dump_is_read_whole_or_says_what_was_skipped() {
    let at = |version: &str, status| {
        with(
            stored("Gizmo", "a", 1, status),
            json!({"apiVersion": format!("{GROUP}/{version}"), "metadata": {"uid": "u"}}),
        )
    };
    let [v1, v2] = ["v1", "v2"].map(|version| at(version, ready(1)).to_string());
    let broken = stored("Gizmo", "b", 1, stalled(1)).to_string();
    let dump = folder(&[("v1.json", &v1), ("v2.json", &v2), ("shop/b.json", &broken), ("logs/b.txt", "")]);
    let get = async |flags: &[&str]| {
        run(offline(plugin()).args(["get", "--local", "--unhealthy", "-f"]).arg(dump.path()).args(flags), b"")
            .await
    };
    get(&[]).await.exits(0).complains("skipped 1 subfolder of").complains("All healthy: 1 object");
    assert_eq!(get(&["-R"]).await.prints("Gizmo/b").stderr, "");
    let recording = lines(&[at("v1", working(1)), at("v1", ready(1))]);
    assert_eq!(local("get -o jsonl", recording).await.column("health"), ["Progressing", "Healthy"]);
}

#[tokio::test]
async fn yaml_files_that_were_joined_keep_their_objects_and_their_line_numbers() {
    let file = |name: &str| format!("\u{feff}kind: Gizmo\r\nmetadata:\r\n  name: {name}\r\n");
    let joined =
        [file("a"), file("b"), "---\n".into(), file("c"), file("d").replace("kind", "---\nkind")].concat();
    assert_eq!(local("get -o jsonl", &joined).await.exits(0).column("name").concat(), "abcd");
    local("get", joined + "status: a: b\n").await.exits(2).complains("line 15");
}
