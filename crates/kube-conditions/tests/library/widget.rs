//! A kind to report on, and a bench that runs single passes over one object of it.

use k8s_openapi::{
    api::events::v1::Event, apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{Api, Client, CustomResource, api::Patch, runtime::controller::Action};
use kube_conditions::{
    CommonStatus, ConditionType, Failure, HasCommonStatus, Outcome, Pass, ReconcileError, StatusReporter,
    StatusReporterBuilder,
};
use kube_conditions_testkit::{
    AuditLog, ControlPlane, FaultProxy, ObjectVersion, RbacRule, User, Wait, eventually,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

pub(crate) use WidgetCondition::{Available, Broken};
pub(crate) type Test<T = ()> = anyhow::Result<T>;
pub(crate) type Passed = Result<Action, ReconcileError>;
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);
pub(crate) const ONE: &str = "one";
pub(crate) const MANAGER: &str = "widget-operator";

#[derive(CustomResource, Serialize, Deserialize, JsonSchema, Clone, Debug, Default)]
#[kube(group = "test.example.com", version = "v1", kind = "Widget", namespaced, status = "WidgetStatus")]
pub(crate) struct WidgetSpec {
    pub(crate) size: u32,
}

#[derive(ConditionType, Clone, Copy, Debug, PartialEq, Eq)]
#[condition(retired = "Legacy")]
pub(crate) enum WidgetCondition {
    /// It answers.
    #[condition(gates_ready)]
    Available,
    #[condition(negative, column, rename = "example.com/Broken")]
    Broken,
}

#[derive(HasCommonStatus, Serialize, Deserialize, JsonSchema, Clone, Debug, Default)]
pub(crate) struct WidgetStatus {
    #[serde(flatten)]
    pub(crate) common: CommonStatus<WidgetCondition>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) id: Option<String>,
    #[serde(default)]
    #[schemars(range(max = 10))]
    pub(crate) count: u32,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) zones: BTreeMap<String, BTreeMap<String, String>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) nodes: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) members: Vec<Member>,
}

#[derive(Serialize, Deserialize, JsonSchema, Clone, Debug, Default)]
#[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
pub(crate) struct Member {
    pub(crate) name: String,
}

pub(crate) struct Bench<'a> {
    pub(crate) plane: &'a ControlPlane,
    /// The admin's, for what the test itself does.
    pub(crate) client: Client,
    /// Who the reporter is. It has only the rights of docs/limits.md.
    pub(crate) operator: User,
    /// That user's, for the next `Operator` that is started.
    pub(crate) operator_client: Client,
    pub(crate) namespace: String,
    pub(crate) api: Api<Widget>,
    pub(crate) reporter: StatusReporter<Widget>,
    /// The plane's requests since this bench was made.
    pub(crate) audit_log: AuditLog,
}

impl<'a> Bench<'a> {
    /// A namespace with the widget [`ONE`] in it.
    pub(crate) async fn new() -> Test<Self> {
        Self::on(ControlPlane::shared().await?, &kube_conditions::crd::<Widget>()).await
    }

    pub(crate) async fn on(plane: &'a ControlPlane, crd: &CustomResourceDefinition) -> Test<Self> {
        plane.install_crd(crd).await?;
        let (client, namespace) = (plane.client(), plane.namespace("bench").await?);
        let api = Api::namespaced(client.clone(), &namespace);
        let operator = plane.user("operator", documented_rights()).await?;
        let bench = Self {
            plane,
            reporter: reporter(operator.client()).build(),
            client,
            operator_client: operator.client(),
            operator,
            namespace,
            api,
            audit_log: plane.audit_log().starting_now()?,
        };
        bench.create(ONE).await?;
        Ok(bench)
    }

    /// Forgets all that is only in memory.
    pub(crate) fn restart(&mut self) {
        self.reporter = self.builder().build();
    }

    pub(crate) fn builder(&self) -> StatusReporterBuilder<Widget> {
        reporter(self.operator.client())
    }

