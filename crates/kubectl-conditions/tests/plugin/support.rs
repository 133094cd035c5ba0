use std::{ffi::OsStr, process::Stdio, time::Duration};

use kube::{
    Api,
    api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, Patch, PatchParams, PostParams},
};
use kube_conditions_testkit::{ControlPlane, Process, RbacRule, User};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::{io::AsyncWriteExt, process::Command};

pub(crate) const PATIENCE: Duration = Duration::from_secs(60);
pub(crate) const GROUP: &str = "plugin.test";

pub(crate) fn plugin() -> String {
    std::env::var("CARGO_BIN_EXE_kubectl-conditions").expect("run the tests through cargo")
}

#[derive(Debug)]
pub(crate) struct Ran {
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Ran {
    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{self:#?}");
        self
    }

    #[track_caller]
    pub(crate) fn prints(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "no {text:?} in:\n{}", self.stdout);
        self
    }

    #[track_caller]
    pub(crate) fn complains(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no {text:?} in:\n{}", self.stderr);
        self
    }

    pub(crate) fn records(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// One field of each record of `-o jsonl`.
    pub(crate) fn column(&self, field: &str) -> Vec<String> {
        self.records().iter().map(|record| record[field].as_str().unwrap().to_owned()).collect()
    }

    #[track_caller]
    pub(crate) fn line_with(&self, text: &str) -> &str {
        let line = self.stdout.lines().find(|line| line.contains(text));
        line.unwrap_or_else(|| panic!("no {text:?} in:\n{}", self.stdout))
    }
}

/// A program that can reach no cluster of the developer's.
pub(crate) fn offline(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env("KUBECONFIG", "/no/such/kubeconfig").env_remove("KUBERNETES_SERVICE_HOST");
    command.env("KUBECTL_CONDITIONS_RULES", "/dev/null");
    command
}

pub(crate) async fn run(command: &mut Command, input: &[u8]) -> Ran {
    let command = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.kill_on_drop(true).spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    // A refusal closes the pipe early.
    let feed = async move { _ = stdin.write_all(input).await };
    let ((), output) = tokio::join!(feed, tokio::time::timeout(2 * PATIENCE, child.wait_with_output()));
    let output = output.expect("the plugin hangs").unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

/// Runs `words` with `--local` on `input`.
pub(crate) async fn local(words: &str, input: impl AsRef<[u8]>) -> Ran {
    run(offline(plugin()).args(words.split(' ')).args(["--local", "-f", "-"]), input.as_ref()).await
}

pub(crate) fn lines<'a>(objects: impl IntoIterator<Item = &'a Value>) -> String {
    objects.into_iter().map(|object| format!("{object}\n")).collect()
}

pub(crate) fn folder(files: &[(&str, &str)]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    folder
}

#[track_caller]
pub(crate) fn ends(process: &Process, code: i32) -> impl Future<Output = String> {
    let caller = std::panic::Location::caller();
    async move {
        let status = process.wait(PATIENCE).await.unwrap();
        assert_eq!(status.code(), Some(code), "at {caller}:\n{}", process.output());
        process.output()
    }
}

/// `Widget` is declared as the library would, `Note` has no status subresource, and any other kind is a stranger's.
pub(crate) fn crd(kind: &str) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let mut crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{GROUP}")},
        "spec": {
            "group": GROUP, "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
            "versions": [{
                "name": "v1", "served": true, "storage": true, "subresources": {"status": {}},
                "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
            }],
        },
    });
    match kind {
        "Widget" => {
            crd["metadata"]["annotations"] =
                json!({"kube-conditions/types": r#"{"synced":"InSync","types":[]}"#});
            crd["spec"]["names"]["shortNames"] = json!(["wd"]);
            crd["spec"]["names"]["categories"] = json!(["toys"]);
        }
        "Gizmo" => crd["spec"]["names"]["categories"] = json!(["toys"]),
        "Note" => crd["spec"]["versions"][0]["subresources"] = Value::Null,
        _ => {}
    }
    crd
}

fn api_version(kind: &str) -> String {
    match kind {
        "Pod" | "ConfigMap" | "Secret" | "Event" | "Service" => "v1".into(),
        "Deployment" | "ReplicaSet" | "StatefulSet" => "apps/v1".into(),
        "Job" => "batch/v1".into(),
        "Database" | "Broker" | "Image" | "Workspace" => "example.com/v1".into(),
        _ => format!("{GROUP}/v1"),
    }
}

pub(crate) fn object(kind: &str, name: &str) -> Value {
    let mut object = json!({"apiVersion": api_version(kind), "kind": kind, "metadata": {"name": name}});
    let pod = json!({"containers": [{"name": "main", "image": "none"}]});
    match kind {
        "Pod" => object["spec"] = pod,
        "Job" => object["spec"] = json!({"template": {"spec": with(pod, json!({"restartPolicy": "Never"}))}}),
        "Deployment" => {
            let labels = json!({"app": name});
            object["spec"] = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
        }
        _ => {}
    }
    object
}

/// `base` with the members of `more` merged in.
pub(crate) fn with(mut base: Value, more: Value) -> Value {
    let Value::Object(members) = more else { return more };
    if base.is_null() {
        base = json!({});
    }
    for (key, value) in members {
        base[&key] = with(base[&key].take(), value);
    }
    base
}

pub(crate) fn condition(type_: &str, status: &str, reason: &str, generation: i64) -> Value {
    json!({
        "type": type_, "status": status, "reason": reason, "message": format!("the story of {reason}"),
        "observedGeneration": generation, "lastTransitionTime": "2024-01-01T00:00:00Z",
    })
}

/// A status of one generation, from each condition's type, status and reason.
pub(crate) fn status(generation: i64, conditions: &[(&str, &str, &str)]) -> Value {
    let conditions: Vec<_> = conditions
        .iter()
        .map(|(type_, status, reason)| condition(type_, status, reason, generation))
        .collect();
    json!({"observedGeneration": generation, "conditions": conditions})
}

pub(crate) fn ready(generation: i64) -> Value {
    status(generation, &[("Ready", "True", "Ready")])
}

pub(crate) fn stalled(generation: i64) -> Value {
    status(generation, &[("Ready", "False", "BadSpec"), ("Stalled", "True", "BadSpec")])
}

pub(crate) fn working(generation: i64) -> Value {
    status(generation, &[("Ready", "False", "Copying"), ("Reconciling", "True", "Copying")])
}

pub(crate) fn job_ended(succeeded: bool) -> Value {
    let (time, types) = (
        "2024-01-01T00:00:00Z",
        if succeeded { ["SuccessCriteriaMet", "Complete"] } else { ["FailureTarget", "Failed"] },
    );
    let conditions = types.map(|type_| json!({"type": type_, "status": "True", "reason": "Ended"}));
    json!({"startTime": time, "completionTime": succeeded.then_some(time), "conditions": conditions})
}

/// An object as a file would hold it.
pub(crate) fn stored(kind: &str, name: &str, generation: i64, status: Value) -> Value {
    with(object(kind, name), json!({"metadata": {"generation": generation}, "status": status}))
}

/// A namespace of a test's own, in which it plays the controller.
pub(crate) struct Shop<'a> {
    pub(crate) plane: &'a ControlPlane,
    pub(crate) namespace: String,
}

