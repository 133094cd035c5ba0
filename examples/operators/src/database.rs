//! Database: slow calls to a cloud, as long operations.

use crate::{cloud::Cloud, secrets, setup::Setup};
use DatabaseCondition::Available;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Client, CustomResource, api::ObjectMeta, runtime::controller::Action};
use kube_conditions::{
    CommonStatus, ConditionType, Failure, HasCommonStatus, Outcome, Pass, ReconcileError, StatusReporter,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

#[derive(CustomResource, Serialize, Deserialize, JsonSchema, Clone, Debug)]
#[kube(group = "example.com", version = "v1", kind = "Database", namespaced, status = "DatabaseStatus")]
#[serde(rename_all = "camelCase")]
pub struct DatabaseSpec {
    /// The instance's settings.
    pub parameter_group: String,
    /// A Secret with the key `password`.
    pub password_secret: Option<String>,
    /// How long the simulated cloud takes for an apply: 2000 by default.
    pub apply_millis: Option<u64>,
}

#[derive(ConditionType, Clone, Copy, Debug, PartialEq, Eq)]
pub enum DatabaseCondition {
    /// The instance accepts connections.
    #[condition(gates_ready)]
    Available,
}

#[derive(HasCommonStatus, Serialize, Deserialize, JsonSchema, Clone, Debug, Default)]
pub struct DatabaseStatus {
    #[serde(flatten)]
    pub common: CommonStatus<DatabaseCondition>,
    /// Where to connect.
    pub endpoint: Option<String>,
}

struct Context {
    client: Client,
    cloud: Cloud,
    reporter: StatusReporter<Database>,
}

async fn reconcile(db: Arc<Database>, ctx: Arc<Context>) -> Result<Action, ReconcileError> {
    let apply = async |pass: &mut _| apply(pass, db.clone(), ctx.clone()).await;
    let clean_up = async |pass: &mut _| clean_up(pass, db.clone(), ctx.clone());
    ctx.reporter.reconcile_with_cleanup(&db, "example.com/database", apply, clean_up).await
}

async fn apply(pass: &mut Pass<Database>, db: Arc<Database>, ctx: Arc<Context>) -> Result<Outcome, Failure> {
    let password = match &db.spec.password_secret {
        Some(name) => secrets::text(&ctx.client, &*db, name, "password").await?,
        None => String::new(),
    };
    pass.redact(&password);
    pass.apply(&config_map(&db)).await?;

    let instance = ctx.cloud.describe(&db)?;
    pass.set(Available.when(instance.is_some(), "Running", "NotCreated"));
    pass.status_mut().endpoint = instance.as_ref().map(|instance| instance.endpoint.clone());
    if instance.is_some_and(|instance| instance.parameter_group == db.spec.parameter_group) {
        return Ok(Outcome::Done);
    }
    Ok(pass.operation("Apply", async move |op| Ok(ctx.cloud.apply(&db, &password, op.id()).await?)))
}

fn clean_up(pass: &mut Pass<Database>, db: Arc<Database>, ctx: Arc<Context>) -> Result<Outcome, Failure> {
    Ok(pass.operation_once("Delete", async move |op| Ok(ctx.cloud.delete(&db, op.id())?)))
}

fn config_map(db: &Database) -> ConfigMap {
    ConfigMap {
        metadata: ObjectMeta { name: db.metadata.name.clone(), ..ObjectMeta::default() },
        data: Some([("parameterGroup".into(), db.spec.parameter_group.clone())].into()),
        ..ConfigMap::default()
    }
}

pub async fn run(setup: Setup) -> anyhow::Result<()> {
    let reporter = setup.reporter().build();
    let controller = setup.controller(&reporter).owns::<ConfigMap>();
    controller
        .run(reconcile, Context { cloud: Cloud::open(setup.cloud)?, client: setup.client, reporter })
        .await
}
