//! One test's namespace, cloud folder and recorder, and the operator that runs there.

use clap::ValueEnum;
use example_operators::{Kind, cloud::Instance, lease_rights};
use k8s_openapi::api::{core::v1::Secret, events::v1::Event};
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, Patch},
};
use kube_conditions_testkit::{
    AuditLog, ControlPlane, FaultProxy, History, HistoryRecorder, Kubelet, ObjectVersion, Process, Program,
    User, Wait, eventually,
};
use serde_json::{Value, json};
use std::{path::PathBuf, time::Duration};
use tempfile::TempDir;
use tokio::sync::OnceCell;

pub type Test<T = ()> = anyhow::Result<T>;

pub const OPERATOR: &str = env!("CARGO_BIN_EXE_example-operator");
pub const PATIENCE: Duration = Duration::from_secs(60);
/// The name of the object in a test that has only one.
pub const ONE: &str = "one";

pub use example_operators::setup::Mode;

/// Makes tests of each `async fn(Mode) -> Test`: on `Operator`, and under a plain `Controller`.
macro_rules! in_both_modes {
    ($($name:ident),* $(,)?) => {$($crate::scene::in_modes!($name: operator Operator, plain Plain);)*};
}
/// The same, and with `--streams`.
macro_rules! in_all_modes {
    ($($name:ident),* $(,)?) => {$($crate::scene::in_modes!($name: operator Operator, plain Plain, streams Streams);)*};
}
macro_rules! in_modes {
    ($name:ident: $($test:ident $mode:ident),*) => {
        mod $name {$(
            #[tokio::test]
            async fn $test() -> $crate::scene::Test {
                super::$name($crate::scene::Mode::$mode).await
            }
        )*}
    };
}
pub(crate) use {in_all_modes, in_both_modes, in_modes};

/// Whether a condition's message has `text` in it.
pub fn says(version: &ObjectVersion, type_: &str, text: &str) -> bool {
    version.condition(type_)["message"].as_str().is_some_and(|message| message.contains(text))
}

/// Whether the last change is live, and nothing is under way.
pub fn is_done(version: &ObjectVersion) -> bool {
    version.is("Ready", "True") && version.is_current("Ready") && version.is("Reconciling", "absent")
}

pub struct Scene<'a> {
    pub plane: &'a ControlPlane,
    /// The admin's, for what the test itself does.
    pub client: Client,
    /// Who the operator is. It has only the documented rights.
    pub user: User,
    pub namespace: String,
    pub cloud: TempDir,
    /// Untyped, so that a test can store what the Rust types wouldn't.
    pub api: Api<DynamicObject>,
    kind: &'static str,
    mode: Mode,
    pub recorder: HistoryRecorder,
    /// The plane's requests since this scene was made.
    pub audit_log: AuditLog,
}

impl<'a> Scene<'a> {
    /// On the control plane that all tests share. `kind` is such as `Database`.
    pub async fn new(kind: &'static str, mode: Mode) -> Test<Self> {
        Self::on(ControlPlane::shared().await?, kind, mode).await
    }

    /// On a shared control plane with kube-controller-manager, and with a kubelet. `None`: the test is skipped.
    pub async fn with_pods(kind: &'static str, mode: Mode) -> Test<Option<(Self, Kubelet)>> {
        static PLANE: OnceCell<ControlPlane> = OnceCell::const_new();
        if Program::KUBE_CONTROLLER_MANAGER.find_or_skip().await.is_none() {
            return Ok(None);
        }
        let start = async || {
            let mut plane = ControlPlane::start().await?;
            // The garbage collector would learn of a later CRD only after 30 s.
            for crd in example_operators::crds() {
                plane.install_crd(&crd).await?;
            }
            plane.start_controller_manager().await?;
            Test::Ok(plane)
        };
        let scene = Self::on(PLANE.get_or_try_init(start).await?, kind, mode).await?;
        let kubelet = Kubelet::start(scene.plane, &scene.namespace).await?;
        Ok(Some((scene, kubelet)))
    }

