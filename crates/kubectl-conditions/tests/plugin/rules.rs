//! Users' own rules.

use serde_json::{Value, json};

use crate::support::*;

const PHASES: &str = r#"
- apiVersion: plugin.test/v9
  kind: Gizmo
  suspended: "'s' in status.marks"
  inProgress: "'p' in status.marks"
  failed: "'f' in status.marks"
  degraded: "'d' in status.marks"
  current: "'c' in status.marks"
  message: status.note
"#;

async fn with_rules(words: &str, rules: &str, objects: &[Value]) -> Ran {
    let files = folder(&[("rules.yaml", rules)]);
    local(&format!("{words} --rules {}/rules.yaml", files.path().display()), lines(objects)).await
}

fn gizmo(status: Value) -> Value {
    stored("Gizmo", "a", 2, status)
}

fn rule(current: &str) -> String {
    json!([{"apiVersion": "plugin.test/v1", "kind": "Gizmo", "current": current}]).to_string()
}

#[tokio::test]
async fn a_rule_decides_in_the_documented_order() {
    let marked = |marks: &str| gizmo(json!({"marks": marks.chars().collect::<Vec<_>>()}));
    let mut objects = ["spfdc", "pfdc", "fdc", "dc", "c", ""].map(marked).to_vec();
    objects.push(with(marked("f"), json!({"status": {"observedGeneration": 1}})));
    objects.push(with(marked("f"), json!({"metadata": {"deletionTimestamp": "2024-01-01T00:00:00Z"}})));
    objects.push(stored("Widget", "other", 1, stalled(1)));
    assert_eq!(
        with_rules("get -o jsonl", PHASES, &objects).await.exits(0).column("health").join(" "),
        "Suspended Progressing Failed Degraded Healthy Progressing Progressing Terminating Failed"
    );
}

#[tokio::test]
async fn the_message_is_the_rules_or_else_the_objects_own() {
    let objects = [
        gizmo(json!({"marks": ["f"], "note": "unpaid"})),
        gizmo(json!({"marks": ["c"]})),
        gizmo(with(stalled(2), json!({"marks": ["f"], "note": ""}))),
    ];
    let ran = with_rules("get -o jsonl", PHASES, &objects).await;
    assert_eq!(ran.column("message"), ["unpaid", "", "the story of BadSpec"]);
    assert_eq!(ran.column("health"), ["Failed", "Healthy", "Failed"]);
}

#[tokio::test]
async fn accents_are_composed_however_the_file_was_saved_unless_they_are_escaped() {
    let objects = ["Cr\u{e9}\u{e9}", "Cre\u{301}e\u{301}"].map(|phase| gizmo(json!({"phase": phase})));
    for (literal, expected) in [
        ("Cr\u{e9}\u{e9}", ["Healthy", "Progressing"]),
        ("Cre\u{301}e\u{301}", ["Healthy", "Progressing"]),
        (r"Cre\u0301e\u0301", ["Progressing", "Healthy"]),
    ] {
        let ran = with_rules("get -o jsonl", &rule(&format!("status.phase == '{literal}'")), &objects).await;
        assert_eq!(ran.column("health"), expected, "{literal:?}");
    }
}

#[tokio::test]
async fn a_rule_decides_in_every_command() {
    let objects = [gizmo(json!({"phase": "Failed", "marks": ["c"]}))];
    with_rules("wait", PHASES, &objects).await.exits(0);
    with_rules("lint --fail-on warning", PHASES, &objects).await.exits(0);
    for command in ["explain", "tree", "watch"] {
        with_rules(command, PHASES, &objects).await.exits(0).prints("Healthy");
    }
    with_rules("get -o wide", PHASES, &objects).await.prints("Gizmo.plugin.test in ").prints("rules.yaml");
    with_rules("wait", PHASES, &[gizmo(with(ready(2), json!({"marks": ["f"]})))]).await.exits(1);
}

