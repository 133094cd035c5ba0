//! A Database that the example operator has taken to Ready, on a real API server.

use anyhow::Result;
use example_operators::{
    Kind,
    database::Database,
    setup::{OPERATOR, Setup},
};
use kube::{Api, Resource, core::Request};
use kube_conditions::StatusReporter;
use kube_conditions_testkit::{ControlPlane, Wait};
use serde_json::json;
use tempfile::TempDir;

pub const NAME: &str = "orders";
pub const FINALIZER: &str = "example.com/database";

pub struct Settled {
    pub plane: ControlPlane,
    /// As the API server returns it.
    pub json: String,
}

impl Settled {
    /// The operator has stopped when this returns.
    pub async fn new() -> Result<Self> {
        let (plane, cloud) = (ControlPlane::start().await?, TempDir::new()?);
        plane.install_crd(&kube_conditions::crd::<Database>()).await?;
        let api = Api::<Database>::default_namespaced(plane.client());
        let spec = serde_json::from_value(json!({"parameterGroup": "standard", "applyMillis": 0}))?;
        api.create(&Default::default(), &Database::new(NAME, spec)).await?;

        let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
        let setup = Setup::new(plane.client(), cloud.path()).until(async { stopped.await.unwrap_or(()) });
        let ready = async {
            let _stop_when_ready = stop;
            Ok(Wait::on(&api, NAME).condition("Ready", "True").await?)
        };
        tokio::try_join!(Kind::Database.run(setup), ready)?;

        let request =
            Request::new(Database::url_path(&(), Some("default"))).get(NAME, &Default::default())?;
        Ok(Self { json: plane.client().request_text(request).await?, plane })
    }

    pub fn reporter(&self) -> StatusReporter<Database> {
        StatusReporter::new(self.plane.client(), OPERATOR)
    }
}
