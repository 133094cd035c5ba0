//! Leader election: of the processes that share a Lease, one works.

use anyhow::{Context, bail};
use example_operators::setup::Setup;
use k8s_openapi::{
    api::coordination::v1::Lease,
    jiff::{SignedDuration, Timestamp},
};
use kube::Api;
use kube_lease_manager::LeaseManagerBuilder;
use std::time::Duration;
use tokio::time::{sleep, timeout};

const LEASE_SECONDS: u64 = 15;
const RENEWAL_SECONDS: u64 = 3;
/// After the last renewal. The rest of the lease allows for exiting, and for clocks that differ.
const GIVE_UP_AFTER: Duration = Duration::from_secs(12);
const LOOK_EVERY: Duration = Duration::from_secs(1);
const RELEASE_PATIENCE: Duration = Duration::from_secs(1);

/// Waits for the Lease, and runs `work` while it is held. Losing it is an error, so that the
/// process exits, and its operations end with it.
pub async fn lead(
    setup: &Setup,
    name: &str,
    work: impl Future<Output = anyhow::Result<()>>,
) -> anyhow::Result<()> {
    let namespace = setup.namespace.as_deref().unwrap_or(setup.client.default_namespace());
    let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "example-operator".into());
    let identity = format!("{host}-{:08x}", fastrand::u32(..));
    let manager = LeaseManagerBuilder::new(setup.client.clone(), name)
        .with_namespace(namespace)
        .with_identity(&identity)
        .with_duration(LEASE_SECONDS)
        .with_grace(LEASE_SECONDS - RENEWAL_SECONDS);
    let (api, lease) =
        (Api::namespaced(setup.client.clone(), namespace), format!("the Lease {namespace}/{name}"));

    let elected = async {
        let manager = manager.build().await.with_context(|| format!("failed to read or create {lease}"))?;
        let (mut leads, renewer) = manager.watch().await;
        tracing::info!("waiting for {lease}");
        leads.wait_for(|leads| *leads).await?;
        anyhow::Ok((leads, renewer))
    };
    let (leads, renewer) = tokio::select! {
        elected = elected => elected?,
        () = setup.stop.clone() => return Ok(()),
    };
    tracing::info!("holding {lease} as {identity}");
    let worked = tokio::select! {
        biased;
        () = lost(&api, name, &identity) => bail!("lost {lease}"),
        worked = work => worked,
    };
    // This releases the Lease: only now, since operations run on through a graceful shutdown.
    drop(leads);
    timeout(RELEASE_PATIENCE, renewer).await.ok();
    worked
}

/// The manager reports a loss only once the API server tells it, so a leader that is cut off would work on.
async fn lost(api: &Api<Lease>, name: &str, identity: &str) {
    let read = async || loop {
        sleep(LOOK_EVERY).await;
        if let Ok(lease) = api.get_opt(name).await {
            return lease;
        }
    };
    let mut left = Some(GIVE_UP_AFTER);
    while let Some(patience) = left {
        let lease = timeout(patience, read()).await.ok().flatten();
        left = lease.and_then(|lease| time_left(&lease, identity, Timestamp::now()));
    }
}

fn time_left(lease: &Lease, identity: &str, now: Timestamp) -> Option<Duration> {
    let spec = lease.spec.as_ref().filter(|spec| spec.holder_identity.as_deref() == Some(identity))?;
    let age = now.duration_since(spec.renew_time.as_ref()?.0).max(SignedDuration::ZERO);
    GIVE_UP_AFTER.checked_sub(age.unsigned_abs())
}
