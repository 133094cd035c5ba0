//! The program: its exit codes, its output, and what it leaves behind. Each test has a control plane of its own.

use std::{path::Path, process::Stdio, time::Duration};

use anyhow::Result;
use kube_conditions_testkit::eventually;
use serde_json::Value;
use tempfile::TempDir;
use tokio::process::Command;

use crate::support::{Case, assert_contains, can_audit, file};

/// The program, with all its temporary files in `scratch`.
fn status_audit(scratch: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_status-audit"));
    command.env("TMPDIR", scratch).args(["--rules", ""]).kill_on_drop(true);
    command
}

fn on_widgets(case: &Case, scratch: &Path) -> Command {
    let mut command = status_audit(scratch);
    command.arg("--crds").arg(file("crd.yaml")).arg("--sample").arg(&case.audit.sample);
    command
}

/// The controller manager and the watchdog of the files have the folder in their command lines.
async fn assert_nothing_left(scratch: &Path) -> Result<()> {
    assert_eq!(scratch.read_dir()?.count(), 0);
    let table = Command::new("ps").args(["-A", "-ww", "-o", "args="]).output().await?.stdout;
    assert!(!String::from_utf8_lossy(&table).contains(&*scratch.to_string_lossy()));
    Ok(())
}

#[tokio::test]
async fn a_deployment_has_no_failure() -> Result<()> {
    if !can_audit().await {
        return Ok(());
    }
    let scratch = TempDir::new()?;
    let mut command = status_audit(scratch.path());
    let output =
        command.arg("--sample").arg(file("deployment.yaml")).args(["--patience=8s", "-o", "jsonl"]).output();
    let output = output.await?;
    let text = String::from_utf8(output.stdout)?;
    assert_eq!(output.status.code(), Some(0), "{text}{}", String::from_utf8_lossy(&output.stderr));
    let rows = text.lines().map(serde_json::from_str).collect::<Result<Vec<Value>, _>>()?;
    let not_passed: Vec<_> =
        rows.iter().filter(|row| row["result"] != "pass").map(|row| &row["check"]).collect();
    assert_eq!(not_passed, ["unseen-edit", "restart", "secrets"], "{text}");
    assert!(rows[0]["seconds"].is_number() && rows[0]["message"].is_string(), "{text}");
    assert_nothing_left(scratch.path()).await
}

#[tokio::test]
async fn a_failure_is_exit_1_and_a_failed_test_case() -> Result<()> {
    if !can_audit().await {
        return Ok(());
    }
    let (case, scratch) = (Case::new("unseen-edit")?, TempDir::new()?);
    let junit = case.folder.path().join("junit.xml");
    let mut command = on_widgets(&case, scratch.path());
    command
        .args(["--only", "settles,unseen-edit", "--junit"])
        .arg(&junit)
        .arg("--")
        .args(&case.audit.command);
    let output = command.output().await?;
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    assert_contains(&String::from_utf8(output.stdout)?, &["1 fail, 1 pass"]);
    assert_contains(&std::fs::read_to_string(junit)?, &[r#"tests="2" failures="1""#, "<failure message="]);
    assert_nothing_left(scratch.path()).await
}

#[tokio::test]
async fn an_operator_that_exits_is_exit_2_with_its_log() -> Result<()> {
    if !can_audit().await {
        return Ok(());
    }
    let (case, scratch) = (Case::new("exits")?, TempDir::new()?);
    let script = r"printf 'no \033[2Jlicence\n' >&2; exit 3";
    let output = on_widgets(&case, scratch.path()).args(["--", "sh", "-c", script]).output().await?;
    assert_eq!(output.status.code(), Some(2), "{output:?}");
    assert_contains(
        &String::from_utf8(output.stderr)?,
        &["the operator exited", "3", r"no \u{1b}[2Jlicence"],
    );
    assert_nothing_left(scratch.path()).await
}

#[tokio::test]
async fn an_interrupt_leaves_nothing_behind() -> Result<()> {
    if !can_audit().await {
        return Ok(());
    }
    let (case, scratch) = (Case::new("interrupted")?, TempDir::new()?);
    let started = case.folder.path().join("started");
    // The subshell stands for a wrapper's child, and has the folder in its command line.
    let script = r#"(touch "$0"; sleep 600; true) & wait"#;
    let mut command = on_widgets(&case, scratch.path());
    command.args(["--", "sh", "-c", script]).arg(&started).arg(scratch.path());
    let mut audit = command.stdout(Stdio::null()).spawn()?;
    eventually("the operator to start", Duration::from_secs(300), || async { started.metadata() }).await?;
    let interrupt = format!("kill -s INT {}", audit.id().expect("it runs"));
    Command::new("sh").args(["-c", &interrupt]).status().await?;
    assert_eq!(audit.wait().await?.code(), Some(130));
    assert_nothing_left(scratch.path()).await
}
