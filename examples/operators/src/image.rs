//! Image: three questions, three conditions, each a function of the build Jobs that exist.

use crate::secrets;
use ImageCondition::{BuildFailing, Built, UpToDate};
use k8s_openapi::api::batch::v1::Job;
use kube::{CustomResource, ResourceExt};
use kube_conditions::{
    CommonStatus, ConditionType, Failure, HasCommonStatus, Outcome, Pass, Reconciler,
    health::{self, Health},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::sync::Arc;

const IMAGE_LABEL: &str = "example.com/image-uid";
const GENERATION_LABEL: &str = "example.com/generation";

#[derive(CustomResource, Serialize, Deserialize, JsonSchema, Clone, Debug)]
#[kube(group = "example.com", version = "v1", kind = "Image", namespaced, status = "ImageStatus")]
#[serde(rename_all = "camelCase")]
pub struct ImageSpec {
    /// What to build.
    pub source: String,
    /// A Secret for pulling the builder's image.
    pub pull_secret: Option<String>,
}

#[derive(ConditionType, Clone, Copy, Debug, PartialEq, Eq)]
pub enum ImageCondition {
    /// Some image exists: a build has completed.
    #[condition(gates_ready)]
    Built,
    /// The image is this generation's.
    #[condition(column)]
    UpToDate,
    /// This generation's build has failed.
    #[condition(negative, column)]
    BuildFailing,
}

#[derive(HasCommonStatus, Serialize, Deserialize, JsonSchema, Clone, Debug, Default)]
pub struct ImageStatus {
    #[serde(flatten)]
    pub common: CommonStatus<ImageCondition>,
}

pub struct Images;

impl Reconciler for Images {
    type Kind = Image;

    async fn apply(&self, image: Arc<Image>, pass: &mut Pass<Image>) -> Result<Outcome, Failure> {
        let jobs = pass.children::<Job>().await?;
        let (current, built) = (current_build(&image, &jobs), last_built(&jobs));
        for old in jobs.iter().filter(|job| ![current, built].contains(&Some(job))) {
            pass.delete(old).await?;
        }
        if let Some(name) = &image.spec.pull_secret {
            secrets::read(pass, name).await?;
        }
        // A Job can't be changed, so one that exists is only observed. If it has failed, the pass has.
        match current {
            Some(job) => drop(pass.observe(job)),
            None => drop(pass.apply(&build_job(&image)?).await?),
        }
        Ok(Outcome::Done)
    }

    async fn set_conditions(&self, image: Arc<Image>, pass: &mut Pass<Image>) -> Result<(), Failure> {
        let jobs = pass.children::<Job>().await?;
        let (current, built) = (current_build(&image, &jobs), last_built(&jobs));
        let is_up_to_date = built.is_some() && built == current;
        let has_failed = current.is_some_and(|job| is(job, Health::Failed));
        pass.set(Built.when(built.is_some(), "BuildCompleted", "NoBuildCompleted"));
        pass.set(UpToDate.when(is_up_to_date, "CurrentBuild", "NoCurrentBuild"));
        pass.set(BuildFailing.when(has_failed, "BuildFailed", "NoFailedBuild"));
        Ok(())
    }
}

fn current_build<'a>(image: &Image, jobs: &'a [Job]) -> Option<&'a Job> {
    jobs.iter().find(|job| generation_of(job) == image.metadata.generation)
}

/// The newest build that has completed.
fn last_built(jobs: &[Job]) -> Option<&Job> {
    jobs.iter().filter(|job| is(job, Health::Healthy)).max_by_key(|job| generation_of(job))
}

pub(crate) fn generation_of(job: &Job) -> Option<i64> {
    job.labels().get(GENERATION_LABEL)?.parse().ok()
}

fn is(job: &Job, health: Health) -> bool {
    health::of(job).health() == health
}

fn build_job(image: &Image) -> serde_json::Result<Job> {
    let (uid, generation) = (image.uid().unwrap_or_default(), image.metadata.generation.unwrap_or_default());
    // A Job's name has at most 63 characters. The uid keeps it apart from a namesake's Jobs.
    let prefix = format!("{:.40}", image.name_any()).replace('.', "-");
    serde_json::from_value(json!({
        "metadata": {
            "name": format!("{prefix}-{uid:.5}-{generation}"),
            "labels": {IMAGE_LABEL: uid, GENERATION_LABEL: generation.to_string()},
        },
        "spec": {"template": {"spec": {
            "restartPolicy": "Never",
            "imagePullSecrets": image.spec.pull_secret.as_ref().map(|name| [json!({"name": name})]),
            "containers": [{"name": "build", "image": "example.com/builder", "args": ["--", image.spec.source]}],
        }}},
    }))
}
