use std::{fmt, time::Duration};

use kube::{Api, Resource};

use super::{HistoryRecorder, source::Source, source_of};
use crate::{ObjectVersion, Result, poll::PATIENCE};

/// Waits for one object, which need not exist yet.
///
/// Each wait looks at the present version and then at every later one, so a brief state is not missed. On a
/// timeout, a minute by default, the error shows the versions that came and the last status.
///
/// ```
/// # use k8s_openapi::api::apps::v1::Deployment;
/// use kube_conditions_testkit::Wait;
///
/// # async fn example(api: kube::Api<Deployment>) -> Result<(), Box<dyn std::error::Error>> {
/// let web = Wait::on(&api, "web");
/// let available: Deployment = web.condition("Available", "True").await?.parse()?;
/// web.until("three replicas", |version| version.status()["replicas"] == 3).await?;
/// api.delete("web", &Default::default()).await?;
/// web.gone().await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use]
pub struct Wait {
    source: Source,
    timeout: Duration,
}

impl Wait {
    /// Names the object.
    pub fn on<K: Resource + Clone>(api: &Api<K>, name: &str) -> Self {
        Self { source: source_of(api, Some(name)), timeout: PATIENCE }
    }

    /// Sets how long each wait may last.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Returns the first version for which `holds` is true. `what` completes "waited in vain for …".
    pub async fn until(
        &self,
        what: &str,
        mut holds: impl FnMut(&ObjectVersion) -> bool,
    ) -> Result<ObjectVersion> {
        let recorder = HistoryRecorder::start(self.source.clone()).await?;
        let mut judged = 0;
        let found = recorder.until(what, self.timeout, |log| {
            let versions = &log.history.versions;
            let fresh = &versions[std::mem::replace(&mut judged, versions.len())..];
            fresh.iter().find(|version| !version.is_deleted() && holds(version)).cloned()
        });
        found.await
    }

    /// Returns the first version where the condition [has](ObjectVersion::is) this status, and
    /// [is current](ObjectVersion::is_current).
    pub async fn condition(&self, type_: &str, status: &str) -> Result<ObjectVersion> {
        let what = format!("{type_}={status} at the current generation");
        self.until(&what, |version| version.is(type_, status) && version.is_current(type_)).await
    }

    /// Waits until the object is deleted. Returns at once if there is none.
    pub async fn gone(&self) -> Result<()> {
        let recorder = HistoryRecorder::start(self.source.clone()).await?;
        let gone = recorder.until("the object to go", self.timeout, |log| {
            let versions = &log.history.versions;
            (versions.is_empty() || versions.iter().any(ObjectVersion::is_deleted)).then_some(())
        });
        gone.await
    }
}

impl fmt::Debug for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Wait").field("on", &self.source.describe()).field("timeout", &self.timeout).finish()
    }
}
