//! `why` on dumps.

use regex::{Regex, RegexBuilder};
use serde_json::{Value, json};

use crate::{support::*, workloads::*};

/// Namespaces with a planted cause or none. The labels are a model's. Real controllers wrote the workloads, and
/// the status of Pods, Nodes and custom kinds was written to match.
fn labelled() -> Vec<Value> {
    include_str!("causes.jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn dump_of(id: &str, keep: impl Fn(&Value) -> bool) -> String {
    let case = labelled().into_iter().find(|case| case["id"].as_str().unwrap().contains(id)).unwrap();
    lines(case["objects"].as_array().unwrap().iter().filter(|object| keep(object)))
}

pub(crate) async fn causes(root: &str, objects: &[Value]) -> Vec<String> {
    let ran = local(format!("why -o jsonl {root}").trim_end(), lines(objects)).await.exits(0);
    ran.records().iter().map(label_of).collect()
}

fn widget(name: &str, status: Value, spec: Value) -> Value {
    with(stored("Widget", name, 1, status), json!({"spec": spec}))
}

fn at(object: Value, minute: u8) -> Value {
    with(object, json!({"metadata": {"creationTimestamp": format!("2024-01-01T00:{minute:02}:00Z")}}))
}

pub(crate) fn pod(name: &str, status: Value) -> Value {
    with(
        object("Pod", name),
        json!({"metadata": {"labels": {"app": "web"}}, "spec": {"nodeName": "n1"}, "status": status}),
    )
}

pub(crate) fn unready() -> Value {
    json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "False"}]})
}

pub(crate) fn crashing() -> Value {
    let container = json!({
        "name": "main", "restartCount": 4, "state": {"waiting": {"reason": "CrashLoopBackOff"}},
        "lastState": {"terminated": {"exitCode": 1, "reason": "Error", "message": "no database"}},
    });
    with(unready(), json!({"containerStatuses": [container]}))
}

pub(crate) fn warning(about: &Value, reason: &str, message: &str) -> Value {
    let regarding =
        json!({"kind": about["kind"], "name": about["metadata"]["name"], "uid": about["metadata"]["uid"]});
    json!({
        "apiVersion": "events.k8s.io/v1", "kind": "Event", "metadata": {"name": reason},
        "type": "Warning", "regarding": regarding, "reason": reason, "note": message,
    })
}

/// The patterns for a right cause, all of them as one, and that for its words.
fn label(case: &Value) -> (Vec<&str>, Regex, Regex) {
    let patterns: Vec<_> = case["cause"].as_array().unwrap().iter().map(|it| it.as_str().unwrap()).collect();
    let is_right = Regex::new(&format!("^({})$", patterns.join("|"))).unwrap();
    let says = RegexBuilder::new(case["says"].as_str().unwrap()).case_insensitive(true).build().unwrap();
    (patterns, is_right, says)
}

#[track_caller]
fn assert_first_fits(case: &Value, name: &str, rows: &[Value]) {
    let (patterns, is_right, says) = label(case);
    let fits = |row: &Value| {
        is_right.is_match(&label_of(row)) && says.is_match(&format!("{} {}", row["reason"], row["message"]))
    };
    assert!(rows.first().map_or(patterns.is_empty(), fits), "{name}: {rows:#?}");
}

#[tokio::test]
async fn each_kind_of_link_leads_to_its_labelled_cause() {
    for line in include_str!("more-causes.jsonl").lines() {
        let case: Value = line.parse().unwrap();
        let words = format!("why {} -o jsonl", case["root"].as_str().unwrap());
        let rows = local(&words, lines(case["objects"].as_array().unwrap())).await.exits(0).records();
        assert_first_fits(&case, &words, &rows);
    }
}

