//! The objects' users and the second writer. They reach the API server directly, one request at a time.

use super::script::{Action, Writer};
use crate::scene::{Scene, Test};
use k8s_openapi::{api::core::v1::ConfigMap, jiff::Timestamp};
use kube::{
    Api, ResourceExt,
    api::{Patch, PatchParams},
};
use serde_json::{Value, json};
use std::collections::{HashMap, VecDeque};

pub const PAUSED: &str = "kube-conditions/paused";
pub const AUDITED: &str = "example.com/Audited";

pub struct Users<'a> {
    scene: &'a Scene<'a>,
    /// What was done to each name, and when.
    pub diary: HashMap<String, Vec<String>>,
    /// The second writer's entries that the API server accepted, by uid.
    pub audits: HashMap<String, Vec<Value>>,
    /// Names and specs that wait for their predecessor to go.
    pub successors: VecDeque<(String, Value)>,
    actions: usize,
}

impl<'a> Users<'a> {
    pub fn new(scene: &'a Scene<'a>) -> Self {
        Self { scene, diary: HashMap::new(), audits: HashMap::new(), successors: VecDeque::new(), actions: 0 }
    }

    pub async fn act(&mut self, name: &str, action: &Action) -> Test {
        self.actions += 1;
        self.note(name, format!("{action:?}"));
        let scene = self.scene;
        let annotate =
            |key: &str, value: Value| scene.patch(name, json!({"metadata": {"annotations": {key: value}}}));
        let done = match action {
            Action::Put(spec) => put(scene, name, spec).await,
            Action::Delete => scene.delete(name).await,
            Action::Recreate(spec) => {
                self.successors.retain(|(waiting, _)| waiting != name);
                self.successors.push_back((name.into(), spec.clone()));
                scene.delete(name).await
            }
            Action::Pause => annotate(PAUSED, "true".into()).await,
            Action::Resume => annotate(PAUSED, Value::Null).await,
            Action::Retry => annotate("kube-conditions/retry", self.actions.to_string().into()).await,
            Action::DeleteChild => {
                let children = Api::<ConfigMap>::namespaced(scene.client.clone(), &scene.namespace);
                children.delete(name, &Default::default()).await.map(drop).map_err(Into::into)
            }
            Action::Audit(writer) => self.audit(name, *writer).await,
        };
        ignoring_absence(done)
    }

    /// Tries the successor that has waited longest.
    pub async fn create_a_successor(&mut self) -> Test {
        let Some((name, spec)) = self.successors.pop_front() else { return Ok(()) };
        let Some(existing) = self.scene.api.get_metadata_opt(&name).await? else {
            self.note(&name, "created again".into());
            return self.scene.create(&name, spec).await;
        };
        // Otherwise a later step has created it.
        if existing.metadata.deletion_timestamp.is_some() {
            self.successors.push_back((name, spec));
        }
        Ok(())
    }

    async fn audit(&mut self, name: &str, writer: Writer) -> Test {
        let entry = json!({
            "type": AUDITED, "status": "True", "reason": "Passed", "message": format!("audit {}", self.actions),
            "lastTransitionTime": "2026-01-01T00:00:00Z", "observedGeneration": 1,
        });
        let stored = match writer {
            Writer::Apply => {
                let object = json!({"apiVersion": "example.com/v1", "kind": "Database", "status": {"conditions": [entry]}});
                self.scene
                    .api
                    .patch_status(name, &PatchParams::apply("auditor").force(), &Patch::Apply(object))
                    .await?
            }
            Writer::LockedMerge => self.scene.set_foreign(name, &entry).await?,
        };
        self.audits.entry(stored.uid().unwrap_or_default()).or_default().push(entry);
        Ok(())
    }

    fn note(&mut self, name: &str, what: String) {
        self.diary.entry(name.into()).or_default().push(stamped(&what));
    }
}

/// Edits the spec, or creates the object if there is none.
pub async fn put(scene: &Scene<'_>, name: &str, spec: &Value) -> Test {
    match scene.edit(name, spec.clone()).await {
        Err(error) if code(&error) == Some(404) => scene.create(name, spec.clone()).await,
        edited => edited,
    }
}

pub fn ignoring_absence(done: Test) -> Test {
    done.or_else(|error| if code(&error) == Some(404) { Ok(()) } else { Err(error) })
}

/// With the time, as a history prints it.
pub fn stamped(what: &str) -> String {
    format!("{} {what}", Timestamp::now().strftime("%H:%M:%S%.3f"))
}

fn code(error: &anyhow::Error) -> Option<u16> {
    match error.downcast_ref()? {
        kube::Error::Api(status) => Some(status.code),
        _ => None,
    }
}