    /// Restarts the reporter behind a proxy.
    pub(crate) async fn behind_proxy(&mut self) -> Test<FaultProxy> {
        let proxy = FaultProxy::start_as(&self.operator).await?;
        self.reporter = reporter(proxy.client()).build();
        Ok(proxy)
    }

    pub(crate) async fn create(&self, name: &str) -> Test<Widget> {
        Ok(self.api.create(&Default::default(), &Widget::new(name, WidgetSpec::default())).await?)
    }

    pub(crate) async fn get(&self) -> Test<Widget> {
        Ok(self.api.get(ONE).await?)
    }

    /// One pass over the newest version.
    pub(crate) async fn pass(
        &self,
        apply: impl AsyncFnOnce(&mut Pass<Widget>) -> Result<Outcome, Failure>,
    ) -> Test<Passed> {
        Ok(self.reporter.reconcile(&self.get().await?, apply).await)
    }

    /// The object after such a pass, however that ended.
    pub(crate) async fn after(
        &self,
        apply: impl AsyncFnOnce(&mut Pass<Widget>) -> Result<Outcome, Failure>,
    ) -> Test<ObjectVersion> {
        self.pass(apply).await?.ok();
        self.stored().await
    }

    pub(crate) async fn stored(&self) -> Test<ObjectVersion> {
        Ok(self.wait().until("the object", |_| true).await?)
    }

    pub(crate) fn wait(&self) -> Wait {
        Wait::on(&self.api, ONE)
    }

    pub(crate) async fn patch(&self, patch: Value) -> Test<Widget> {
        Ok(self.api.patch(ONE, &Default::default(), &Patch::Merge(patch)).await?)
    }

    pub(crate) async fn resize(&self, size: u32) -> Test<Widget> {
        self.patch(json!({"spec": {"size": size}})).await
    }

    pub(crate) async fn ask_for_retry(&self, value: &str) -> Test<Widget> {
        self.patch(json!({"metadata": {"annotations": {"kube-conditions/retry": value}}})).await
    }

    pub(crate) async fn set_status(&self, status: Value) -> Test<Widget> {
        Ok(self.api.patch_status(ONE, &Default::default(), &Patch::Merge(json!({"status": status}))).await?)
    }

    /// Replaces the whole status, as a controller does that writes from a stale copy.
    pub(crate) async fn replace_status(&self, status: &Value) -> Test {
        let patch = json!([{"op": "replace", "path": "/status", "value": status}]);
        let request = http::Request::patch(format!("{}/{ONE}/status", self.api.resource_url()))
            .header("content-type", "application/json-patch+json")
            .body(patch.to_string().into_bytes())?;
        Ok(self.client.request_text(request).await.map(drop)?)
    }

    /// The writes in this namespace that reached the server, on a resource or a subresource.
    pub(crate) fn writes(&self, resource: &str) -> Test<usize> {
        let entries = self.audit_log.entries()?;
        let ours =
            entries.iter().filter(|entry| entry.namespace() == Some(&self.namespace) && entry.is_write());
        Ok(ours
            .filter(|entry| {
                entry.subresource().or(entry.resource()) == Some(resource) && !entry.uri().contains("dryRun")
            })
            .count())
    }

    /// The notes of the namespace's events, oldest first, once there are `count`.
    pub(crate) async fn notes(&self, count: usize) -> Test<Vec<String>> {
        let api = Api::<Event>::namespaced(self.client.clone(), &self.namespace);
        let listed = || async {
            let mut events = api.list(&Default::default()).await?.items;
            anyhow::ensure!(events.len() >= count, "{events:?}");
            events.sort_by_key(|event| event.event_time.clone());
            Ok(events.into_iter().filter_map(|event| event.note).collect())
        };
        Ok(eventually("events", PATIENCE, listed).await?)
    }
}

