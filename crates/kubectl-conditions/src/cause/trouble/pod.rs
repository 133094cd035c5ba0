//! The trouble of a Pod, which takes a sense of time: an old crash is no cause, and a Pod that is up may be sick.

use kube_conditions::health::{Aftermath, Crash, Health};

use super::{Ending, Problem, State, Trouble, Weight, probe};
use crate::{
    cause::{
        FailedRun, Index, LogExcerpt,
        object::{Pod, Stage},
        words::{append, has_any},
    },
    terminal::{count, redact},
};

/// A scheduler that runs looks at a new Pod well within this many seconds.
const SCHEDULING_TIME: i64 = 30;

impl Trouble {
    /// Of a Pod that is up now: it crashes again and again, or a probe keeps failing. `None` for any other object.
    pub(super) fn of_ready_pod(index: &Index<'_>, position: usize) -> Option<Self> {
        let object = index.object(position);
        let pod = object.pod().filter(|_| !object.has_ended())?;
        let failing = probe::failing_now(index, position, run_start(object.created, pod));
        let crash = current_crash(index, pod);
        if failing.is_none() && crash.is_none() {
            return None;
        }
        let since = failing.and_then(|event| event.first_seen.or(event.seen()));
        let mut trouble =
            Self::found(State::Exists(Health::Degraded), "Unhealthy", String::new(), Problem::Probe, since);
        if let Some(crash) = crash {
            trouble.read_crash(index, position, crash);
            // Fewer restarts may have been a slow start, which must not fail a wait.
            trouble.is_failure = crash.restarts >= 5;
        }
        if let Some(event) = failing {
            if crash.is_none() {
                trouble.message = "it is ready, but a probe keeps failing".to_owned();
                trouble.problem =
                    if probe::own_error(event).is_some() { Problem::ProbeError } else { Problem::Probe };
            }
            append(&mut trouble.message, &event.message);
        }
        Some(trouble)
    }

    pub(super) fn read_pod(&mut self, index: &Index<'_>, position: usize, pod: &Pod) {
        let (object, Some(unwell)) = (index.object(position), &pod.unwell) else { return };
        // A Job's Pod that runs is unfinished, and no worse off than a server that is up.
        if self.weight == Weight::Idle && self.reason == "Running" {
            return Self::of_ready_pod(index, position).into_iter().for_each(|trouble| *self = trouble);
        }
        let was_tried = || index.warnings(position).any(|event| event.reason == "FailedScheduling");
        let problem = match (unwell.stage, current_crash(index, pod), &unwell.awaited_scheduler) {
            _ if unwell.is_evicted => Problem::Evicted,
            (Stage::Unscheduled, ..) if self.reason == "Unschedulable" => Problem::Unschedulable,
            (_, _, Some(scheduler)) if !was_tried() => {
                self.message = format!("no scheduler has looked at it, and it asks for {scheduler}");
                if object.created == 0 || index.now() - object.created < SCHEDULING_TIME {
                    return;
                }
                self.reason = "NotScheduled".to_owned();
                Problem::NoScheduler
            }
            (Stage::Pulling, ..) => Problem::Pull,
            (Stage::Started | Stage::Ended, Some(crash), _) => {
                return self.read_crash(index, position, crash);
            }
            _ if unwell.is_gated && has_any(&self.reason, &["fail", "err", "unhealthy", "timeout"]) => {
                Problem::Fault
            }
            _ => return,
        };
        (self.problem, self.weight) = (problem, Weight::Fault);
    }

    fn read_crash(&mut self, index: &Index<'_>, position: usize, crash: &Crash) {
        let object = index.object(position);
        let killer = probe::killer(index, position, crash);
        let ending = match killer {
            Some(_) => Ending::KilledByProbe,
            None if crash.reason == "OOMKilled" => Ending::OutOfMemory,
            None => Ending::Exited,
        };
        let mut run = FailedRun::new(object, crash, ending);

        let mut words = format!("container {}", crash.container);
        words.extend(killer.map(|(probe, _)| format!(" was killed by its {probe} probe, and")));
        words += &format!(" exited with code {}", crash.exit_code);
        if !matches!(crash.reason.as_str(), "" | "Error" | "Completed") {
            words += &format!(" ({})", crash.reason);
        }
        if let Ok(restarts @ 1..) = crash.restarts.try_into() {
            words += &format!(" after {}", count(restarts, "restart"));
        }
        let excerpt = index.snapshot.logs.get(&run.key);
        // The last line of the log explains nothing if the program was killed, or is running again.
        let has_last_line =
            ending == Ending::Exited && !crash.was_stopped() && crash.aftermath <= Aftermath::BackingOff;
        let logged =
            excerpt.filter(|excerpt| excerpt.is_error || has_last_line).map(|excerpt| &*excerpt.text);
        run.last_words = termination_message(crash);
        if !run.last_words.is_empty() {
            words += &format!(": {}", run.last_words);
        }
        if let Some((_, event)) = killer {
            append(&mut words, &event.message);
        }
        if let Some(logged) = logged.filter(|logged| !run.last_words.contains(logged)) {
            append(&mut words, &format!("its log says: {logged}"));
            append(&mut run.last_words, logged);
            run.is_logged = true;
        }
        if killer.is_none() && crash.was_stopped() && object.pod().is_some_and(|pod| pod.has_liveness_probe) {
            append(&mut words, "a signal stopped it, perhaps for its liveness probe");
        }

        // The built-in verdict repeats a part of `words`, so it is dropped. A verdict by a user's rule, or about a
        // disruption, may add something, and stays.
        if object.verdict.rule() == "pod"
            && (crash.aftermath > Aftermath::Ended || self.message.starts_with("container "))
        {
            self.message.clear();
        }
        append(&mut self.message, &words);
        if crash.aftermath > Aftermath::BackingOff && !self.is_failure {
            self.reason = if object.is_healthy() { "Restarting" } else { "Restarted" }.to_owned();
        }
        // A Pod may turn ready with each start, so its own time may be only that of the last crash.
        let back_off = index
            .warnings(position)
            .filter(|event| event.reason == "BackOff")
            .filter_map(|event| event.first_seen);
        self.since = back_off.chain(self.since).chain(crash.finished_at.map(|end| end.as_second())).min();
        (self.problem, self.weight) = (Problem::Crash(run.into()), Weight::Fault);
    }
}

fn current_crash<'a>(index: &Index<'_>, pod: &'a Pod) -> Option<&'a Crash> {
    pod.crashes.iter().find(|crash| crash.is_current(index.snapshot.now()))
}

/// When the Pod's present run began, roughly.
pub(super) fn run_start(created: i64, pod: &Pod) -> i64 {
    pod.crashes
        .iter()
        .filter_map(|crash| crash.finished_at)
        .map(|end| end.as_second())
        .fold(created, i64::max)
}

/// Redacted. Under `FallbackToLogsOnError` it is the end of a log, and is read as one.
fn termination_message(crash: &Crash) -> String {
    const MAX_LINES: usize = 3;
    let message = redact(&crash.message);
    let excerpt = message.lines().nth(MAX_LINES).and_then(|_| LogExcerpt::of(&message));
    excerpt.map_or_else(|| message.into_owned(), |excerpt| excerpt.text)
}
