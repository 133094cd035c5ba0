//! Workspace: a real OpenTofu apply, as an operation that has no result to look up.

use crate::{
    secrets,
    tofu::{Config, Inputs, Tofu, Variables},
};
use WorkspaceCondition::Provisioned;
use kube::{Client, CustomResource};
use kube_conditions::{
    CommonStatus, ConditionType, Failure, HasCommonStatus, OperationSpec, Outcome, Pass, Reconciler,
    StatusReporterBuilder, WithReason,
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::{path::Path, sync::Arc, time::Duration};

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

#[derive(Clone)]
pub struct Workspaces {
    client: Client,
    tofu: Arc<Tofu>,
}

impl Reconciler for Workspaces {
    type Kind = Workspace;
    const FINALIZER: Option<&str> = Some("example.com/workspace");

    async fn apply(&self, ws: Arc<Workspace>, pass: &mut Pass<Workspace>) -> Result<Outcome, Failure> {
        let provisioned = self.tofu.is_provisioned(&ws)?;
        let (inputs, tofu) = (self.inputs(&ws, &ws.spec, None).await?, self.tofu.clone());
        let spec = OperationSpec::new("Apply").timeout(TIMEOUT);
        let work = async move |op| tofu.open(&ws, op).await?.apply(&inputs).await;
        // An earlier success counts for nothing once the folder that held its state is lost.
        Ok(if provisioned { pass.operation_once(spec, work) } else { pass.operation(spec, work) })
    }

    async fn set_conditions(&self, ws: Arc<Workspace>, pass: &mut Pass<Workspace>) -> Result<(), Failure> {
        pass.set(Provisioned.when(self.tofu.is_provisioned(&ws)?, "Applied", "NotApplied"));
        Ok(())
    }

    async fn clean_up(&self, ws: Arc<Workspace>, pass: &mut Pass<Workspace>) -> Result<Outcome, Failure> {
        let this = self.clone();
        Ok(pass.operation_once(OperationSpec::new("Destroy").timeout(TIMEOUT), async move |op| {
            let session = this.tofu.open(&ws, op).await?;
            if let Some(spec) = session.spec_to_destroy(&ws.spec)? {
                // The deletion of a namespace may take the Secret first, and then nobody can make it again.
                let remembered = session.last_variables(&spec)?;
                session.destroy(&this.inputs(&ws, &spec, remembered).await?).await?;
            }
            session.remove()
        }))
    }

    fn configure(&self, builder: StatusReporterBuilder<Workspace>) -> StatusReporterBuilder<Workspace> {
        // Each run is a process with its own providers.
        builder.max_operations(8)
    }
}

impl Workspaces {
    /// Runs the OpenTofu at `program`, and keeps the workspaces' state under `folder`.
    pub fn new(client: Client, program: &Path, folder: &Path) -> std::io::Result<Self> {
        Ok(Self { client, tofu: Arc::new(Tofu::new(program, folder)?) })
    }

    /// `if_missing` stands in for a Secret that is gone.
    async fn inputs(
        &self,
        ws: &Workspace,
        spec: &WorkspaceSpec,
        if_missing: Option<Variables>,
    ) -> Result<Inputs, Failure> {
        let config = Config::parse(&spec.config).terminal("InvalidConfig")?;
        let variables = match &spec.variables_secret {
            Some(name) => secrets::fetch(&self.client, ws, name)
                .await?
                .or(if_missing)
                .ok_or_else(|| secrets::missing(name))?,
            None => Variables::new(),
        };
        Inputs::new(config, spec.variables_secret.clone(), variables).reason("InvalidVariable")
    }
}
