//! One story's object: what is done to it, and each change of its status, printed in order.

use crate::{changes, screen};
use anyhow::{Context, Result, ensure};
use kube::{
    Api,
    api::{ApiResource, DynamicObject, GroupVersionKind, Patch},
};
use kube_conditions_testkit::{ControlPlane, HistoryRecorder, ObjectVersion, eventually};
use serde_json::{Value, json};
use std::time::Duration;

pub const NAMESPACE: &str = "default";
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Stage<'a> {
    plane: &'a ControlPlane,
    kind: &'static str,
    pub name: &'static str,
    api: Api<DynamicObject>,
    recorder: HistoryRecorder,

    shown: Vec<ObjectVersion>,
}

impl<'a> Stage<'a> {
    pub async fn new(plane: &'a ControlPlane, kind: &'static str, name: &'static str) -> Result<Self> {
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("example.com", "v1", kind));
        let api = Api::namespaced_with(plane.client(), NAMESPACE, &resource);
        let recorder = HistoryRecorder::object(&api, name).await?;
        Ok(Self { plane, kind, name, api, recorder, shown: Vec::new() })
    }

    pub async fn create(&self, spec: Value) -> Result<()> {
        let object = json!({"apiVersion": "example.com/v1", "kind": self.kind, "metadata": {"name": self.name}, "spec": spec});
        self.api.create(&Default::default(), &serde_json::from_value(object)?).await?;
        Ok(())
    }

    pub async fn edit(&self, spec: Value) -> Result<()> {
        self.api.patch(self.name, &Default::default(), &Patch::Merge(json!({"spec": spec}))).await?;
        Ok(())
    }

    pub async fn wipe_conditions(&self) -> Result<()> {
        let patch = Patch::Merge(json!({"status": {"conditions": []}}));
        self.api.patch_status(self.name, &Default::default(), &patch).await?;
        Ok(())
    }

    pub async fn delete(&self) -> Result<()> {
        self.api.delete(self.name, &Default::default()).await?;
        Ok(())
    }

    /// Prints each change, up to the first version for which `holds` is true.
    pub async fn until(&mut self, what: &str, holds: impl Fn(&ObjectVersion) -> bool) -> Result<()> {
        let shown = async {
            while !holds(self.show_next(what).await?) {}
            Ok(())
        };
        tokio::time::timeout(PATIENCE, shown).await.with_context(|| format!("waited in vain for {what}"))?
    }

    /// As [`until`](Self::until), up to a status for `generation` that has all these conditions.
    pub async fn reaches(&mut self, generation: i64, conditions: &[(&str, &str)]) -> Result<()> {
        let holds = |version: &ObjectVersion| {
            version.status()["observedGeneration"] == generation
                && conditions.iter().all(|(type_, status)| version.is(type_, status))
        };
        self.until(&format!("{conditions:?} at generation {generation}"), holds).await
    }

    /// Fails unless a condition went through exactly these statuses so far.
    pub fn went(&self, type_: &str, told: &[&str]) -> Result<()> {
        let mut went: Vec<_> =
            self.shown.iter().filter_map(|it| it.condition(type_)["status"].as_str()).collect();
        went.dedup();
        ensure!(went == told, "{type_} went {went:?}, and the story says {told:?}");
        Ok(())
    }

    pub async fn kubectl_get(&self) -> Result<()> {
        let resource = format!("{}s", self.kind.to_lowercase());
        let output = self.plane.kubectl().args(["get", &resource]).output().await?;
        ensure!(output.status.success(), "kubectl failed: {}", String::from_utf8_lossy(&output.stderr));
        screen::command(&format!("kubectl get {resource}"))?;
        Ok(screen::table(&String::from_utf8_lossy(&output.stdout))?)
    }

    async fn show_next(&mut self, what: &str) -> Result<&ObjectVersion> {
        let next = || async {
            self.recorder.history_so_far().versions().get(self.shown.len()).cloned().ok_or("no change")
        };
        let version = eventually(what, PATIENCE, next).await?;
        let before = self.shown.last().map_or(&Value::Null, ObjectVersion::status);
        let at =
            version.seen_at().duration_since(self.shown.first().unwrap_or(&version).seen_at()).unsigned_abs();
        screen::write(at, &changes::between(before, version.status()))?;
        Ok(self.shown.push_mut(version))
    }
}
