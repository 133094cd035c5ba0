//! Database: slow calls to a cloud, as long operations.

use crate::{cloud::Cloud, secrets};
use DatabaseCondition::Available;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{CustomResource, api::ObjectMeta};
use kube_conditions::{CommonStatus, ConditionType, Failure, HasCommonStatus, Outcome, Pass, Reconciler};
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

pub struct Databases {
    pub cloud: Cloud,
}

impl Reconciler for Databases {
    type Kind = Database;
    const FINALIZER: Option<&str> = Some("example.com/database");

    async fn apply(&self, db: Arc<Database>, pass: &mut Pass<Database>) -> Result<Outcome, Failure> {
        let password = match &db.spec.password_secret {
            Some(name) => secrets::text(pass, name, "password").await?,
            None => String::new(),
        };
        pass.redact(&password);
        pass.apply(&config_map(&db)).await?;

        let instance = self.cloud.describe(&db)?;
        if instance.is_some_and(|instance| instance.parameter_group == db.spec.parameter_group) {
            return Ok(Outcome::Done);
        }
        let cloud = self.cloud.clone();
        Ok(pass.operation("Apply", async move |op| Ok(cloud.apply(&db, &password, op.id()).await?)))
    }

    async fn set_conditions(&self, db: Arc<Database>, pass: &mut Pass<Database>) -> Result<(), Failure> {
        let instance = self.cloud.describe(&db)?;
        pass.set(Available.when(instance.is_some(), "Running", "NotCreated"));
        pass.status_mut().endpoint = instance.map(|instance| instance.endpoint);
        Ok(())
    }

    async fn clean_up(&self, db: Arc<Database>, pass: &mut Pass<Database>) -> Result<Outcome, Failure> {
        let cloud = self.cloud.clone();
        Ok(pass.operation_once("Delete", async move |op| Ok(cloud.delete(&db, op.id())?)))
    }
}

fn config_map(db: &Database) -> ConfigMap {
    ConfigMap {
        metadata: ObjectMeta { name: db.metadata.name.clone(), ..ObjectMeta::default() },
        data: Some([("parameterGroup".into(), db.spec.parameter_group.clone())].into()),
        ..ConfigMap::default()
    }
}
