use std::{
    os::unix::{fs::symlink, process::ExitStatusExt},
    time::Duration,
};

use kube_conditions_testkit::{ControlPlane, Process, Program, eventually};
use tokio::process::Command;

use crate::{Outcome, assert_contains};

const MINUTE: Duration = Duration::from_secs(60);
const AS_CHILD: &str = "TESTKIT_TEST_AS_CHILD";

fn shell(script: &str) -> Outcome<Process> {
    Ok(Process::spawn(Command::new("sh").args(["-c", script]))?)
}

/// Runs the calling test again, in a process of its own, with `AS_CHILD` set.
fn this_test_as_child() -> Outcome<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    let name = std::thread::current().name().map(String::from).ok_or("the test's thread has no name")?;
    command.args(["--exact", &name]).env(AS_CHILD, "1").kill_on_drop(true);
    Ok(command)
}

/// The id and the parent's id of every process but zombies.
fn processes() -> Vec<(u32, u32)> {
    let table = std::process::Command::new("ps").args(["-A", "-o", "pid=,ppid=,stat="]).output().unwrap();
    let parse = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [id, parent, state] if !state.starts_with('Z') => Some((id.parse().ok()?, parent.parse().ok()?)),
        _ => None,
    };
    String::from_utf8_lossy(&table.stdout).lines().filter_map(parse).collect()
}

fn children_of(parent: u32) -> Vec<u32> {
    processes().into_iter().filter(|process| process.1 == parent).map(|process| process.0).collect()
}

async fn until_ended(ids: &[u32]) -> Outcome {
    let ended = eventually("the processes to end", MINUTE, || async {
        processes()
            .iter()
            .find(|(id, _)| ids.contains(id))
            .map_or(Ok(()), |(id, _)| Err(format!("{id} runs")))
    });
    Ok(ended.await?)
}

#[tokio::test]
async fn sigterm_can_be_handled_and_both_outputs_are_captured() -> Outcome {
    let process = shell("trap 'echo bye >&2; exit 3' TERM; echo up; while :; do sleep 0.05; done")?;
    process.wait_for_output("up").await?;
    assert_contains(
        &process.wait(Duration::from_millis(20)).await.unwrap_err().to_string(),
        &["sh to end", "up"],
    );
    assert_eq!(process.terminate().await?.code(), Some(3));
    assert_eq!(process.output(), "up\nbye\n");
    assert_contains(
        &process.wait_for_output("never").await.unwrap_err().to_string(),
        &["ended early", "bye"],
    );
    Ok(())
}

#[tokio::test]
async fn a_program_outlives_the_thread_that_started_it_and_its_children_go_on_drop() -> Outcome {
    let process = std::thread::spawn(|| shell("sleep 600 & echo up; wait").unwrap()).join().unwrap();
    process.wait_for_output("up").await?;
    let children = children_of(process.id());
    assert_eq!(children.len(), 1);
    assert_eq!(process.kill().await?.signal(), Some(9));
    drop(process);
    until_ended(&children).await
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_child_that_left_the_process_group_goes_on_drop() -> Outcome {
    let process = shell("setsid sh -c 'echo up; exec sleep 600' & wait")?;
    process.wait_for_output("up").await?;
    let children = children_of(process.id());
    assert_eq!(children.len(), 1);
    drop(process);
    until_ended(&children).await
}

#[tokio::test]
async fn a_killed_test_leaves_no_process_and_no_folder() -> Outcome {
    if std::env::var_os(AS_CHILD).is_some() {
        let (_plane, _operator) = (ControlPlane::start().await?, shell("exec sleep 600")?);
        println!("all is up");
        std::future::pending::<()>().await;
    }
    let folder = tempfile::tempdir()?;
    let test = Process::spawn(this_test_as_child()?.arg("--nocapture").env("TMPDIR", folder.path()))?;
    test.wait_for_output("all is up").await?;
    let started = children_of(test.id());
    assert_eq!(started.len(), 7, "three programs and a folder, each with a watchdog");
    assert_eq!(folder.path().read_dir()?.count(), 1);

    test.kill().await?;
    until_ended(&started).await?;
    assert_eq!(folder.path().read_dir()?.count(), 0);
    Ok(())
}

#[tokio::test]
async fn a_missing_program_is_a_visible_skip_and_under_ci_a_failure() -> Outcome {
    if std::env::var_os(AS_CHILD).is_some() {
        assert!(Program::HELM.find_or_skip().await.is_none());
        return Ok(());
    }
    let empty = tempfile::tempdir()?;
    let mut test = this_test_as_child()?;
    test.envs(["PATH", "KUBEBUILDER_ASSETS", "XDG_CACHE_HOME"].map(|name| (name, empty.path())));

    let skipped = test.env_remove("CI").output().await?;
    assert!(skipped.status.success());
    assert_contains(
        &String::from_utf8(skipped.stderr)?,
        &["SKIPPED process::a_missing", "helm", "micromamba"],
    );

    let failed = test.env("CI", "true").output().await?;
    assert!(!failed.status.success());
    assert_contains(&String::from_utf8([failed.stdout, failed.stderr].concat())?, &["under CI=true", "helm"]);
    Ok(())
}

#[tokio::test]
async fn a_server_that_loses_its_port_is_started_again_on_another() -> Outcome {
    if std::env::var_os(AS_CHILD).is_some() {
        ControlPlane::start().await?.namespace("second-try").await?;
        return Ok(());
    }
    // An etcd that, the first time, is sent to a port which this test holds.
    let taken = std::net::TcpListener::bind("127.0.0.1:0")?;
    let assets = tempfile::tempdir()?;
    let script = r#"#!/bin/sh
        mkdir "$0.tried" && set -- "$@" --listen-peer-urls=http://ADDRESS
        exec "$0.real" "$@""#;
    let script = script.replace("ADDRESS", &taken.local_addr()?.to_string());
    // Written by a child: a file that this process has open can't be run while another test forks.
    let write = ["-c", r#"echo "$1" >etcd && chmod +x etcd"#, "sh", &script];
    assert!(Command::new("sh").args(write).current_dir(&assets).status().await?.success());
    symlink(Program::ETCD.find().await?, assets.path().join("etcd.real"))?;
    symlink(Program::KUBE_APISERVER.find().await?, assets.path().join("kube-apiserver"))?;

    let output = this_test_as_child()?.env("KUBEBUILDER_ASSETS", assets.path()).output().await?;
    assert!(output.status.success(), "{output:?}");
    assert!(assets.path().join("etcd.tried").exists());
    Ok(())
}