pub(crate) fn documented_rights() -> Vec<RbacRule> {
    let of_children = ["create", "patch", "get", "list", "watch", "delete"];
    vec![
        RbacRule::new("test.example.com", &["widgets"], &["get", "list", "watch", "patch"]),
        RbacRule::new("test.example.com", &["widgets/status"], &["patch"]),
        RbacRule::new("events.k8s.io", &["events"], &["create", "list"]),
        RbacRule::new("", &["configmaps", "secrets", "services", "persistentvolumeclaims"], &of_children),
        RbacRule::new("batch", &["jobs"], &of_children),
        RbacRule::new("apps", &["deployments", "statefulsets"], &of_children),
        RbacRule::new("autoscaling", &["horizontalpodautoscalers"], &of_children),
        RbacRule::new("test.example.com", &["monitors"], &of_children),
        RbacRule::new("", &["pods"], &["list"]),
    ]
}

/// Lets tokio's timers fire as if `time` had passed. No request may be on its way.
pub(crate) async fn skip(time: Duration) {
    tokio::time::pause();
    tokio::time::advance(time).await;
    tokio::time::resume();
}

pub(crate) fn reporter(client: Client) -> StatusReporterBuilder<Widget> {
    StatusReporter::builder(client, MANAGER)
}

pub(crate) async fn done(pass: &mut Pass<Widget>) -> Result<Outcome, Failure> {
    pass.set(Available.is(true, "Running"));
    Ok(Outcome::Done)
}

/// An error with a bug in its `Display`.
#[derive(Debug)]
pub(crate) struct Unprintable;

impl std::fmt::Display for Unprintable {
    fn fmt(&self, _: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        panic!("no words")
    }
}

impl std::error::Error for Unprintable {}

/// `Type=Status/Reason`, or `Type absent`.
pub(crate) fn show(version: &ObjectVersion, types: &[&str]) -> String {
    let one = |type_: &&str| match (
        version.condition(type_)["status"].as_str(),
        version.condition(type_)["reason"].as_str(),
    ) {
        (Some(status), Some(reason)) => format!("{type_}={status}/{reason}"),
        _ => format!("{type_} absent"),
    };
    types.iter().map(one).collect::<Vec<_>>().join(" ")
}

/// The outcome table's conditions that are listed.
pub(crate) fn row(version: &ObjectVersion) -> String {
    let types = ["Ready", "Synced", "Reconciling", "Stalled"];
    show(version, &Vec::from_iter(types.into_iter().filter(|type_| !version.condition(type_).is_null())))
}

pub(crate) fn message<'a>(version: &'a ObjectVersion, type_: &str) -> &'a str {
    version.condition(type_)["message"].as_str().unwrap_or_default()
}

/// How long until the next pass. `Action` has no getter, so this reads how it prints.
pub(crate) fn delay(passed: &Passed) -> Duration {
    let action = passed.clone().unwrap_or_else(|error| error.action());
    let text = format!("{action:?}");
    let number =
        text.split_once("Some(").map_or("inf", |(_, rest)| rest.split(')').next().unwrap_or_default());
    let (number, unit) =
        number.strip_suffix("ms").map_or((number.trim_end_matches('s'), 1.0), |number| (number, 0.001));
    Duration::try_from_secs_f64(number.parse::<f64>().unwrap() * unit).unwrap_or(Duration::MAX)
}

/// What the library logs on this thread, for as long as this lives.
pub(crate) struct Log(Arc<Mutex<Vec<u8>>>, #[expect(dead_code)] tracing::subscriber::DefaultGuard);

struct Pen(Arc<Mutex<Vec<u8>>>);

impl std::io::Write for Pen {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

impl Log {
    pub(crate) fn capture() -> Self {
        // With only one subscriber in the process, tracing asks the thread that first reaches a log line, and remembers its no.
        static OTHER: std::sync::LazyLock<tracing::Dispatch> =
            std::sync::LazyLock::new(|| tracing::Dispatch::new(tracing_subscriber::registry()));
        std::sync::LazyLock::force(&OTHER);
        let text = Arc::<Mutex<Vec<u8>>>::default();
        let shared = text.clone();
        let subscriber =
            tracing_subscriber::fmt().with_ansi(false).with_writer(move || Pen(shared.clone())).finish();
        Self(text, tracing::subscriber::set_default(subscriber))
    }

    pub(crate) fn text(&self) -> String {
        String::from_utf8_lossy(&self.0.lock().unwrap()).into_owned()
    }
}
