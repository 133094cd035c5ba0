//! Migration: work that must not run twice.

use crate::cloud::Cloud;
use kube::{CustomResource, ResourceExt};
use kube_conditions::{
    CommonStatus, Failure, OperationHandle, OperationSpec, Outcome, Pass, Reconciler, StatusReporterBuilder,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::{sync::Arc, time::Duration};

#[derive(CustomResource, Serialize, Deserialize, JsonSchema, Clone, Debug)]
#[kube(group = "example.com", version = "v1", kind = "Migration", namespaced, status = "CommonStatus")]
#[serde(rename_all = "camelCase")]
pub struct MigrationSpec {
    /// How many steps there are: 4 by default. Another number is another migration, which runs from its first step.
    pub steps: Option<u32>,
    /// How long each takes: 500 by default.
    pub step_millis: Option<u64>,
    /// Gives up after this long. Never, by default.
    pub timeout_millis: Option<u64>,
    /// Stops between two steps if the spec changes or the object is deleted.
    pub cancel_on_change: Option<bool>,
    /// Whether the operator leaves it alone.
    pub suspend: Option<bool>,
}

pub struct Migrations {
    pub cloud: Cloud,
}

impl Reconciler for Migrations {
    type Kind = Migration;

    async fn apply(&self, migration: Arc<Migration>, pass: &mut Pass<Migration>) -> Result<Outcome, Failure> {
        let cloud = self.cloud.clone();
        Ok(pass
            .operation_once(options(&migration.spec), async move |op| migrate(&migration, &cloud, op).await))
    }

    fn configure(&self, builder: StatusReporterBuilder<Migration>) -> StatusReporterBuilder<Migration> {
        builder.pause_when("spec.suspend", |migration| migration.spec.suspend == Some(true))
    }
}

fn options(spec: &MigrationSpec) -> OperationSpec {
    let mut options = OperationSpec::new("Migrate").unsafe_to_repeat(spec.steps.unwrap_or(4));
    if let Some(millis) = spec.timeout_millis {
        options = options.timeout(Duration::from_millis(millis));
    }
    if spec.cancel_on_change == Some(true) {
        options = options.cancel_on_change();
    }
    options
}

async fn migrate(
    migration: &Migration,
    cloud: &Cloud,
    op: OperationHandle<CommonStatus>,
) -> Result<(), Failure> {
    let first = op.last_checkpoint().map_or(Ok(0), str::parse)?;
    for step in first..migration.spec.steps.unwrap_or(4) {
        if migration.spec.cancel_on_change == Some(true) && op.is_cancelled() {
            return Err("stopped".into());
        }
        cloud.log("step", &migration.name_any(), op.id(), &step.to_string())?;
        tokio::time::sleep(Duration::from_millis(migration.spec.step_millis.unwrap_or(500))).await;
        op.checkpoint((step + 1).to_string()).await?;
    }
    Ok(())
}
