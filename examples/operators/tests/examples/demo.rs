//! The demo, as a newcomer runs it.

use crate::scene::{PATIENCE, Test};
use anyhow::Context;
use kube_conditions_testkit::{Process, Program};
use std::path::Path;
use tokio::process::Command;

const DEMO: &str = env!("CARGO_BIN_EXE_demo");

#[tokio::test]
async fn the_demo_runs_from_its_stories_to_a_clean_exit() -> Test {
    // A first download may outlast the patience of the waits below.
    for program in [Program::KUBE_APISERVER, Program::TOFU] {
        program.find().await.ok();
    }
    let demo = Process::spawn(Command::new(DEMO).arg("--keep"))?;
    for text in [
        "== Database",
        "== Broker",
        "== Image",
        "== Site",
        "All four stories went as told",
        "Running: Database",
    ] {
        demo.wait_for_output(text).await?;
    }
    let output = demo.output();
    for text in ["[redacted]", "no kubelet", "$ kubectl get images", "spec.type", "2 of 3 replicas updated"] {
        assert!(output.contains(text), "no {text:?} in {output}");
    }
    assert!(!output.contains('\x1b') && !output.contains("e&t"), "{output}");

    let kubeconfig =
        output.lines().find_map(|line| line.split_once("KUBECONFIG=")).context("no kubeconfig")?.1;
    let mut kubectl = Command::new(Program::KUBECTL.find().await?);
    let cache = tempfile::tempdir()?;
    kubectl.env("KUBECONFIG", kubeconfig).env("KUBECACHEDIR", cache.path()).env("NO_PROXY", "127.0.0.1");
    kubectl.args(["wait", "--for=condition=Ready", "broker/events"]);
    assert!(Process::spawn(&mut kubectl)?.wait(PATIENCE).await?.success());

    assert!(demo.terminate().await?.success(), "{}", demo.output());
    assert!(!Path::new(kubeconfig).parent().context("no folder")?.exists());
    Ok(())
}