#[tokio::test]
#[ignore = "needs KUBE_CONDITIONS_CAUSE_DATA"]
async fn each_recorded_fault_has_its_labelled_cause_first() {
    let folder =
        std::env::var("KUBE_CONDITIONS_CAUSE_DATA").expect("KUBE_CONDITIONS_CAUSE_DATA names the folder");
    let labels: Value = std::fs::read_to_string(format!("{folder}/labels.json")).unwrap().parse().unwrap();
    for (name, case) in labels.as_object().unwrap() {
        let words = ["why", "--local", "-o", "jsonl", "-R", "-f", &format!("{folder}/{name}")];
        assert_first_fits(case, name, &run(offline(plugin()).args(words), b"").await.exits(0).records());
    }
}

#[tokio::test]
async fn every_command_finds_exactly_the_planted_causes() {
    let cases = labelled();
    assert_eq!(cases.len(), 18);
    for case in cases {
        let (dump, root) = (lines(case["objects"].as_array().unwrap()), case["root"].as_str().unwrap());
        let (patterns, is_right, says) = label(&case);
        for words in [format!("why {root} -o jsonl"), "why -o jsonl".to_owned()] {
            let rows = local(&words, &dump).await.exits(0).records();
            assert_eq!(rows.len(), usize::from(!patterns.is_empty()), "{} {words}: {rows:#?}", case["id"]);
            for row in rows {
                let text = format!("{} {}", row["reason"], row["message"].as_str().unwrap());
                assert!(
                    is_right.is_match(&label_of(&row)) && says.is_match(&text),
                    "{} {words}: {row}",
                    case["id"]
                );
            }
        }
        let tree = local(&format!("tree {root} -o jsonl"), &dump).await.exits(0).records();
        let marked: Vec<_> = tree.iter().filter(|row| row["cause"] == true).map(label_of).collect();
        assert!(
            marked.is_empty() == patterns.is_empty() && marked.iter().all(|it| is_right.is_match(it)),
            "{tree:#?}"
        );
        let explained = local(&format!("explain {root}"), &dump).await.exits(0);
        let failed = explained.line_with("What failed?");
        assert!(
            if patterns.is_empty() { failed.ends_with("Nothing.") } else { says.is_match(failed) },
            "{explained:?}"
        );
    }
}

#[tokio::test]
async fn a_dump_without_events_says_that_it_lacks_them() {
    let no_events = dump_of("ingress-readiness", |object| object["kind"] != "Event");
    let ran =
        local("why ingress/shop -o jsonl", &no_events).await.exits(0).complains("lack these kinds: Event");
    assert_eq!(ran.column("kind"), ["Pod"]);
    let explained = local("explain deploy/storefront", &no_events).await;
    assert!(explained.line_with("What failed?").contains("Not known"), "{explained:?}");
}

#[tokio::test]
async fn a_kind_that_a_dump_lacks_is_not_called_missing() {
    let no_maps =
        dump_of("volume-configmap", |object| object["kind"] != "Event" && object["kind"] != "ConfigMap");
    assert_eq!(local("why -o jsonl", no_maps).await.complains("ConfigMap").column("kind"), ["Pod"]);
    let only_ingress = dump_of("ingress-readiness", |object| object["kind"] == "Ingress");
    assert!(local("why -o jsonl", only_ingress).await.exits(0).complains("Service").stdout.is_empty());
}

#[tokio::test]
async fn a_name_that_is_not_in_the_dump_is_an_error() {
    local("why deploy/ghost", dump_of("ingress-readiness", |_| true)).await.exits(2);
}

