//! One process's requests about the Lease, and their timing.

use super::state::{Claim, Election};
use crate::{
    cache::explain,
    store::{Backend, api},
};
use k8s_openapi::api::coordination::v1::Lease;
use kube::{
    api::{ApiResource, GetParams, Patch, PatchParams, PostParams},
    core::{Request, Status, request},
};
use serde_json::{Value, json};
use std::{fmt, sync::Arc, time::Duration};
use tokio::time::{Instant, sleep_until, timeout, timeout_at};

const RELEASE_TIMEOUT: Duration = Duration::from_secs(2);

/// A process that wants a Lease, or holds it.
pub(crate) struct Candidate {
    backend: Arc<Backend>,
    namespace: String,
    name: String,
    election: Election,
    /// It has sent a claim, which may have taken effect whatever the reply.
    has_claimed: bool,
}

/// What came of one try.
enum Standing {
    /// It holds the Lease, and may work until then.
    Leader(Instant),
    /// Another process may work until then.
    Standby(Instant),
}

impl Candidate {
    pub(crate) fn new(backend: Arc<Backend>, namespace: String, name: String, election: Election) -> Self {
        Self { backend, namespace, name, election, has_claimed: false }
    }

    /// Waits until this process holds the Lease, and gives the time until which it may work.
    ///
    /// `report` is called after each unsuccessful try: with advice and the error's text, or with `None` if
    /// another process holds the Lease.
    pub(crate) async fn acquire(&mut self, mut report: impl FnMut(Option<(String, String)>)) -> Instant {
        let (mut may_patch, mut logged_holder) = (false, None);
        loop {
            let mut next_try = Instant::now() + self.election.timing.retry_period;
            let tried = async {
                if !may_patch {
                    self.check_right_to_patch().await?;
                    may_patch = true;
                }
                self.claim().await
            };
            match tried.await {
                Ok(Standing::Leader(until)) => {
                    tracing::info!("holding {self} as {}", self.election.identity);
                    return until;
                }
                Ok(Standing::Standby(until)) => {
                    next_try = next_try.min(until);
                    let holder = self.election.holder().unwrap_or_default();
                    if logged_holder.replace(holder.to_owned()).as_deref() != Some(holder) {
                        self.log_waiting(holder);
                    }
                    report(None);
                }
                Err(kube::Error::Api(status)) if status.code == 409 => {}
                Err(error) => report(Some((self.explain(&error), error.to_string()))),
            }
            sleep_until(next_try).await;
        }
    }

    fn log_waiting(&self, holder: &str) {
        tracing::info!(holder, "waiting for {self}");
        if let Some(kinds) = self.election.other_kinds() {
            tracing::warn!(
                holder,
                kinds,
                "the holder of {self} reconciles other kinds than this process, which does nothing meanwhile. \
                 If two programs share one name, give each a Lease of its own with `lease()`"
            );
        }
    }

    /// Renews the Lease, and returns once it is lost. `extend` is told each new deadline, and says whether that is in time.
    pub(crate) async fn renew(&mut self, mut until: Instant, mut extend: impl FnMut(Instant) -> bool) {
        let timing = self.election.timing;
        let mut tried_at = until - timing.renew_deadline;
        loop {
            sleep_until(until.min(tried_at + timing.retry_period)).await;
            tried_at = Instant::now();
            if tried_at >= until {
                return;
            }
            until = match timeout_at(until, self.claim()).await {
                Ok(Ok(Standing::Leader(until))) => until,
                // The Lease went with its namespace, so no rival can have it, and the objects there need their clean-up.
                Ok(Err(kube::Error::Api(status))) if is_namespace_terminating(&status) => {
                    tried_at + timing.renew_deadline
                }
                Ok(Err(error)) => {
                    tracing::warn!(%error, "failed to renew {self}");
                    continue;
                }
                Ok(Ok(Standing::Standby(_))) | Err(_) => return,
            };
            if !extend(until) {
                return;
            }
        }
    }