#[tokio::test]
async fn rules_are_found_in_each_form_that_flux_users_have() {
    let list = "  - apiVersion: plugin.test/v1\n    kind: Gizmo\n    current: true\n";
    let kustomization = format!(
        "apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nspec:\n  wait: true\n  healthCheckExprs:\n{list}"
    );
    for rules in [
        list.to_owned(),
        format!("\u{feff}healthCheckExprs:\r\n{}", list.replace('\n', "\r\n")),
        format!("kind: GitRepository\nspec: {{}}\n---\n{kustomization}---\n{kustomization}"),
        "- {apiVersion: plugin.test/v1, current: 'true'}".to_owned(),
        format!("{list}  - {{apiVersion: plugin.test/v1, current: 'false'}}"),
    ] {
        let ran = with_rules("get -o jsonl", &rules, &[gizmo(stalled(2))]).await.exits(0);
        assert_eq!(ran.column("health"), ["Healthy"], "{rules}");
    }
}

#[tokio::test]
async fn the_most_specific_source_of_rules_wins() {
    let says = |words: &str| json!([{"apiVersion": "plugin.test/v1", "current": true, "message": format!("'{words}'")}]);
    let [home, variable, flag] = ["home", "variable", "flag"].map(|words| says(words).to_string());
    let files = folder(&[
        (".kube/conditions.yaml", &home),
        ("variable", &variable),
        ("flag", &flag),
        ("none", "# none\n"),
    ]);
    for (variable, flags, message) in [
        ("", &[][..], "home"),
        ("variable", &[], "variable"),
        ("variable", &["--rules", "none", "--rules", "flag"], "flag"),
        ("", &["--rules", ""], "the story of Ready"),
    ] {
        let mut command = offline(plugin());
        command.current_dir(files.path()).env("HOME", files.path()).env("KUBECTL_CONDITIONS_RULES", variable);
        command.args(["get", "--local", "-f", "-", "-o", "jsonl"]).args(flags);
        assert_eq!(
            run(&mut command, gizmo(ready(2)).to_string().as_bytes()).await.column("message"),
            [message]
        );
    }
}

#[tokio::test]
async fn a_wrong_file_is_refused_with_its_cause() {
    let head = "- apiVersion: plugin.test/v1\n  kind: Gizmo\n";
    for (rules, cause) in [
        (rule("status.phase == "), "Gizmo.plugin.test: current doesn't compile"),
        (rule(&"(".repeat(5000)), "doesn't compile"),
        (rule(&format!("1{}", "+1".repeat(5000))), "doesn't compile"),
        (rule(&"true || ".repeat(5000)), "longer than the limit"),
        (format!("{head}  failed: 'true'\n"), "Gizmo: it has no expression under current"),
        (format!("{head}  current: 'true'\n  inprogress: 'true'\n"), "\"inprogress\" is not a field"),
        (format!("{head}  current: 'true'\n  kind: Widget\n"), "kind"),
        (format!("{head}  current: 'true'\n  failed: !has(status.ok)\n"), "quotes"),
        (format!("{head}  current: 'true'\n  failed: !has(status.ok) || true\n"), "line 4"),
        (format!("{head}  current: !status.busy && status.up\n"), "line 3"),
        (format!("{head}  current: 'true'\n  failed: ! has(status.ok)\n"), "quotes"),
        (format!("{head}  current: 'true'\n{head}  current: 'true'\n"), "two rules for Gizmo.plugin.test"),
        (format!("{head}  current: 'true'\n---\n{head}  current: 'false'\n"), "keep one rule"),
        ("- {apiVersion: plugin.test, current: 'true'}".to_owned(), "not GROUP/VERSION"),
        (rule("true").replace("Gizmo", "Ｇizmo"), "not the name of one kind"),
        ("kind: Kustomization\nspec: {}".to_owned(), "holds no rules"),
    ] {
        with_rules("get", &rules, &[]).await.exits(2).complains("rules.yaml").complains(cause);
    }
}

#[tokio::test]
async fn an_empty_file_is_a_warning() {
    with_rules("get", "", &[gizmo(ready(2))]).await.exits(0).complains("rules.yaml is empty");
}

#[tokio::test]
async fn an_absent_file_is_an_error() {
    local("get --rules absent.yaml", "").await.exits(2).complains("absent.yaml");
}

#[tokio::test]
async fn an_expression_that_fails_on_an_object_makes_it_progressing_with_the_error() {
    let objects = [gizmo(json!({"phase": "Up", "count": 1}))];
    for (current, error) in [
        ("status.absent == 1", "absent"),
        ("has(spec.size)", "no such field or function: spec"),
        ("status.phase", "not true or false"),
        ("status.count / 0 == 1", "zero"),
    ] {
        let record = with_rules("get -o jsonl", &rule(current), &objects).await.exits(0).records().remove(0);
        assert_eq!((&record["health"], &record["reason"]), (&json!("Progressing"), &json!("RuleError")));
        assert!(record["message"].as_str().unwrap().contains(error), "{record}");
    }
}

