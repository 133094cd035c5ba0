//! Site under `status-audit`.

use crate::scene::{OPERATOR, Test};
use kube_conditions_testkit::Program;
use serde_json::json;
use status_audit::{Audit, Grade};
use std::time::Duration;

#[tokio::test]
async fn site_passes_every_check() -> Test {
    if Program::KUBE_CONTROLLER_MANAGER.find_or_skip().await.is_none() {
        return Ok(());
    }
    let folder = tempfile::tempdir()?;
    let write = |name: &str, object: serde_json::Value| {
        let path = folder.path().join(name);
        std::fs::write(&path, object.to_string()).map(|()| path)
    };
    let spec = json!({"image": "web:1", "pages": {"home": "Hello"}, "expose": true, "secret": "login"});
    let site =
        json!({"apiVersion": "example.com/v1", "kind": "Site", "metadata": {"name": "shop"}, "spec": spec});
    let data = json!({"password": "correct-horse-7"});
    let secret =
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "stringData": data});
    let audit = Audit {
        crds: vec![write("crds.json", json!(example_operators::crds()))?],
        sample: write("site.json", site)?,
        with: vec![write("secret.json", secret)?],
        patience: Duration::from_secs(15),
        command: [OPERATOR, "run", "site"].map(Into::into).into(),
        ..Audit::default()
    };
    let report = audit.run().await?;
    assert!(report.outcomes().values().all(|outcome| outcome.grade == Grade::Pass), "{report}");
    Ok(())
}
