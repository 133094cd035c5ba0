//! Leader election: of the processes that share a Lease, one works.

use super::{Environment, OperatorError};
use crate::{
    cache::{ObjectName, explain},
    store::fence::Fence,
};
use k8s_openapi::{api::coordination::v1::Lease, jiff::Timestamp};
use kube::{
    Api,
    api::{ApiResource, Patch, PatchParams},
};
use kube_lease_manager::{LeaseManager, LeaseManagerBuilder, LeaseManagerError};
use std::time::Duration;
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;

const LEASE_SECONDS: u64 = 15;
const RENEWAL_SECONDS: u64 = 3;
/// After the last renewal. The rest of the Lease's time allows for requests that are on their way, and for clocks that differ.
const GIVE_UP_AFTER: Duration = Duration::from_secs(12);
const LOOK_EVERY: Duration = Duration::from_secs(1);
const RELEASE_PATIENCE: Duration = Duration::from_secs(1);

/// A Lease that this process holds, and the task that renews it.
///
/// `kube-lease-manager` reports a loss only once the API server tells it, so a leader that is cut off
/// would work on. This reads the Lease itself, and keeps a deadline from the last renewal that it saw.
pub(super) struct HeldLease {
    candidate: Candidate,
    fence: Fence,
    /// Dropping it releases the Lease.
    leads: watch::Receiver<bool>,
    renewer: AbortOnDropHandle<Result<LeaseManager, LeaseManagerError>>,
}

/// Which Lease this process wants, and under which identity.
struct Candidate {
    api: Api<Lease>,
    name: String,
    /// For messages.
    title: String,
    identity: String,
}

/// Waits until this process holds the Lease.
pub(super) async fn acquire(environment: &Environment, name: ObjectName) -> HeldLease {
    let Environment { client, options, problems, .. } = environment;
    let namespace = match (name.namespace, options.namespaces.as_slice()) {
        (Some(namespace), _) => namespace,
        (None, [only]) => only.clone(),
        (None, _) => client.default_namespace().to_owned(),
    };
    let host = std::env::var("HOSTNAME").unwrap_or_else(|_| options.name.clone());
    let candidate = Candidate {
        api: Api::namespaced(client.clone(), &namespace),
        title: format!("the Lease {namespace}/{}", name.name),
        identity: format!("{host}-{:08x}", uuid::Uuid::new_v4().as_fields().0),
        name: name.name,
    };
    loop {
        let builder = LeaseManagerBuilder::new(client.clone(), &candidate.name)
            .with_namespace(&namespace)
            .with_identity(&candidate.identity)
            .with_duration(LEASE_SECONDS)
            .with_grace(LEASE_SECONDS - RENEWAL_SECONDS);
        match candidate.manager(builder).await {
            Ok(manager) => {
                problems.clear(&candidate.title);
                let (mut leads, renewer) = manager.watch().await;
                let renewer = AbortOnDropHandle::new(renewer);
                tracing::info!("waiting for {}", candidate.title);
                if leads.wait_for(|leads| *leads).await.is_ok()
                    && let Some(left) = candidate.time_left(GIVE_UP_AFTER).await
                {
                    tracing::info!("holding {} as {}", candidate.title, candidate.identity);
                    return HeldLease { candidate, fence: Fence::open_for(left), leads, renewer };
                }
            }
            Err((problem, detail)) => {
                problems.set(&candidate.title, format!("{problem}. The operator waits for that"), &detail)
            }
        }
        sleep(LOOK_EVERY * 2).await;
    }
}

impl Candidate {
    /// The error is the cause with its cure, and the server's words.
    async fn manager(&self, builder: LeaseManagerBuilder) -> Result<LeaseManager, (String, String)> {
        let cure = "the operator needs `get`, `create` and `patch` on `leases` in the API group \"coordination.k8s.io\"";
        let manager = builder.build().await.map_err(|error| {
            (format!("failed to read or create {}: {cure}", self.title), error.to_string())
        })?;
        // Without this right, the manager would try in vain for ever, and look like a standby.
        let nothing = Patch::Merge(serde_json::json!({}));
        match self.api.patch(&self.name, &PatchParams::default().dry_run(), &nothing).await {
            Ok(_) => Ok(manager),
            Err(error) => {
                Err((explain(&ApiResource::erase::<Lease>(&()), "patch", &error), error.to_string()))
            }
        }
    }

    /// How long we may still work. `None` if another holds the Lease, or it can't be read within `patience`.
    async fn time_left(&self, patience: Duration) -> Option<Duration> {
        let read = async {
            loop {
                match self.api.get_opt(&self.name).await {
                    Ok(lease) => return lease,
                    Err(_) => sleep(LOOK_EVERY).await,
                }
            }
        };
        let spec = timeout(patience, read).await.ok()??.spec?;
        let renewed = spec.renew_time.filter(|_| spec.holder_identity.as_ref() == Some(&self.identity))?;
        GIVE_UP_AFTER.checked_sub(Timestamp::now().duration_since(renewed.0).try_into().unwrap_or_default())
    }
}

impl HeldLease {
    pub(super) fn fence(&self) -> Fence {
        self.fence.clone()
    }

    /// Runs `work`, and then releases the Lease: only then, since operations run on through a shutdown.
    pub(super) async fn hold_during(
        self,
        work: impl Future<Output = Result<(), OperatorError>>,
    ) -> Result<(), OperatorError> {
        let ended = tokio::select! {
            biased;
            () = self.lost() => {
                self.fence.move_to(Duration::ZERO);
                return Err(OperatorError::new(format!("lost {}, so all work has stopped: let the process restart", self.candidate.title)));
            }
            ended = work => ended,
        };
        drop(self.leads);
        timeout(RELEASE_PATIENCE, self.renewer).await.ok();
        ended
    }

    async fn lost(&self) {
        let mut patience = GIVE_UP_AFTER;
        while let Some(left) =
            self.candidate.time_left(patience).await.filter(|left| self.fence.move_to(*left))
        {
            sleep(LOOK_EVERY.min(left)).await;
            patience = left.saturating_sub(LOOK_EVERY);
        }
    }
}