#[tokio::test]
async fn the_language_is_the_one_that_flux_offers() {
    let objects = [gizmo(
        json!({"phase": "Up", "count": 2, "share": 0.5, "at": "2024-01-01T00:00:00Z", "list": [1, 2, 3]}),
    )];
    for current in [
        "status.?absent.orValue('x') == 'x' && status.count - 3 == -1 && status.share < 1",
        "status.phase.lowerAscii().matches('^u') && string(base64.decode('VXA=')) == status.phase",
        "timestamp(status.at) + duration('1h') > timestamp(status.at)",
        "sets.contains(status.list, [2]) && sets.intersects(status.list, [3, 4]) && !sets.equivalent(status.list, [1])",
        "status.list.map(n, n * 2).filter(n, n > 2) == [4, 6] && status.list.map(n, n > 2, -n) == [-3]",
        "status.list.all(n, n > 0) && status.list.exists_one(n, n == 2) && !status.list.exists(n, n > 3)",
    ] {
        let ran = with_rules("get -o jsonl", &rule(current), &objects).await;
        assert_eq!(ran.column("health"), ["Healthy"], "{current}: {ran:?}");
    }
}

#[tokio::test]
async fn a_rule_that_is_slow_on_a_huge_object_ends_with_an_error() {
    let objects = [gizmo(json!({"list": (0..100_000).collect::<Vec<_>>()}))];
    for current in [
        "status.list.all(a, status.list.all(b, a + b >= 0))",
        "size(status.list.map(a, -1 in status.list)) > 0",
        "size(status.list.filter(a, -1 in status.list)) > 0",
        "sets.equivalent(status.list, status.list)",
    ] {
        with_rules("get", &rule(current), &objects).await.exits(0).prints("takes longer than the limit");
    }
}

#[tokio::test]
async fn a_rule_for_plain_data_gets_its_content_from_the_cluster() {
    let shop = Shop::open().await;
    shop.create(with(object("ConfigMap", "a"), json!({"data": {"state": "broken"}}))).await;
    let files = folder(&[(
        "rules",
        "{apiVersion: v1, kind: ConfigMap, current: 'true', failed: data.state == 'broken'}",
    )]);
    shop.run(&format!("wait cm/a --rules {}/rules", files.path().display())).await.exits(1);
}

#[tokio::test]
async fn expressions_mean_what_they_do_to_cel_go() {
    let status =
        json!({"steps": [{"n": 1}, {"n": 2}], "none": [], "error": null, "at": "2024-01-01T01:30:00+02:00"});
    for holds in [
        "status.steps.first().value().n == 1 && status.steps.last().n.orValue(0) == 2",
        "!status.none.first().hasValue() && !status.none.last().hasValue()",
        "status.steps.filter(s, s.n > 1).first().optMap(s, s.n) == optional.of(2)",
        "optional.unwrap([status.?at, status.?absent]).size() == 1 && [optional.of(1)].unwrapOpt() == [1]",
        "has(status.error) && !has(status.error.code) && !has(status.at.code) && !has(status.?error.code)",
        "status.?error.code.orValue(0) == 0 && status.?error.?code.orValue(0) == 0",
        r"'a_1'.matches(r'^\w+$') && !'é'.matches(r'\w') && 'é'.matches(r'^\W$') && !matches('٣', r'[\d]')",
        r"'a-b.c'.matches(r'^[\w-.]+$') && 'éa'.matches(r'\ba') && r'\w'.matches(r'^\\w$') && 'é'.matches(r'^\pL$')",
        "timestamp(status.at).getHours() == 23 && timestamp(status.at).getFullYear() == 2023",
        "timestamp(status.at).getHours('+02:00') == 1 && duration('3h').getHours() == 3",
        "status.steps[0].n < 1.5 && status.steps[0].n == 1.0 && ' A'.trim().lowerAscii().charAt(0) == 'a'",
        "'ab'.reverse() == 'ba' && type(status.steps[0].n) == int",
    ] {
        let ran = with_rules("get -o jsonl", &rule(holds), &[gizmo(status.clone())]).await;
        assert_eq!(ran.column("health"), ["Healthy"], "{holds}: {ran:?}");
    }
}
