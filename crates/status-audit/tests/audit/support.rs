//! The shared control plane, and audits of Widgets on it.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Result;
use kube_conditions_testkit::{ControlPlane, Program};
use serde_json::{Value, json};
use status_audit::{Audit, Report};
use tempfile::TempDir;
use tokio::sync::OnceCell;

use crate::widgets::{FAULT, NAME};

pub(crate) fn file(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/audit/files").join(name)
}

/// Whether an audit can run here. If not, the test says that it is skipped.
pub(crate) async fn can_audit() -> bool {
    Program::KUBE_CONTROLLER_MANAGER.find_or_skip().await.is_some()
}

/// An audit, and the folder of its sample.
pub(crate) struct Case {
    pub(crate) audit: Audit,
    pub(crate) folder: TempDir,
}

impl Case {
    /// Of a Widget whose operator has `fault`. No other test may use that word.
    pub(crate) fn new(fault: &str) -> Result<Self> {
        let (folder, name) = (TempDir::new()?, format!("widget-{fault}"));
        let mut command =
            vec!["env".into(), format!("{FAULT}={fault}").into(), format!("{NAME}={name}").into()];
        command.push(std::env::current_exe()?.into());
        command.extend(["--exact", "widgets::operator", "--ignored", "--nocapture"].map(Into::into));
        let audit = Audit {
            crds: vec![file("crd.yaml")],
            sample: folder.path().join("sample.json"),
            with: vec![file("secret.yaml")],
            patience: Duration::from_secs(2),
            command,
            ..Audit::default()
        };
        let case = Self { audit, folder };
        case.set_sample(&widget(&name, json!({"image": "web:1"})))?;
        Ok(case)
    }

    pub(crate) fn set_sample(&self, sample: &Value) -> Result<()> {
        Ok(std::fs::write(&self.audit.sample, sample.to_string())?)
    }

    pub(crate) async fn run(&self) -> Result<Report> {
        static PLANE: OnceCell<ControlPlane> = OnceCell::const_new();
        let start = async || {
            let mut plane = ControlPlane::start().await?;
            plane.install_crd(&serde_saphyr::from_str(include_str!("files/crd.yaml"))?).await?;
            plane.start_controller_manager().await?;
            anyhow::Ok(plane)
        };
        self.audit.run_on(PLANE.get_or_try_init(start).await?).await
    }
}

pub(crate) fn widget(name: &str, spec: Value) -> Value {
    json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": name}, "spec": spec})
}

#[track_caller]
pub(crate) fn assert_contains(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}