impl Shop<'static> {
    pub(crate) async fn open() -> Self {
        Self::on(ControlPlane::shared().await.unwrap()).await
    }
}

impl<'a> Shop<'a> {
    pub(crate) async fn on(plane: &'a ControlPlane) -> Self {
        let shop = Self { plane, namespace: plane.namespace("plugin").await.unwrap() };
        tokio::join!(shop.install("Widget"), shop.install("Gizmo"), shop.install("Note"));
        shop
    }

    pub(crate) async fn install(&self, kind: &str) {
        self.plane.install_crd(&serde_json::from_value(crd(kind)).unwrap()).await.unwrap();
    }

    pub(crate) fn api(&self, kind: &str) -> Api<DynamicObject> {
        let api_version = api_version(kind);
        let (group, version) = api_version.split_once('/').unwrap_or(("", &api_version));
        let plural = format!("{}s", kind.to_lowercase());
        let resource =
            ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, kind), &plural);
        Api::namespaced_with(self.plane.client(), &self.namespace, &resource)
    }

    pub(crate) async fn create(&self, object: Value) -> Value {
        let api = self.api(object["kind"].as_str().unwrap());
        json!(api.create(&PostParams::default(), &serde_json::from_value(object).unwrap()).await.unwrap())
    }

    pub(crate) async fn add(&self, kind: &str, name: &str, status: Value) -> Value {
        let created = self.create(object(kind, name)).await;
        self.set_status(kind, name, status).await;
        created
    }

    pub(crate) async fn set_status(&self, kind: &str, name: &str, status: Value) {
        let patch = Patch::Merge(json!({"status": status}));
        self.api(kind).patch_status(name, &PatchParams::default(), &patch).await.unwrap();
    }

    pub(crate) async fn patch(&self, kind: &str, name: &str, patch: Value) {
        self.api(kind).patch(name, &PatchParams::default(), &Patch::Merge(patch)).await.unwrap();
    }

    pub(crate) async fn delete(&self, kind: &str, name: &str) {
        self.api(kind).delete(name, &DeleteParams::background()).await.unwrap();
    }

    /// A user with these verbs on the widgets of this namespace, and nothing else.
    pub(crate) async fn widget_user(&self, verbs: &[&str]) -> User {
        self.plane
            .user_in(&self.namespace, "user", [RbacRule::new(GROUP, &["widgets"], verbs)])
            .await
            .unwrap()
    }

    fn here(&self, mut command: Command, words: &str) -> Command {
        command.args(words.split(' ')).args(["-n", &self.namespace]);
        command
    }

    pub(crate) async fn run(&self, words: &str) -> Ran {
        self.run_with(self.plane.command(plugin()), words).await
    }

    pub(crate) async fn run_with(&self, command: Command, words: &str) -> Ran {
        run(&mut self.here(command, words), b"").await
    }

    /// Starts the plugin, and returns when it has said `first_words`.
    pub(crate) async fn start(&self, words: &str, first_words: &str) -> Process {
        self.start_with(self.plane.command(plugin()), words, first_words).await
    }

    pub(crate) async fn start_with(&self, command: Command, words: &str, first_words: &str) -> Process {
        let process = Process::spawn(&mut self.here(command, words)).unwrap();
        process.wait_for_output(first_words).await.unwrap();
        process
    }
}
