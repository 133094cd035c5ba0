//! Writes the status of StatefulSets and Jobs, on a control plane that has no kubelet to run their Pods.

use anyhow::{Context, Result};
use k8s_openapi::{
    api::{apps::v1::StatefulSet, batch::v1::Job},
    jiff::Timestamp,
};
use kube::{Api, Client, ResourceExt, api::Patch};
use serde_json::json;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Build {
    Completes,
    Fails,
}

pub struct StandIn {
    pub stateful_sets: Api<StatefulSet>,
    pub jobs: Api<Job>,
}

impl StandIn {
    pub fn new(client: &Client, namespace: &str) -> Self {
        Self {
            stateful_sets: Api::namespaced(client.clone(), namespace),
            jobs: Api::namespaced(client.clone(), namespace),
        }
    }

    /// Reports how far the rollout of a StatefulSet's present generation has come.
    pub async fn roll(&self, name: &str, updated: i32, ready: i32) -> Result<()> {
        let set = self.stateful_sets.get(name).await?;
        let replicas = set.spec.replicas.unwrap_or(1);
        let generation = set.metadata.generation.unwrap_or_default();
        let current = if updated == replicas { generation } else { generation - 1 };
        let status = json!({"status": {
            "observedGeneration": generation,
            "replicas": replicas,
            "updatedReplicas": updated,
            "currentReplicas": if updated == replicas { replicas } else { replicas - updated },
            "readyReplicas": ready,
            "availableReplicas": ready,
            "currentRevision": format!("{name}-{current}"),
            "updateRevision": format!("{name}-{generation}"),
        }});
        self.stateful_sets.patch_status(name, &Default::default(), &Patch::Merge(status)).await?;
        Ok(())
    }

    /// Ends the build Job of one generation of an Image.
    pub async fn end_build(&self, image: &str, generation: i64, build: Build) -> Result<()> {
        let is_wanted = |job: &Job| {
            job.owner_references().iter().any(|owner| owner.name == image)
                && crate::image::generation_of(job) == Some(generation)
        };
        let job = self.jobs.list(&Default::default()).await?.into_iter().find(is_wanted);
        let job = job.with_context(|| format!("the Image {image} has no Job for generation {generation}"))?;
        let now = Timestamp::now().strftime("%FT%TZ").to_string();
        // The API server accepts a final condition only beside the one that announces it.
        let conditions = |types: [&str; 2], reason: &str, message: &str| {
            types.map(|type_| json!({"type": type_, "status": "True", "reason": reason, "message": message, "lastTransitionTime": now}))
        };
        let status = match build {
            Build::Completes => {
                let message = "Reached expected number of succeeded pods";
                let conditions =
                    conditions(["SuccessCriteriaMet", "Complete"], "CompletionsReached", message);
                json!({"startTime": now, "completionTime": now, "succeeded": 1, "conditions": conditions})
            }
            Build::Fails => {
                let message = "Job has reached the specified backoff limit";
                let conditions = conditions(["FailureTarget", "Failed"], "BackoffLimitExceeded", message);
                json!({"startTime": now, "failed": 1, "conditions": conditions})
            }
        };
        let patch = Patch::Merge(json!({"status": status}));
        self.jobs.patch_status(&job.name_any(), &Default::default(), &patch).await?;
        Ok(())
    }
}
