//! One run's control plane and cloud folder, and what is done to the objects there.

use crate::{
    Options,
    operator::{Contender, Operator, Programs},
};
use anyhow::{Result, bail};
use example_operators::cloud::Cloud;
use futures::{StreamExt, TryStreamExt, stream};
use kube::{
    Api,
    api::{ApiResource, DynamicObject},
};
use kube_conditions_testkit::{AuditEntry, AuditLog, ControlPlane, RbacRule, User};
use serde_json::{Value, json};
use std::time::Duration;
use tempfile::TempDir;
use tokio::time::{Instant, sleep};

const BURST: usize = 32;
pub const PATIENCE: Duration = Duration::from_secs(900);
const POLL: Duration = Duration::from_secs(1);

pub struct Stage<'a> {
    programs: &'a Programs,
    contender: Contender,
    pub plane: ControlPlane,
    /// The operator's, which tells its requests from ours.
    pub user: User,
    cloud: TempDir,
    pub databases: Api<DynamicObject>,
}

impl<'a> Stage<'a> {
    pub async fn new(programs: &'a Programs, contender: Contender) -> Result<Self> {
        let plane = ControlPlane::start().await?;
        plane.install_crd(&programs.crd(contender)?).await?;
        let user = plane.user("operator", [RbacRule::new("*", &["*"], &["*"])]).await?;
        let kind = ApiResource::erase::<example_operators::database::Database>(&());
        let databases = Api::default_namespaced_with(plane.client(), &kind);
        Ok(Self { programs, contender, plane, user, cloud: TempDir::new()?, databases })
    }

    /// For an operator that runs in this process.
    pub fn cloud(&self) -> Result<Cloud> {
        Ok(Cloud::open(self.cloud.path().into())?)
    }

    /// Returns once the operator watches.
    pub async fn start_operator(&self) -> Result<Operator> {
        let log = self.log_from_now()?;
        let operator = Operator::start(self.programs, self.contender, &self.user, self.cloud.path())?;
        let watches = async || Ok(self.requests(&log)?.iter().any(|request| request.verb() == "watch"));
        wait_until("the operator to watch", &operator, watches).await?;
        Ok(operator)
    }

    /// Starts the operator, and then creates `count` sound objects.
    pub async fn populate(&self, count: usize, options: &Options) -> Result<Operator> {
        let operator = self.start_operator().await?;
        self.create(count, &json!({"parameterGroup": "standard", "applyMillis": options.apply_millis}))
            .await?;
        Ok(operator)
    }

    pub async fn create(&self, count: usize, spec: &Value) -> Result<()> {
        in_a_burst(count, async |name| self.create_one(name, spec).await).await
    }

    async fn create_one(&self, name: &str, spec: &Value) -> Result<()> {
        let object = json!({"apiVersion": "example.com/v1", "kind": "Database", "metadata": {"name": name}, "spec": spec});
        self.databases.create(&Default::default(), &serde_json::from_value(object)?).await?;
        Ok(())
    }

    /// Returns when the objects are gone.
    pub async fn delete(&self, count: usize, operator: &Operator) -> Result<()> {
        in_a_burst(count, async |name| {
            Ok(self.databases.delete(name, &Default::default()).await.map(drop)?)
        })
        .await?;
        let first = kube::api::ListParams::default().limit(1);
        let gone = async || Ok(self.databases.list_metadata(&first).await?.items.is_empty());
        wait_until("all objects to be gone", operator, gone).await
    }

    async fn are_ready(&self, count: usize) -> Result<bool> {
        let is_ready = |object: &&DynamicObject| {
            let mut conditions = object.data["status"]["conditions"].as_array().into_iter().flatten();
            conditions.any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
        };
        Ok(self.databases.list(&Default::default()).await?.iter().filter(is_ready).count() == count)
    }

    /// Waits until all are Ready and the operator sends nothing, so that its late events count too.
    pub async fn settle(&self, count: usize, operator: &Operator) -> Result<()> {
        let mut log = self.log_from_now()?;
        let settled = async || {
            let quiet = self.requests(&std::mem::replace(&mut log, self.log_from_now()?))?.is_empty();
            Ok(quiet && self.are_ready(count).await?)
        };
        wait_until("all objects to be Ready", operator, settled).await
    }

    pub fn log_from_now(&self) -> Result<AuditLog> {
        Ok(self.plane.audit_log().starting_now()?)
    }

    /// The operator's requests in `log`, whatever their answer. Those for its Lease go by time, and are left out.
    pub fn requests(&self, log: &AuditLog) -> Result<Vec<AuditEntry>> {
        let counts =
            |entry: &AuditEntry| entry.user() == self.user.name() && entry.resource() != Some("leases");
        Ok(log.entries()?.into_iter().filter(counts).collect())
    }
}

async fn in_a_burst(count: usize, act: impl AsyncFn(&str) -> Result<()>) -> Result<()> {
    let acts = stream::iter(0..count).map(async |index| act(&format!("db-{index:05}")).await);
    acts.buffer_unordered(BURST).try_collect().await
}

/// Asks seldom, since each look takes CPU from what is measured.
pub async fn wait_until(
    what: &str,
    operator: &Operator,
    mut holds: impl AsyncFnMut() -> Result<bool>,
) -> Result<()> {
    let deadline = Instant::now() + PATIENCE;
    while Instant::now() < deadline {
        sleep(POLL).await;
        operator.ensure_running()?;
        if holds().await? {
            return Ok(());
        }
    }
    bail!("gave up waiting for {what} after {PATIENCE:?}")
}