    pub async fn on(plane: &'a ControlPlane, kind: &'static str, mode: Mode) -> Test<Self> {
        for crd in example_operators::crds().iter().filter(|crd| crd.spec.names.kind == kind) {
            plane.install_crd(crd).await?;
        }
        let (client, namespace) = (plane.client(), plane.namespace("scene").await?);
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("example.com", "v1", kind));
        let api = Api::namespaced_with(client.clone(), &namespace, &resource);
        let recorder = HistoryRecorder::all(&api).await?;
        let rights = Kind::from_str(kind, true).map_err(anyhow::Error::msg)?.rights();
        let user = plane.user("operator", rights.into_iter().chain([lease_rights()])).await?;
        let (cloud, audit_log) = (TempDir::new()?, plane.audit_log().starting_now()?);
        Ok(Self { plane, client, user, namespace, cloud, api, kind, mode, recorder, audit_log })
    }

    /// What starts the operator for this namespace. It has no Lease, so that it works at once after a kill.
    pub fn command(&self) -> tokio::process::Command {
        let mut command = self.command_with_lease();
        command.arg("--no-lease");
        command
    }

    pub fn command_with_lease(&self) -> tokio::process::Command {
        let mut command = self.user.command(OPERATOR);
        command
            .args(["run", &self.kind.to_lowercase(), "--namespace", &self.namespace, "--cloud"])
            .arg(self.cloud.path());
        command.env("RUST_LOG", "info").args(match self.mode {
            Mode::Operator => None,
            Mode::Plain => Some("--plain"),
            Mode::Streams => Some("--streams"),
        });
        command
    }

    /// A proxy for the operator. Give its kubeconfig to [`command`](Self::command).
    pub async fn proxy(&self) -> Test<FaultProxy> {
        Ok(FaultProxy::start_as(&self.user).await?)
    }

    pub fn operator(&self) -> Test<Process> {
        Ok(Process::spawn(&mut self.command())?)
    }

    pub async fn create(&self, name: &str, spec: Value) -> Test {
        let object = json!({"apiVersion": "example.com/v1", "kind": self.kind, "metadata": {"name": name}, "spec": spec});
        self.api.create(&Default::default(), &serde_json::from_value(object)?).await?;
        Ok(())
    }

    pub async fn patch(&self, name: &str, patch: Value) -> Test {
        self.api.patch(name, &Default::default(), &Patch::Merge(patch)).await?;
        Ok(())
    }

    pub async fn edit(&self, name: &str, spec: Value) -> Test {
        self.patch(name, json!({"spec": spec})).await
    }

    pub async fn delete(&self, name: &str) -> Test {
        self.api.delete(name, &Default::default()).await?;
        Ok(())
    }

    /// Sets a foreign entry as a careful writer does: with a lock, and again after a conflict.
    pub async fn set_foreign(&self, name: &str, entry: &Value) -> Test<DynamicObject> {
        loop {
            let object = self.api.get(name).await?;
            let mut list = object.data["status"]["conditions"].as_array().cloned().unwrap_or_default();
            list.retain(|old| old["type"] != entry["type"]);
            list.push(entry.clone());
            let patch = json!({"metadata": {"resourceVersion": object.resource_version()}, "status": {"conditions": list}});
            match self.api.patch_status(name, &Default::default(), &Patch::Merge(patch)).await {
                Err(kube::Error::Api(status)) if status.is_conflict() => {}
                result => return Ok(result?),
            }
        }
    }

    pub async fn secret(&self, name: &str, data: Value) -> Test {
        let secret: Secret = serde_json::from_value(json!({"metadata": {"name": name}, "stringData": data}))?;
        Api::namespaced(self.client.clone(), &self.namespace).create(&Default::default(), &secret).await?;
        Ok(())
    }

    /// The admin's API for a kind in this namespace.
    pub fn all<K: example_operators::setup::Watched>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    pub fn wait(&self, name: &str) -> Wait {
        Wait::on(&self.api, name)
    }

    /// All versions so far, which give no lint finding.
    pub async fn history(&self) -> Test<History> {
        let history = self.recorder.history().await?;
        history.assert_no_lint_findings();
        Ok(history)
    }

    /// The namespace's events, oldest first, once `enough` holds of them.
    pub async fn events(&self, enough: impl Fn(&[Event]) -> bool) -> Test<Vec<Event>> {
        let api = Api::<Event>::namespaced(self.client.clone(), &self.namespace);
        let listed = || async {
            let mut events = api.list(&Default::default()).await?.items;
            events.sort_by_key(|event| event.event_time.clone());
            anyhow::ensure!(
                enough(&events),
                "{:?}",
                events.iter().map(|event| &event.note).collect::<Vec<_>>()
            );
            Ok(events)
        };
        Ok(eventually("the events", PATIENCE, listed).await?)
    }

    /// The status writes that reached the API server for an object, those without effect too.
    pub fn status_requests(&self, name: &str) -> Test<usize> {
        let entries = self.audit_log.entries()?;
        let ours = entries
            .iter()
            .filter(|entry| entry.namespace() == Some(&self.namespace) && entry.name() == Some(name));
        Ok(ours.filter(|entry| entry.is_status_write()).count())
    }

    /// The simulated cloud's log, without a line that is still being written.
    pub fn call_log(&self) -> Test<Vec<Value>> {
        let log = std::fs::read_to_string(self.cloud.path().join("calls.jsonl")).unwrap_or_default();
        let whole_lines = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        Ok(whole_lines.map(serde_json::from_str).collect::<Result<_, _>>()?)
    }

    /// That log, as `("apply start", id)`.
    pub fn calls(&self) -> Test<Vec<(String, String)>> {
        let call = |line: &Value| {
            let text = |key: &str| line[key].as_str().unwrap_or_default().to_owned();
            (format!("{} {}", text("call"), text("phase")), text("id"))
        };
        Ok(self.call_log()?.iter().map(call).collect())
    }

    /// Waits until the cloud has logged `count` lines.
    pub async fn wait_for_calls(&self, count: usize) -> Test {
        let logged = || async {
            (self.calls()?.len() >= count).then_some(()).ok_or(anyhow::anyhow!("{:?}", self.calls()?))
        };
        Ok(eventually("calls of the cloud", PATIENCE, logged).await?)
    }

    pub fn has_instance(&self, name: &str) -> bool {
        self.instance_file(name).exists()
    }

    /// The parameter group that the cloud has for an object.
    pub fn instance_group(&self, name: &str) -> Option<String> {
        let instance: Instance =
            serde_json::from_slice(&std::fs::read(self.instance_file(name)).ok()?).ok()?;
        Some(instance.parameter_group)
    }

    pub fn instance_file(&self, name: &str) -> PathBuf {
        self.cloud.path().join(format!("{}.{name}.json", self.namespace))
    }
}
