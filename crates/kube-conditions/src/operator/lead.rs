//! An operator's life: it checks that it can work, waits for the Lease, works, and gives the Lease up.

use super::{
    election::{Candidate, Election, LeaseTiming, default_name},
    environment::{Environment, Part},
    error::OperatorError,
    server::{Phase, Readiness},
};
use crate::{
    cache::ObjectName,
    store::{Backend, fence::Fence, lock},
};
use futures::future::join_all;
use std::{sync::Arc, time::Duration};
use tokio::{task::JoinSet, time::Instant};

/// Which Lease an operator works under.
pub(super) enum LeaseChoice {
    Default,
    Named(ObjectName),
    None,
}

pub(super) fn candidate(
    environment: &Environment,
    choice: LeaseChoice,
    timing: LeaseTiming,
    parts: &[Box<dyn Part>],
) -> Option<Candidate> {
    let Environment { client, options, .. } = environment;
    let ObjectName { namespace, name } = match choice {
        LeaseChoice::Default => {
            default_name(&options.name, &options.namespaces, options.labels.as_deref()).into()
        }
        LeaseChoice::Named(name) => name,
        LeaseChoice::None => return None,
    };
    let namespace = match (namespace, options.namespaces.as_slice()) {
        (Some(namespace), _) => namespace,
        (None, [only]) => only.clone(),
        (None, _) => client.default_namespace().to_owned(),
    };
    let host = std::env::var("HOSTNAME").unwrap_or_else(|_| options.name.clone());
    let identity = format!("{host}-{:08x}", uuid::Uuid::new_v4().as_fields().0);
    let kinds =
        parts.iter().filter_map(|part| part.kind()).map(|kind| format!("{}.{}", kind.kind, kind.group));
    let election = Election::new(identity, kinds.collect(), timing, Instant::now());
    Some(Candidate::new(
        Arc::new(Backend::new(client.clone(), options.name.clone())),
        namespace,
        name,
        election,
    ))
}

pub(super) async fn lead_and_work(
    environment: &Arc<Environment>,
    candidate: Option<Candidate>,
    parts: Vec<Box<dyn Part>>,
    readiness: &Readiness,
) -> Result<(), OperatorError> {
    let checks = join_all(parts.iter().map(|part| part.check(environment)).collect::<Vec<_>>());
    if environment.stop.run_until_cancelled(checks).await.is_none() {
        return Ok(());
    }
    let Some(mut candidate) = candidate else {
        return work(environment, parts, &Fence::default(), readiness).await;
    };
    let elected =
        environment.stop.run_until_cancelled(stand_by(environment, &mut candidate, readiness)).await;
    let mut ended = Ok(());
    if let Some(until) = elected {
        let left = |until: Instant| until.saturating_duration_since(Instant::now());
        let fence = Fence::open_for(left(until));
        let worked = tokio::select! {
            biased;
            () = candidate.renew(until, |until| fence.move_to(left(until))) => None,
            ended = work(environment, parts, &fence, readiness) => Some(ended),
        };
        // An operation that has outlived the shutdown must not run beside the next leader.
        fence.move_to(Duration::ZERO);
        ended = worked.ok_or_else(|| {
            OperatorError::new(format!("lost {candidate}, so all work has stopped: let the process restart"))
        })?;
    }
    candidate.release().await;
    ended
}

async fn stand_by(environment: &Environment, candidate: &mut Candidate, readiness: &Readiness) -> Instant {
    let (subject, problems) = (candidate.to_string(), &environment.problems);
    let until = candidate
        .acquire(|problem| match problem {
            Some((problem, detail)) => {
                problems.set(&subject, format!("{problem}. The operator waits for that"), &detail);
            }
            None => {
                problems.clear(&subject);
                *lock(&readiness.phase) = Phase::Standby;
            }
        })
        .await;
    problems.clear(&subject);
    until
}

async fn work(
    environment: &Arc<Environment>,
    parts: Vec<Box<dyn Part>>,
    fence: &Fence,
    readiness: &Readiness,
) -> Result<(), OperatorError> {
    *lock(&readiness.phase) = Phase::Working;
    // Spawned rather than joined here: on the main thread, each event would cost a wake-up from a worker thread.
    let mut running: JoinSet<_> = parts.into_iter().map(|part| part.start(environment, fence)).collect();
    let mut ended = Ok(());
    while let Some(joined) = running.join_next().await {
        let result =
            joined.unwrap_or_else(|error| Err(OperatorError::caused_by("a controller panicked", error)));
        ended = ended.and(result.inspect_err(|_| environment.stop.cancel()));
    }
    ended
}