#[tokio::test]
async fn references_are_known_by_their_shape() {
    let broken = with(stored("Gizmo", "b", 1, stalled(1)), json!({"metadata": {"namespace": "other"}}));
    let to_b = json!({"kind": "Gizmo", "name": "b", "namespace": "other"});
    let inventory = json!({"inventory": {"entries": [{"id": format!("other_b_{GROUP}_Gizmo"), "v": "v1"}]}});
    let followed = [
        json!({"spec": {"a": {"b": [{"sourceRef": to_b}]}}}),
        json!({"spec": {"memberRefs": [to_b]}}),
        json!({"spec": {"dependsOn": [to_b]}}),
        json!({"spec": {"gizmoRef": {"name": "b", "namespace": "other"}}}),
        json!({"status": {"currentRef": to_b}}),
        json!({"status": {"resources": [to_b]}}),
        json!({"status": inventory}),
    ];
    let ignored = [
        json!({"spec": {"example": to_b}}),
        json!({"spec": {"sourceRef": with(to_b.clone(), json!({"optional": true}))}}),
        json!({"status": {"lastRef": with(to_b.clone(), json!({"name": "gone"}))}}),
        json!({"spec": {"sourceRef": with(to_b.clone(), json!({"apiGroup": "else.test", "namespace": "unseen"}))}}),
        json!({"spec": {"sourceRef": {"kind": 1, "name": []}, "dependsOn": 7}, "status": {"inventory": [{"id": "_"}]}}),
    ];
    for (parts, cause) in [(&followed[..], "Gizmo/b"), (&ignored[..], "Widget/a")] {
        for part in parts {
            let root = with(stored("Widget", "a", 1, working(1)), part.clone());
            assert_eq!(causes("widget/a", &[root, broken.clone()]).await, [cause], "{part}");
        }
    }
    // What is well needs nothing, but doesn't vouch for what it has only applied.
    let [needs, applies] =
        [0, 6].map(|index| with(stored("Widget", "a", 1, ready(1)), followed[index].clone()));
    assert!(causes("widget/a", &[needs, broken.clone()]).await.is_empty());
    assert_eq!(causes("widget/a", &[applies, broken]).await, ["Gizmo/b"]);
}

#[tokio::test]
async fn whatever_sends_traffic_leads_to_the_pods() {
    let to_web = json!({"name": "web", "port": 80});
    let senders = [
        (
            "admissionregistration.k8s.io/v1",
            "ValidatingWebhookConfiguration",
            json!({"webhooks": [{"clientConfig": {"service": to_web}}]}),
        ),
        ("apiregistration.k8s.io/v1", "APIService", json!({"spec": {"service": to_web}})),
        (
            "gateway.networking.k8s.io/v1",
            "GRPCRoute",
            json!({"spec": {"rules": [{"backendRefs": [to_web]}]}}),
        ),
        ("edge.test/v1", "Route", json!({"spec": {"to": {"kind": "Service", "name": "web"}}})),
        ("edge.test/v1", "HTTPProxy", json!({"spec": {"routes": [{"services": [to_web]}]}})),
    ];
    for (api_version, kind, more) in senders {
        let sender = with(json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "a"}}), more);
        let objects = [sender, service("web", "web"), pod("web-1", crashing())];
        assert_eq!(causes(&format!("{kind}/a"), &objects).await, ["Pod/web-1"], "{kind}");
    }
}

#[tokio::test]
async fn a_cycle_has_its_worst_member_for_a_cause_unless_one_lies_beyond_it() {
    let needs = |names: &[&str]| json!({"dependsOn": names});
    let mut objects = vec![
        widget("a", working(1), needs(&["b", "a"])),
        widget("b", stalled(1), needs(&["c"])),
        widget("c", working(1), needs(&["a", "d"])),
        widget("d", ready(1), needs(&["a"])),
    ];
    for root in ["widget/a", "widget/c", ""] {
        assert_eq!(causes(root, &objects).await, ["Widget/b"]);
    }
    objects[3] = widget("d", stalled(1), json!({}));
    assert_eq!(causes("widget/b", &objects).await, ["Widget/d"]);
}

