use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::*;

const HOSTILE: &str = "a\x1b[2Jb\x07c\rd\u{9b}e\u{202e}f\x7fg\nh\0";

#[tokio::test]
async fn records_have_the_promised_fields() {
    let widget = with(stored("Widget", "a", 1, stalled(1)), json!({"metadata": {"namespace": "shop"}}));
    let expected = json!({
        "apiVersion": "plugin.test/v1", "kind": "Widget", "namespace": "shop", "name": "a",
        "health": "Failed", "kstatus": "Failed", "reason": "BadSpec", "message": "the story of BadSpec",
    });
    let array = local("get -o json", lines([&widget, &widget])).await.exits(0).stdout;
    assert_eq!(serde_json::from_str::<Value>(&array).unwrap(), json!([expected, expected]));
    assert_eq!(local("get -o jsonl", widget.to_string()).await.records(), [expected]);
}

#[tokio::test]
async fn the_table_marks_stale_status_and_hides_the_healthy_on_request() {
    let text = lines(&[stored("Widget", "well", 1, ready(1)), stored("Widget", "behind", 2, ready(1))]);
    let ran = local("get", &text).await.exits(0);
    assert!(ran.line_with("Widget/behind").contains("Progressing (stale)"));
    assert!(ran.line_with("Widget/well").contains("Healthy"));
    assert_eq!(local("get --unhealthy -o jsonl", &text).await.column("name"), ["behind"]);
}

#[tokio::test]
async fn a_long_table_has_one_header_and_every_row() {
    let ran = local("get", format!("{}\n", object("Secret", "s")).repeat(4500)).await.exits(0);
    assert_eq!((ran.stdout.matches("HEALTH").count(), ran.stdout.matches("Secret/s").count()), (1, 4500));
}

#[tokio::test]
async fn control_characters_never_reach_the_output_raw() {
    let entry = |type_| json!({"type": type_, "status": "True", "reason": HOSTILE, "message": HOSTILE});
    let hostile = json!({
        "apiVersion": "a.b/v1", "kind": HOSTILE,
        "metadata": {"name": HOSTILE, "namespace": HOSTILE, "annotations": {"kube-conditions/paused": "true"}},
        "status": {"conditions": [entry("Stalled"), entry(HOSTILE)], "operation": {"state": "Running", "name": HOSTILE}},
    });
    for words in ["get", "get -o json", "explain", "tree", "wait", "watch", "lint", "lint -o jsonl"] {
        let ran = run(
            offline(plugin()).env("CLICOLOR_FORCE", "1").args(words.split(' ')).args(["--local", "-f-"]),
            hostile.to_string().as_bytes(),
        )
        .await;
        let said = ran.stdout + &ran.stderr;
        assert!(said.contains("[2J"), "{words}: {said}");
        assert!(
            !said.contains(|c: char| c != '\n' && (c.is_control() || c == '\u{202e}')),
            "{words}: {said:?}"
        );
        assert!(!said.contains("\nh"), "{words}: {said:?}");
    }
    assert_eq!(local("get -o jsonl", hostile.to_string()).await.column("message"), [HOSTILE]);
}

#[tokio::test]
async fn a_suggested_command_quotes_the_name() {
    let paused = with(
        stored("Widget", "$(it's)", 1, status(1, &[("Paused", "True", "Paused")])),
        json!({"metadata": {"annotations": {"kube-conditions/paused": "true"}}}),
    );
    local("wait", paused.to_string()).await.complains(r"resume 'widget.plugin.test/$(it'\''s)'");
}

#[tokio::test]
async fn a_closed_pipe_ends_quietly() {
    let folder = folder(&[("a.json", &stored("Gizmo", "a", 1, json!({"phase": "Failed"})).to_string())]);
    for words in ["get", "get -o jsonl", "explain", "tree", "watch", "lint", "lint -o json"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = offline(plugin());
        command
            .args(words.split(' '))
            .args(["--local", "-f"])
            .arg(folder.path())
            .stdout(writer)
            .stderr(Stdio::piped());
        let output = command.spawn().unwrap().wait_with_output().await.unwrap();
        assert_eq!((output.status.code(), &*output.stderr), (Some(0), &b""[..]), "{words}");
    }
}

#[tokio::test]
async fn wrong_usage_exits_2_and_says_what_to_do() {
    let cases = [
        ("watch", "name some objects"),
        ("get pods --local", "--filename"),
        ("get pods pods/a", "TYPE NAME NAME"),
        ("get pods a -l b=c", "either names or -l"),
        ("get pods -f a.yaml", "either -f or TYPE"),
        ("get pods", "no cluster is configured"),
        ("get pods --context other", "get-contexts"),
        ("get pods --as-group a", "add --as"),
        ("wait pods --timeout soon", "such as 30s"),
        ("wait pods --for ready", "condition=TYPE"),
        ("pause -A", "name the objects"),
    ];
    for (words, advice) in cases {
        run(offline(plugin()).args(words.split(' ')), b"").await.exits(2).complains(advice);
    }
}

#[tokio::test]
async fn every_command_has_an_example_in_its_help() {
    for command in [
        "get",
        "explain",
        "tree",
        "wait",
        "watch",
        "lint",
        "export",
        "export argocd",
        "export flux",
        "pause",
        "resume",
        "retry",
        "completion",
    ] {
        run(offline(plugin()).args(command.split(' ')).arg("--help"), b"").await.exits(0).prints("Example");
    }
}

#[tokio::test]
async fn a_backslash_in_a_suggested_command_cannot_end_its_quotes_in_fish() {
    let name = r"a\';reboot;'";
    local("why", crate::why::pod(name, crate::why::crashing()).to_string())
        .await
        .prints(r"logs 'pod/a'\\''\'';reboot;'\'''");
}
