//! What the kubelet's events say of a Pod's probes.

use kube_conditions::health::Crash;

use crate::cause::{Event, Index, clock::MINUTE, event::KILLING, words::has_any};

/// A probe fails this often in a row before the kubelet acts, unless it is told otherwise.
const THRESHOLD: u64 = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Probe {
    Liveness,
    Readiness,
    Startup,
}

impl Probe {
    /// The probe whose failure the event tells.
    pub(super) fn of(event: &Event) -> Option<Self> {
        match event.message.trim_start_matches("(combined from similar events): ").split(' ').next() {
            _ if event.reason != "Unhealthy" => None,
            Some("Liveness") => Some(Self::Liveness),
            Some("Startup") => Some(Self::Startup),
            _ => Some(Self::Readiness),
        }
    }
}

/// What a probed program said, unless it gave no answer or only a code. Any program that is starting does that.
pub(in crate::cause) fn own_error(event: &Event) -> Option<&str> {
    const NO_ANSWER: [&str; 14] = [
        "connection refused",
        "connection reset",
        "t connect",
        "to connect",
        "no route to host",
        "no response",
        "timeout",
        "timed out",
        "deadline exceeded",
        "context canceled",
        ": eof",
        "statuscode",
        "not_serving",
        "rpc error",
    ];
    Probe::of(event)?;
    let output = event.message.split_once("probe failed:")?.1.trim();
    (!output.is_empty() && !has_any(output, &NO_ANSWER)).then_some(output)
}

/// The probe for which the kubelet ended this run, with the event that says most of it.
pub(super) fn killer<'a>(
    index: &Index<'a>,
    position: usize,
    crash: &Crash,
) -> Option<(&'static str, &'a Event)> {
    let end = crash.finished_at.map_or(index.now(), |end| end.as_second());
    // The kubelet holds events back once it has sent many, so the last one may be of an earlier run. One that first
    // came after the end is about the next run, whose probes fail until it has started.
    let is_recent = |event: &&Event| {
        !event.is_before(end - 10 * MINUTE) && event.first_seen.is_none_or(|first| first <= end)
    };
    let recent = || index.events(&index.object(position).id).filter(is_recent);
    let is_about_it =
        |event: &&Event| event.message.starts_with(&format!("Container {} failed", crash.container));
    let notice = recent().filter(|event| event.reason == KILLING).find(is_about_it);
    let failures =
        || recent().filter(|event| matches!(Probe::of(event), Some(Probe::Liveness | Probe::Startup)));
    let event = failures().min_by_key(|event| own_error(event).is_none()).or(notice)?;

    // A program may answer SIGTERM with any code. But one that crashes by itself fails a probe now and then too.
    let is_near_end = |event: &Event| !event.is_before(end - MINUTE);
    let is_liveness = |event: &&Event| Probe::of(event) == Some(Probe::Liveness);
    let times: u64 = failures().filter(is_liveness).fold(0, |sum, event| sum.saturating_add(event.times));
    let is_killed = match crash.exit_code {
        _ if crash.reason == "OOMKilled" => false,
        0 | 137 | 143 => true,
        _ => {
            notice.is_some_and(is_near_end)
                || (failures().any(is_near_end)
                    && times >= THRESHOLD.saturating_mul(crash.restarts.max(1).unsigned_abs()))
        }
    };
    let is_startup = Probe::of(event) == Some(Probe::Startup) || event.message.contains("failed startup");
    is_killed.then_some((if is_startup { "startup" } else { "liveness" }, event))
}

/// The event of a probe that keeps failing now, although the Pod is ready. Its run began at `started`.
pub(super) fn failing_now<'a>(index: &Index<'a>, position: usize, started: i64) -> Option<&'a Event> {
    let ready_since = index.object(position).verdict.since().map_or(0, |since| since.as_second());
    let keeps_failing = |event: &&Event| {
        let (Some(probe), Some(seen)) = (Probe::of(event), event.seen()) else { return false };
        let has_error = own_error(event).is_some();
        let first = event.first_seen.unwrap_or(seen);
        let is_frequent = event.times >= THRESHOLD && (seen - first).unsigned_abs() / event.times <= 5 * 60;
        let is_now = index.now() - seen <= if has_error { 5 * MINUTE } else { 2 * MINUTE };
        // A program that is starting fails its readiness probe until it is up.
        let is_of_start = probe == Probe::Startup
            || (probe == Probe::Readiness
                && !has_error
                && first - started < 5 * MINUTE
                && seen - started < 10 * MINUTE);
        is_frequent && is_now && seen > ready_since.max(started) && !is_of_start
    };
    index.warnings(position).filter(keeps_failing).min_by_key(|event| own_error(event).is_none())
}
