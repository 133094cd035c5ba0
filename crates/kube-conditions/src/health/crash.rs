//! The bad ends of a Pod's containers. The Pod's verdict, a parent's message and `why` all read them here.

use std::fmt;

use k8s_openapi::jiff::Timestamp;

use super::condition::real_time;
use super::json::Json;

/// The last bad end of one container. [`ObjectView::crashes`](super::ObjectView::crashes) finds them.
///
/// A Pod keeps that record for as long as it lives, so ask [`is_current`](Self::is_current) before you blame it.
/// It displays in the same words all through a crash loop, whether the container runs, has ended or backs off.
///
/// ```
/// use k8s_openapi::jiff::Timestamp;
/// use kube_conditions::health::ObjectView;
///
/// let pod = ObjectView::of(&serde_json::json!({"status": {"containerStatuses": [{
///     "name": "app", "ready": false, "restartCount": 1, "state": {"running": {}},
///     "lastState": {"terminated": {"exitCode": 137, "reason": "OOMKilled", "finishedAt": "2026-01-01T10:00:00Z"}},
/// }]}}));
/// let crash = &pod.crashes()[0];
/// assert_eq!(crash.to_string(), "container app exited with code 137: OOMKilled");
/// assert!(crash.is_current("2026-01-01T10:01:00Z".parse::<Timestamp>()?));
/// assert!(!crash.is_current("2026-03-01T10:00:00Z".parse::<Timestamp>()?));
/// # Ok::<(), k8s_openapi::jiff::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Crash {
    /// The container's name.
    pub container: String,
    /// It is 0 for a server that ends when it should not.
    pub exit_code: i64,
    /// The kubelet's word, such as `OOMKilled` or `Error`.
    pub reason: String,
    /// The termination message, whole. It is the program's own text, so redact it before you cut or show it.
    pub message: String,
    /// How often the container has been started again.
    pub restarts: i64,
    /// When the run that failed began.
    pub started_at: Option<Timestamp>,
    /// When it ended.
    pub finished_at: Option<Timestamp>,
    /// What the container has done since.
    pub aftermath: Aftermath,
}

/// What has become of a container since its [`Crash`], from the worst to the best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Aftermath {
    /// It has not been started again.
    Ended,
    /// It waits in `CrashLoopBackOff`.
    BackingOff,
    /// It runs again, and has not been ready since.
    Restarted,
    /// It runs again, and is or has been ready.
    Recovered,
}

impl Crash {
    /// Whether the crash is a part of the Pod's trouble at `now`.
    ///
    /// It is while the container is down, and for ten minutes while the next run doesn't get ready. Once that run
    /// has been ready, it takes a loop: several restarts, and a present run that is too short to prove anything.
    pub fn is_current(&self, now: Timestamp) -> bool {
        /// The kubelet forgets its back-off after a run of this many seconds.
        const RECENT: i64 = 600;
        let uptime = self.finished_at.map(|end| now.as_second() - end.as_second());
        let last_run =
            self.started_at.zip(self.finished_at).map(|(start, end)| end.as_second() - start.as_second());
        let is_within = |limit: i64| uptime.is_some_and(|uptime| uptime <= limit);
        match (self.aftermath, self.restarts, last_run.unwrap_or_default()) {
            (Aftermath::Ended | Aftermath::BackingOff, ..) => true,
            (Aftermath::Restarted, ..) => uptime.is_none() || is_within(RECENT),
            // Many programs fail a few times at first, until what they need is up.
            (Aftermath::Recovered, 2..=4, last_run @ ..=RECENT) => {
                is_within((2 * last_run).clamp(120, RECENT))
            }
            (Aftermath::Recovered, 5.., last_run) => last_run <= 6 * RECENT && is_within(RECENT),
            (Aftermath::Recovered, ..) => false,
        }
    }

    /// Whether it was ended by SIGTERM or SIGKILL, and not for its memory. So the kubelet ends a container whose
    /// liveness probe fails, and the others once one container has failed.
    pub fn was_stopped(&self) -> bool {
        matches!(self.exit_code, 137 | 143) && self.reason != "OOMKilled"
    }

    /// The crashes in a Pod's status, the most telling first. `unready_since` is the time of its `Ready=False`.
    pub(super) fn all(status: Json<'_>, unready_since: Option<Timestamp>) -> Vec<Self> {
        let mut crashes: Vec<_> =
            containers(status).filter_map(|container| Self::read(container, unready_since)).collect();
        let rank = |crash: &Self| {
            (
                crash.aftermath == Aftermath::Recovered,
                crash.was_stopped(),
                crash.exit_code == 0,
                crash.aftermath,
            )
        };
        crashes.sort_by(|a, b| rank(a).cmp(&rank(b)).then_with(|| a.cmp(b)));
        crashes
    }

    fn read(container: Json<'_>, unready_since: Option<Timestamp>) -> Option<Self> {
        /// A Pod that turns unready this many seconds after a container started was ready in that run.
        const LAG: i64 = 10;
        let [waiting, running, ended] = container.get("state").pick(["waiting", "running", "terminated"]);
        let last = container.at(&["lastState", "terminated"]);
        let has_been_ready = || {
            let started = real_time(running.get("startedAt").str());
            container.get("ready").is_true()
                || unready_since
                    .zip(started)
                    .is_some_and(|(lost, start)| lost.as_second() > start.as_second() + LAG)
        };
        let restarts = container.get("restartCount").int();
        let (run, aftermath) = match waiting.get("reason").str() {
            "CrashLoopBackOff" => (last, Aftermath::BackingOff),
            _ if ended.get("exitCode").int() != 0 => (ended, Aftermath::Ended),
            // An earlier run has nothing to do with an image that can't be pulled now.
            _ if running.is_nothing() || last.is_nothing() => return None,
            _ if last.get("exitCode").int() == 0 && restarts < 2 => return None,
            _ if has_been_ready() => (last, Aftermath::Recovered),
            _ => (last, Aftermath::Restarted),
        };
        Some(Self {
            container: container.get("name").str().to_owned(),
            exit_code: run.get("exitCode").int(),
            reason: run.get("reason").str().to_owned(),
            message: run.get("message").str().trim().to_owned(),
            restarts,
            started_at: real_time(run.get("startedAt").str()),
            finished_at: real_time(run.get("finishedAt").str())
                .or_else(|| real_time(running.get("startedAt").str())),
            aftermath,
        })
    }
}

impl fmt::Display for Crash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "container {}", self.container)?;
        if self.exit_code != 0 {
            write!(f, " exited with code {}", self.exit_code)?;
        }
        let reason = if self.reason == "Error" && !self.message.is_empty() { "" } else { &self.reason };
        [reason, &self.message]
            .iter()
            .filter(|part| !part.is_empty())
            .try_for_each(|part| write!(f, ": {part}"))
    }
}

/// The statuses of the containers that matter to a Pod.
pub(super) fn containers(status: Json<'_>) -> impl Iterator<Item = Json<'_>> {
    let (main, init) = (status.get("containerStatuses").items(), status.get("initContainerStatuses").items());
    // An init container that outlasts the main ones is a sidecar, and how it takes being stopped doesn't matter.
    let have_ended = main.clone().next().is_some()
        && main
            .clone()
            .all(|container| container.at(&["state", "terminated", "exitCode"]).as_int().is_some());
    main.chain(init.filter(move |_| !have_ended))
}
