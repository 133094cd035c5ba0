//! Predicates for kube's `await_condition`. They are plain functions and closures.

use serde::Serialize;

use super::{Health, ObjectView, of};

/// Holds once the object exists and is [`Healthy`](Health::Healthy) at its current generation.
///
/// A wait on this outlasts a failure. To stop at one, wait on [`is_settled`].
pub fn is_healthy<K: Serialize>() -> impl Fn(Option<&K>) -> bool + Clone {
    has_health(Health::Healthy)
}

/// Holds once the object is [`Healthy`](Health::Healthy) or has [`Failed`](Health::Failed) at its
/// current generation: when waiting longer is of no use.
///
/// ```no_run
/// use k8s_openapi::api::batch::v1::Job;
/// use kube::{Api, runtime::wait::await_condition};
/// use kube_conditions::health;
///
/// # async fn wait(jobs: Api<Job>) -> Result<(), Box<dyn std::error::Error>> {
/// if let Some(job) = await_condition(jobs, "migrate", health::is_settled()).await? {
///     println!("{}", health::of(&job));
/// }
/// # Ok(())
/// # }
/// ```
pub fn is_settled<K: Serialize>() -> impl Fn(Option<&K>) -> bool + Clone {
    |object| object.is_some_and(|object| matches!(of(object).health(), Health::Healthy | Health::Failed))
}

/// Holds once the object exists and has this health.
pub fn has_health<K: Serialize>(health: Health) -> impl Fn(Option<&K>) -> bool + Clone {
    move |object| object.is_some_and(|object| of(object).health() == health)
}

/// Holds once the condition of this type is True for the object's current generation.
///
/// An entry without a generation of its own is taken to be as old as `status.observedGeneration`.
pub fn is_condition_true<K: Serialize>(type_: &str) -> impl Fn(Option<&K>) -> bool + Clone + use<K> {
    let type_ = type_.to_owned();
    move |object| {
        let Some(object) = object.map(ObjectView::of) else { return false };
        object.condition(&type_).is_some_and(|condition| {
            let seen =
                condition.observed_generation().filter(|&seen| seen != 0).or(object.observed_generation());
            condition.is_true() && seen.zip(object.generation()).is_none_or(|(seen, current)| seen >= current)
        })
    }
}