#[tokio::test]
async fn a_long_chain_has_one_cause_and_a_tree_of_bounded_width() {
    let link = |number: usize| stored("Widget", &number.to_string(), 1, working(1));
    let chain: Vec<_> = (1..=5000).map(|number| owned_by(link(number), &link(number - 1))).collect();
    let rows = local("why -o jsonl", lines(&chain)).await.exits(0).records();
    assert_eq!(
        (rows.len(), &rows[0]["name"], rows[0]["affects"].as_array().unwrap().len()),
        (1, &json!("5000"), 4999)
    );
    let tree = local("tree", lines(&chain)).await.exits(0).prints("[4999] Widget/5000").stdout;
    assert!(tree.lines().count() == 5001 && tree.lines().all(|line| line.chars().count() < 160));
}

#[tokio::test]
async fn causes_come_worst_first() {
    let root = stored("Widget", "root", 1, working(1));
    let children = [
        pod("crashes", crashing()),
        stored("Gizmo", "slow", 1, working(1)),
        stored("Gizmo", "stalled", 1, stalled(1)),
    ];
    let mut objects = Vec::from(children.map(|child| owned_by(child, &root)));
    objects.extend([root, stored("Gizmo", "apart", 1, working(1))]);
    assert_eq!(causes("", &objects).await, ["Gizmo/stalled", "Pod/crashes", "Gizmo/apart"]);
}

#[tokio::test]
async fn a_slow_child_does_not_explain_its_parents_own_error() {
    let failed = stored("Widget", "root", 1, stalled(1));
    let slow = owned_by(stored("Gizmo", "slow", 1, working(1)), &failed);
    assert_eq!(causes("", &[failed, slow]).await, ["Widget/root"]);
}

#[tokio::test]
async fn leftovers_are_no_cause() {
    let owner = stored("Widget", "image", 1, working(1));
    let build = |name, minute, status| at(owned_by(stored("Job", name, 1, status), &owner), minute);
    let (old, new) =
        (build("old", 1, job_ended(false)), build("new", 2, json!({"startTime": "2024-01-01T00:02:00Z"})));
    let attempt = |name, minute, job, status| at(owned_by(pod(name, status), job), minute);
    let objects = [
        attempt("old-1", 1, &old, json!({"phase": "Failed"})),
        attempt("new-1", 2, &new, json!({"phase": "Failed"})),
        attempt("new-2", 3, &new, json!({"phase": "Pending"})),
        pod("evicted", json!({"phase": "Failed", "reason": "Evicted"})),
        old.clone(),
        new.clone(),
        owner.clone(),
    ];
    assert_eq!(causes("", &objects).await, ["Pod/new-2"]);
    assert_eq!(causes("pod/evicted", &objects).await, ["Pod/evicted"]);
    assert_eq!(causes("job/old", &objects).await, ["Pod/old-1"]);
}

#[tokio::test]
async fn a_node_is_the_cause_of_a_crash_only_if_it_is_down() {
    let node = |conditions| json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n1"}, "status": status(1, conditions)});
    let down = node(&[("Ready", "Unknown", "NodeStatusUnknown")]);
    let pressed =
        node(&[("Ready", "True", "KubeletReady"), ("DiskPressure", "True", "KubeletHasDiskPressure")]);
    assert_eq!(causes("", &[pod("a", unready()), pod("b", crashing()), down]).await, ["Node/n1"]);
    assert_eq!(causes("pod/b", &[pod("b", crashing()), pressed]).await, ["Pod/b"]);
}

#[tokio::test]
async fn only_events_about_the_present_trouble_are_quoted_as_plain_text() {
    let named = |uid| with(pod("a b", unready()), json!({"metadata": {"uid": uid, "namespace": ""}}));
    let objects = [
        named("new"),
        warning(&named("old"), "Killed", "of a namesake"),
        warning(&named("new"), "FailedScheduling", "long since scheduled"),
        warning(&named("new"), "Unhealthy", "Readiness probe failed: \u{1b}[2Jgone\n$(reboot)"),
    ];
    let ran = local("why", lines(&objects))
        .await
        .prints(r"probe failed: \u{1b}[2Jgone $(reboot)")
        .prints("logs 'pod/a b'");
    assert!(["namesake", "scheduled", "\u{1b}"].iter().all(|text| !ran.stdout.contains(text)), "{ran:?}");
}

