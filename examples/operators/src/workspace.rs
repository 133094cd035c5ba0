//! Workspace: a real OpenTofu apply, as an operation that has no result to look up.

use crate::{
    secrets,
    setup::Setup,
    tofu::{Config, Inputs, Tofu, Variables},
};
use WorkspaceCondition::Provisioned;
use kube::{Client, CustomResource, runtime::controller::Action};
use kube_conditions::{
    CommonStatus, ConditionType, Failure, HasCommonStatus, OperationSpec, Outcome, Pass, ReconcileError,
    StatusReporter, WithReason,
};
use kube_conditions_testkit::Program;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::{sync::Arc, time::Duration};

const TIMEOUT: Duration = Duration::from_secs(3600);

#[derive(CustomResource, Serialize, Deserialize, JsonSchema, Clone, Debug, PartialEq)]
#[kube(group = "example.com", version = "v1", kind = "Workspace", namespaced, status = "WorkspaceStatus")]
#[serde(rename_all = "camelCase")]
pub struct WorkspaceSpec {
    /// The text of a `main.tf.json`.
    pub config: String,
    /// A Secret, each key of which becomes a `TF_VAR_`.
    pub variables_secret: Option<String>,
}

#[derive(ConditionType, Clone, Copy, Debug, PartialEq, Eq)]
pub enum WorkspaceCondition {
    /// The workspace's folder holds the result of a complete apply.
    #[condition(gates_ready)]
    Provisioned,
}

#[derive(HasCommonStatus, Serialize, Deserialize, JsonSchema, Clone, Debug, Default)]
pub struct WorkspaceStatus {
    #[serde(flatten)]
    pub common: CommonStatus<WorkspaceCondition>,
}

struct Context {
    client: Client,
    tofu: Tofu,
    reporter: StatusReporter<Workspace>,
}

async fn reconcile(ws: Arc<Workspace>, ctx: Arc<Context>) -> Result<Action, ReconcileError> {
    let apply = async |pass: &mut _| apply(pass, ws.clone(), ctx.clone()).await;
    let clean_up = async |pass: &mut _| Ok(clean_up(pass, ws.clone(), ctx.clone()));
    ctx.reporter.reconcile_with_cleanup(&ws, "example.com/workspace", apply, clean_up).await
}

async fn apply(
    pass: &mut Pass<Workspace>,
    ws: Arc<Workspace>,
    ctx: Arc<Context>,
) -> Result<Outcome, Failure> {
    let provisioned = ctx.tofu.is_provisioned(&ws)?;
    pass.set(Provisioned.when(provisioned, "Applied", "NotApplied"));

    let inputs = inputs(&ctx, &ws, &ws.spec).await?;
    let spec = OperationSpec::new("Apply").timeout(TIMEOUT);
    let work = async move |op| ctx.tofu.open(&ws, op).await?.apply(&inputs).await;
    // An earlier success counts for nothing once the folder that held its state is lost.
    Ok(if provisioned { pass.operation_once(spec, work) } else { pass.operation(spec, work) })
}

fn clean_up(pass: &mut Pass<Workspace>, ws: Arc<Workspace>, ctx: Arc<Context>) -> Outcome {
    pass.operation_once(OperationSpec::new("Destroy").timeout(TIMEOUT), async move |op| {
        let session = ctx.tofu.open(&ws, op).await?;
        if let Some(spec) = session.spec_to_destroy(&ws.spec)? {
            session.destroy(&inputs(&ctx, &ws, &spec).await?).await?;
        }
        session.remove()
    })
}

async fn inputs(ctx: &Context, ws: &Workspace, spec: &WorkspaceSpec) -> Result<Inputs, Failure> {
    let config = Config::parse(&spec.config).terminal("InvalidConfig")?;
    let variables = match &spec.variables_secret {
        Some(name) => secrets::read(&ctx.client, ws, name).await?,
        None => Variables::new(),
    };
    Inputs::new(config, spec.variables_secret.clone(), variables).reason("InvalidVariable")
}

pub async fn run(setup: Setup) -> anyhow::Result<()> {
    let tofu = Tofu::new(&Program::TOFU.find().await?, &setup.cloud)?;
    // Each run is a process with its own providers.
    let reporter = setup.reporter().max_operations(8).build();
    setup.controller(&reporter).run(reconcile, Context { client: setup.client, tofu, reporter }).await
}
