//! Measures a live `wait` on a real control plane: its CPU time for 500 and for 2,000 objects that become ready one
//! by one, and how soon `--fail-on degraded` ends after a third crash. Exits 1 if a goal is missed.
//!
//! The argument, if any, is the plugin to measure. Needs bash.

use std::{
    process::ExitCode,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::apps::v1::Deployment;
use kube::{
    Api,
    api::{ApiResource, DynamicObject, GroupVersionKind, Patch},
};
use kube_conditions_testkit::{ControlPlane, Kubelet, PodBehavior, Process};
use serde_json::{from_value, json};

const SIZES: [usize; 2] = [500, 2000];
const ROUNDS: usize = 3;
const PATIENCE: Duration = Duration::from_secs(300);
/// Four, with a quarter for noise.
const MAX_CPU_RATIO: f64 = 5.0;
const MAX_SECONDS_TO_FAIL: f64 = 2.0;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<ExitCode> {
    let given = std::env::args().skip(1).find(|word| !word.starts_with('-'));
    let plugin = given.unwrap_or_else(|| env!("CARGO_BIN_EXE_kubectl-conditions").to_owned());
    let plane = ControlPlane::builder().controller_manager().start().await?;
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let version = json!({"name": "v1", "served": true, "storage": true, "subresources": {"status": {}}, "schema": schema});
    let names = json!({"kind": "Task", "plural": "tasks"});
    let spec = json!({"group": "bench.test", "scope": "Namespaced", "names": names, "versions": [version]});
    plane.install_crd(&from_value(json!({"metadata": {"name": "tasks.bench.test"}, "spec": spec}))?).await?;

    let (mut cpu, mut slowest) = ([Vec::new(), Vec::new()], 0_f64);
    for _ in 0..ROUNDS {
        for (size, times) in SIZES.into_iter().zip(&mut cpu) {
            times.push(cpu_seconds(&plane, &plugin, size).await?);
        }
        slowest = slowest.max(seconds_to_fail(&plane, &plugin).await?);
    }
    let [small, large] = cpu.map(|mut times| {
        times.sort_by(f64::total_cmp);
        times[ROUNDS / 2]
    });
    println!("{} objects: {small:.3} s CPU; {} objects: {large:.3} s CPU", SIZES[0], SIZES[1]);
    println!("CPU time, large to small: {:.2}, at most {MAX_CPU_RATIO}", large / small);
    println!("seconds from a crash to exit 1, slowest: {slowest:.2}, at most {MAX_SECONDS_TO_FAIL}");
    Ok(ExitCode::from(u8::from(large / small > MAX_CPU_RATIO || slowest > MAX_SECONDS_TO_FAIL)))
}

async fn cpu_seconds(plane: &ControlPlane, plugin: &str, size: usize) -> Result<f64> {
    let namespace = plane.namespace("tasks").await?;
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("bench.test", "v1", "Task"));
    let tasks = Api::<DynamicObject>::namespaced_with(plane.client(), &namespace, &resource);
    let names: Vec<_> = (0..size).map(|number| format!("task-{number}")).collect();
    let create =
        async |name| tasks.create(&Default::default(), &DynamicObject::new(name, &resource)).await.map(drop);
    stream::iter(&names).map(|name| create(name)).buffer_unordered(8).try_collect::<()>().await?;

    let timed = r#"TIMEFORMAT='CPU %3U %3S'; time "$@""#;
    let words = ["-c", timed, "bash", plugin, "wait", "-n", &namespace, "tasks"];
    let wait = Process::spawn(plane.command("bash").args(words).args(&names))?;
    wait.wait_for_output("waiting: ").await?;
    let ready = Patch::Merge(json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}}));
    for name in &names {
        tasks.patch_status(name, &Default::default(), &ready).await?;
    }
    ensure!(wait.wait(PATIENCE).await?.success(), "the wait failed");
    let output = wait.output();
    let times = output.lines().find_map(|line| line.strip_prefix("CPU ")).context("bash gave no times")?;
    Ok(times.split(' ').map(str::parse::<f64>).sum::<Result<_, _>>()?)
}

async fn seconds_to_fail(plane: &ControlPlane, plugin: &str) -> Result<f64> {
    let namespace = plane.namespace("crash").await?;
    let kubelet = Kubelet::start(plane, &namespace).await?;
    kubelet.set_default(PodBehavior::unready());
    let pod = json!({"metadata": {"labels": {"app": "api"}}, "spec": {"containers": [{"name": "api", "image": "api"}]}});
    let spec = json!({"replicas": 3, "selector": {"matchLabels": {"app": "api"}}, "template": pod});
    let deployment: Deployment = from_value(json!({"metadata": {"name": "api"}, "spec": spec}))?;
    Api::namespaced(plane.client(), &namespace).create(&Default::default(), &deployment).await?;

    let words = ["wait", "-n", &namespace, "deploy/api", "--fail-on", "degraded"];
    let wait = Process::spawn(plane.command(plugin).args(words))?;
    // A look has just ended, so the crash has to wait out the whole pause before the next.
    wait.wait_for_output("because Pod/api-").await?;
    let crashed = Instant::now();
    kubelet.set_default(PodBehavior::crash(1, "no such table").restarts(2));
    let status = wait.wait(PATIENCE).await?;
    ensure!(status.code() == Some(1) && wait.output().contains("no such table"), "{}", wait.output());
    Ok(crashed.elapsed().as_secs_f64())
}