#[tokio::test]
async fn an_applier_that_fails_for_its_own_reason_comes_after_what_it_applied() {
    let inventory = json!({"inventory": {"entries": [{"id": "_web-1__Pod", "v": "v1"}]}});
    let applier = |status| stored("Gizmo", "app", 1, with(status, inventory.clone()));
    let timed_out = status(1, &[("Ready", "False", "HealthCheckFailed")]);
    assert_eq!(causes("gizmo/app", &[applier(timed_out), pod("web-1", crashing())]).await, ["Pod/web-1"]);
    assert_eq!(
        causes("gizmo/app", &[applier(stalled(1)), pod("web-1", crashing())]).await,
        ["Pod/web-1", "Gizmo/app"]
    );
}

#[tokio::test]
async fn an_object_that_names_its_unwell_sibling_is_no_cause() {
    let root = stored("Widget", "a", 1, working(1));
    let mut route = owned_by(stored("Note", "a", 1, stalled(1)), &root);
    for condition in route["status"]["conditions"].as_array_mut().unwrap() {
        condition["message"] = json!("Gizmo \"a\" has no ready revision");
    }
    let revision = owned_by(stored("Gizmo", "a", 1, working(1)), &root);
    let objects = [owned_by(pod("a-1", crashing()), &revision), revision, route, root];
    assert_eq!(causes("widget/a", &objects).await, ["Pod/a-1"]);
}

#[tokio::test]
async fn the_job_of_a_cron_job_is_a_cause_only_if_it_hangs() {
    let cron_job = json!({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "a"}, "status": {"active": [{}]}});
    let job = owned_by(stored("Job", "a-1", 1, json!({"startTime": "2024-01-01T00:00:00Z"})), &cron_job);
    let with_pod = |pod| {
        [
            owned_by(with(pod, json!({"spec": {"restartPolicy": "OnFailure"}})), &job),
            job.clone(),
            cron_job.clone(),
        ]
    };
    let running = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
    for root in ["cronjob/a", ""] {
        assert_eq!(causes(root, &with_pod(pod("a-1-x", crashing()))).await, ["Pod/a-1-x"]);
        assert!(causes(root, &with_pod(pod("a-1-x", running.clone()))).await.is_empty());
    }
}

#[tokio::test]
async fn the_users_rules_decide_what_is_unwell() {
    let root = stored("Widget", "root", 1, working(1));
    let child = |kind, status| owned_by(stored(kind, "a", 1, status), &root);
    let dump = lines(&[child("Gizmo", stalled(1)), child("Note", json!({"mood": "sour"})), root.clone()]);
    let rules = json!([
        {"apiVersion": format!("{GROUP}/v1"), "kind": "Gizmo", "current": "true"},
        {"apiVersion": format!("{GROUP}/v1"), "kind": "Note", "current": "false", "degraded": "true", "message": "status.mood"},
    ]);
    let files = folder(&[("rules.yaml", &rules.to_string())]);
    let with_rules = async |words| {
        local(&format!("{words} --rules {}", files.path().join("rules.yaml").display()), &dump).await
    };
    assert_eq!(local("why -o jsonl", &dump).await.column("kind"), ["Gizmo"]);
    assert_eq!(with_rules("why -o jsonl").await.column("message"), ["sour"]);
    assert!(with_rules("tree").await.line_with("◀ cause").contains("Note/a"));
    with_rules("wait widget/root --fail-on degraded").await.exits(1).complains("sour");
    with_rules("explain note/a").await.prints("your rule for Note.plugin.test in ").prints("rules.yaml");
    with_rules("explain widget/root").await.prints("the built-in rule");
}