    /// Gives the Lease up if this process has it. If that fails, it runs out.
    pub(crate) async fn release(&mut self) {
        if !self.has_claimed {
            return;
        }
        let release = async {
            // A claim that was still on its way may come between the read and the write.
            for _ in 0..2 {
                self.read().await.ok()?;
                let patch = self.election.release(self.backend.clock.now().at)?;
                if self.patch(self.patch_params(), patch).await.is_ok() {
                    break;
                }
            }
            Some(())
        };
        timeout(RELEASE_TIMEOUT, release).await.ok();
    }

    fn explain(&self, error: &kube::Error) -> String {
        let cure = match error {
            kube::Error::Api(status) if status.code == 404 || is_namespace_terminating(status) => {
                "its namespace is missing or being deleted. Name another with `lease((namespace, name))`"
            }
            kube::Error::Api(status) if status.code == 403 => {
                "the operator needs `get`, `create` and `patch` on `leases` in the API group \"coordination.k8s.io\". \
                 Grant those, or call `without_lease()` if two of its processes never run at once"
            }
            kube::Error::Api(status) if matches!(status.code, 400 | 422) => "give it a valid name",
            _ => return explain(&ApiResource::erase::<Lease>(&()), "get", error),
        };
        format!("failed to take {self}: {cure}")
    }

    /// A leader's renewal is one request, unless the Lease has changed.
    async fn claim(&mut self) -> kube::Result<Standing> {
        if self.election.is_ours() {
            match self.write_claim().await {
                Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => {}
                written => return written,
            }
        }
        self.read().await?;
        self.write_claim().await
    }

    async fn write_claim(&mut self) -> kube::Result<Standing> {
        // Count from before the request. A rival's wait starts when it sees this write, which can only be later.
        let sent_at = Instant::now();
        let claim = self.election.claim(&self.name, sent_at, self.backend.clock.now().at);
        self.has_claimed |= !matches!(claim, Claim::Wait(_));
        let lease = match claim {
            Claim::Wait(until) => return Ok(Standing::Standby(until)),
            Claim::Patch(patch) => self.patch(self.patch_params(), patch).await?,
            Claim::Create(lease) => {
                let params = PostParams { dry_run: false, field_manager: Some(self.backend.manager.clone()) };
                self.send(self.leases().create(&params, lease.to_string().into())).await?
            }
        };
        self.election.observe(Some(&lease), Instant::now());
        Ok(Standing::Leader(sent_at + self.election.timing.renew_deadline))
    }

    async fn read(&mut self) -> kube::Result<()> {
        let lease = unless_missing(self.send(self.leases().get(&self.name, &GetParams::default())).await)?;
        self.election.observe(lease.as_ref(), Instant::now());
        Ok(())
    }

    /// Finds a missing `patch` verb early. Otherwise a standby would seem ready until it has to take over, and a
    /// process that created the Lease would lose it at the first renewal.
    async fn check_right_to_patch(&self) -> kube::Result<()> {
        unless_missing(self.patch(self.patch_params().dry_run(), json!({})).await).map(drop)
    }

    fn patch_params(&self) -> PatchParams {
        PatchParams { field_manager: Some(self.backend.manager.clone()), ..PatchParams::default() }
    }

    async fn patch(&self, params: PatchParams, patch: Value) -> kube::Result<Value> {
        self.send(self.leases().patch(&self.name, &params, &Patch::Merge(patch))).await
    }

    fn leases(&self) -> Request {
        api::collection(&ApiResource::erase::<Lease>(&()), Some(&self.namespace))
    }

    async fn send(&self, request: Result<api::Request, request::Error>) -> kube::Result<Value> {
        let reply = timeout(self.election.timing.request_timeout(), self.backend.api.send(request)).await;
        let text = reply.map_err(|elapsed| kube::Error::Service(elapsed.into()))??;
        serde_json::from_str(&text).map_err(kube::Error::SerdeError)
    }
}

fn unless_missing(reply: kube::Result<Value>) -> kube::Result<Option<Value>> {
    match reply {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
        reply => reply.map(Some),
    }
}

fn is_namespace_terminating(status: &Status) -> bool {
    status
        .details
        .iter()
        .flat_map(|details| &details.causes)
        .any(|cause| cause.reason == "NamespaceTerminating")
}

impl fmt::Display for Candidate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the Lease {}/{}", self.namespace, self.name)
    }
}
