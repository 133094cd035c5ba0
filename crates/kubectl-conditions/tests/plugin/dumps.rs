//! Files as pipelines and support tools leave them: joined, empty, cut off, packed, or among others.

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{support::*, workloads::*};

const GATES: [&str; 4] = ["get --exit-code", "why --exit-code", "lint", "wait"];

async fn in_folder(words: &str, dump: &TempDir) -> Ran {
    run(offline(plugin()).args(words.split(' ')).args(["--local", "-R", "-f"]).arg(dump.path()), b"").await
}

fn list(items: &[Value]) -> Value {
    json!({"apiVersion": "v1", "items": items, "kind": "List", "metadata": {"resourceVersion": ""}})
}

fn yaml(value: &Value) -> String {
    serde_saphyr::to_string(value).unwrap()
}

/// The Gizmo `a` of the namespace `shop`, at this `resourceVersion`.
fn version(number: u32, status: Value) -> Value {
    let metadata = json!({"uid": "u", "namespace": "shop", "resourceVersion": number.to_string()});
    with(stored("Gizmo", "a", 1, status), json!({"metadata": metadata}))
}

#[tokio::test]
async fn yaml_that_was_joined_without_a_separator_is_refused() {
    let (bad, good) = (stored("Gizmo", "a", 1, stalled(1)), object("ConfigMap", "b"));
    let (bad_list, good_list) = (list(std::slice::from_ref(&bad)), list(std::slice::from_ref(&good)));
    let pairs = [
        (&bad_list, &good_list),
        (&good_list, &bad_list),
        (&bad, &good),
        (&bad, &good_list),
        (&bad_list, &good),
    ];
    for (first, second) in pairs {
        let ran = local("get --unhealthy", yaml(first) + &yaml(second))
            .await
            .exits(2)
            .complains("`---` is missing");
        assert!(!ran.stderr.contains("All healthy"), "{ran:?}");
    }
    let no_dash =
        "kind: List\nitems:\n- kind: Gizmo\n  metadata: {name: a}\n  kind: Gizmo\n  metadata: {name: b}\n";
    local("get", no_dash).await.exits(2).complains("line 5");
}

#[tokio::test]
async fn what_a_failed_export_leaves_passes_no_gate() {
    let refusal =
        json!({"kind": "Status", "apiVersion": "v1", "status": "Failure", "message": "pods is forbidden"});
    let whole = yaml(&list(&[object("ConfigMap", "a")]));
    let leavings = [
        ("", "empty"),
        ("\u{feff}\r\n", "empty"),
        (&refusal.to_string(), "pods is forbidden"),
        (&whole[..whole.find("kind: List").unwrap()], "cut off"),
        (r#"{"kind": "PodList", "items": [{"metadata": {"na"#, "invalid JSON"),
        ("No resources found in shop namespace.\n", "plain text"),
        (r#"[{"metadata": {"name": "api", "uid": "u"}, "status": {}}]"#, "don't say their kind"),
    ];
    for (text, cause) in leavings {
        let dump = folder(&[("a.json", text), ("b.json", &object("ConfigMap", "b").to_string())]);
        in_folder("get", &dump).await.exits(0).prints("ConfigMap/b").complains("a.json").complains(cause);
        for gate in GATES {
            in_folder(gate, &dump).await.exits(2).complains("1 file could not be read");
        }
    }
}

#[tokio::test]
async fn a_named_file_must_hold_objects_or_a_list() {
    for text in
        ["", "\n", "---\n", "# none", "null", "7", r#"{"error": "timeout"}"#, r#"{"items": [{"id": 1}]}"#]
    {
        for words in ["get", "lint"] {
            assert_eq!(local(words, text).await.exits(2).stdout, "", "{text}");
        }
    }
    local("get", lines(&[object("ConfigMap", "a"), json!({"id": 1})]))
        .await
        .exits(2)
        .complains("1 value with no kind");
    for empty in ["[]", r#"{"kind": "PodList", "items": null}"#, &yaml(&list(&[]))] {
        assert_eq!(local("get --exit-code -o json", empty).await.exits(0).stdout, "[]\n", "{empty}");
    }
}

#[tokio::test]
async fn files_about_other_things_are_skipped_with_one_warning() {
    let others = [
        ("errors.json", r#"["pods is forbidden"]"#),
        ("info.json", r#"{"string": "v1.34.0"}"#),
        ("resources.json", r#"[{"kind": "APIResourceList", "apiVersion": "v1", "resources": []}]"#),
        ("kustomization.yaml", "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\n"),
        ("unused.yaml", "---\n# Source: chart/templates/unused.yaml\n"),
    ];
    let map = object("ConfigMap", "a").to_string();
    let dump = folder(&[&others[..], &[("z.json", &map)]].concat());
    let ran = in_folder("get --exit-code -o jsonl", &dump).await.exits(0).complains("skipped 5 files");
    assert_eq!((ran.column("name"), ran.stderr.lines().count()), (vec!["a".to_owned()], 1));
    in_folder("get", &folder(&others)).await.exits(2).complains("no file could be read");
}

#[tokio::test]
async fn built_in_objects_that_go_wrote_without_their_kind_are_recognized() {
    let shop = Shop::open().await;
    let workloads =
        ["Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "Job"].map(|kind| workload(kind, "a", "a"));
    let others = [object("Pod", "a"), service("a", "a"), ingress("a", "a", 80), claim("a", "a")];
    let mut create = shop.plane.kubectl();
    create.args(["create", "--dry-run=server", "-o", "jsonpath={@}", "-f", "-", "-n", &shop.namespace]);
    let typed = run(&mut create, lines(workloads.iter().chain(&others)).as_bytes()).await.exits(0).stdout;
    let mut bare: Vec<Value> =
        serde_json::Deserializer::from_str(&typed).into_iter().map(Result::unwrap).collect();
    for object in &mut bare {
        object.as_object_mut().unwrap().retain(|key, _| key != "kind" && key != "apiVersion");
    }
    let dump = folder(&[("all.json", &json!({"metadata": {}, "items": bare}).to_string())]);
    let rows = in_folder("get -o jsonl", &dump).await.exits(0).records();
    assert_eq!((rows.len(), rows), (9, local("get -o jsonl", typed).await.records()));
}

#[tokio::test]
async fn watch_events_are_read_as_their_objects() {
    let events = [
        json!({"type": "ADDED", "object": version(1, working(1))}),
        json!({"type": "BOOKMARK", "object": {"kind": "Gizmo", "apiVersion": "plugin.test/v1", "metadata": {}}}),
        json!({"type": "DELETED", "object": version(2, working(1))}),
    ];
    for text in [lines(&events), events.each_ref().map(yaml).join("---\n")] {
        assert_eq!(local("get -o jsonl", &text).await.exits(0).column("name"), ["a", "a"]);
        assert_eq!(local("watch -o jsonl", &text).await.exits(0).column("change"), ["found", "deleted"]);
    }
}

#[tokio::test]
async fn of_an_object_in_two_files_only_the_newer_copy_counts() {
    let (old, new) = (version(9, ready(1)), version(10, stalled(1)));
    for (listed, alone) in [(&old, &new), (&new, &old), (&new, &new)] {
        let listed = list(std::slice::from_ref(listed));
        let dump = folder(&[("gizmos.yaml", &yaml(&listed)), ("gizmos/a.json", &alone.to_string())]);
        assert_eq!(in_folder("get -o jsonl", &dump).await.column("health"), ["Failed"]);
        in_folder("why --exit-code", &dump).await.exits(1);
    }
    let joined = lines(&[list(std::slice::from_ref(&new)), old.clone(), list(std::slice::from_ref(&new))]);
    assert_eq!(local("get -o jsonl", joined).await.column("health"), ["Failed"]);
    let dump = folder(&[("1.json", &old.to_string()), ("2.json", &new.to_string())]);
    assert_eq!(in_folder("watch -o jsonl", &dump).await.column("health")[0], "Healthy");
}

#[tokio::test]
async fn why_goes_by_the_last_version_of_a_recording() {
    let recording = lines(&[version(1, ready(1)), version(2, stalled(1))]);
    in_folder("why --exit-code", &folder(&[("watch.json", &recording)])).await.exits(1);
    local("why --exit-code", recording).await.exits(1);
}

#[tokio::test]
async fn objects_of_two_kinds_that_share_a_uid_and_a_name_both_count() {
    let gizmo = version(1, stalled(1));
    let twin = with(gizmo.clone(), json!({"apiVersion": "other.test/v1", "kind": "Gadget"}));
    let dump = folder(&[("a.json", &gizmo.to_string()), ("b.json", &twin.to_string())]);
    for words in ["get -o jsonl", "why -o jsonl"] {
        assert_eq!(in_folder(words, &dump).await.records().len(), 2, "{words}");
    }
}

#[tokio::test]
async fn the_output_of_another_command_is_refused_with_the_cure() {
    let pods = list(&[object("Pod", "a")]);
    let logs = "==== START logs for container main of pod shop/a ====\nlevel: info: up\n==== END logs ====\n";
    let release =
        format!("NAME: shop\nLAST DEPLOYED: today\nSTATUS: deployed\nMANIFEST:\n---\n{}", yaml(&pods));
    let cases: [(Vec<u8>, &str); 9] = [
        (format!("{pods:#}\n{logs}").into(), "--output-directory"),
        (format!("{}{logs}", yaml(&pods)).into(), "--output-directory"),
        (b"\x1f\x8b\x08\0\0\0".into(), "compressed"),
        ("apiVersion:\u{a0}v1\nkind:\u{a0}Pod\n".into(), "no-break space"),
        (b"\xfd7zXZ\0\0".into(), "compressed"),
        ([&b"dump/"[..], &[0; 252], b"ustar\0"].concat(), "unpack it"),
        (release.clone().into(), "`helm get manifest`"),
        (
            format!("Release \"shop\" has been upgraded. Happy Helming!\n{release}").into(),
            "`helm get manifest`",
        ),
        (b"deployment.apps/web created\nservice/web unchanged\n".into(), "add `-o json`"),
    ];
    for (text, cure) in cases {
        run(offline(plugin()).args(["wait", "-f", "-"]), &text).await.exits(2).complains(cure);
    }
}

#[tokio::test]
async fn a_whole_number_may_be_written_as_a_float_or_as_text() {
    for [one, two] in [[json!(1.0), json!(2.0)], [json!("1"), json!("2")]] {
        let status =
            json!({"replicas": two, "updatedReplicas": two, "readyReplicas": one, "availableReplicas": one});
        let seen_at = |generation: &Value| {
            let parts = json!({"metadata": {"generation": two}, "spec": {"replicas": two}, "status": {"observedGeneration": generation}});
            with(stored("Deployment", "api", 2, status.clone()), parts).to_string()
        };
        local("get", seen_at(&two)).await.prints("1 of 2 replicas");
        local("get", seen_at(&one)).await.prints("(stale)");
    }
}

#[tokio::test]
async fn a_misspelt_kind_gets_a_warning() {
    for kind in ["deployment", "DEPLOYMENT", "Deployment."] {
        let deployment = with(object("Deployment", "api"), json!({"kind": kind}));
        local("get", deployment.to_string()).await.exits(0).complains("no cluster has the kind");
    }
}

#[tokio::test]
async fn a_namespace_or_name_that_the_files_lack_passes_no_gate() {
    let text = version(1, ready(1)).to_string();
    for gate in GATES {
        local(&format!("{gate} -n shopp"), &text).await.exits(2).complains("\"shopp\"");
        local(&format!("{gate} gizmo a b"), &text).await.exits(2).complains("no gizmo/b");
    }
    local("get --exit-code -n shop", &text).await.exits(0);
}

#[tokio::test]
async fn a_namespace_that_the_cluster_lacks_passes_no_gate() {
    let shop = Shop::open().await;
    let in_absent = async |words: &str| {
        run(shop.plane.command(plugin()).args(words.split(' ')).arg("-nshopp"), b"").await
    };
    for gate in ["why --exit-code", "why pods --exit-code", "get pods,ns --exit-code", "lint pods"] {
        in_absent(gate).await.exits(2).complains("\"shopp\" doesn't exist");
    }
    in_absent("get pods").await.exits(0).complains("\"shopp\" doesn't exist");
    shop.run("get pods --exit-code").await.exits(0);
}
