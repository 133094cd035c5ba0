//! Reads the pieces of status that custom kinds copy from built-in ones, under whatever key they put them.

use super::evidence::Evidence;
use super::signal::{Says, Scope, Signal};
use super::words::{Phrase, Tone};
use crate::health::json::{Json, Type};
use crate::health::{ConditionView, Health, Verdict};

impl<'a> Evidence<'a> {
    /// Reads `holder` if it is the state of a container, and says whether it is.
    pub(super) fn container_state(&mut self, holder: Json<'a>, scope: Scope) -> bool {
        let mut members = holder.members().filter(|member| !member.is_nothing());
        let (Some(state), None) = (members.next(), members.next()) else { return false };
        let [reason, message, exit_code] = state.pick(["reason", "message", "exitCode"]);
        let says = match (state.type_(), state.key()) {
            (Type::Object, "running") => self.phase_says(Tone::Running),
            (Type::Object, "waiting") if Phrase::read(reason.str()).tone.is_failure() => Says::Failure,
            (Type::Object, "waiting") => Says::Working,
            (Type::Object, "terminated") if exit_code.int() == 0 => Says::Good,
            (Type::Object, "terminated") => Says::Failure,
            _ => return false,
        };
        let entry = ConditionView {
            type_: holder.key(),
            status: state.key(),
            reason: reason.as_str().unwrap_or(state.key()),
            message: message.str(),
            ..Default::default()
        };
        self.signals.push(Signal { says, scope, entry, is_condition: false });
        true
    }
}

/// The verdict by a Job's counts of pods, a CronJob's last schedule or a Service's address.
pub(super) fn copied_status(evidence: &Evidence<'_>) -> Option<Verdict> {
    let status = evidence.status;
    if status.pick(["lastScheduleTime", "lastScheduledTime"]).iter().any(|time| !time.str().is_empty()) {
        return Some(Verdict::new(Health::Healthy, "Scheduled", ""));
    }
    if status.at(&["loadBalancer", "ingress"]).items().next().is_some() {
        return Some(Verdict::new(Health::Healthy, "AddressAssigned", ""));
    }
    let jobs = status.members().filter(|member| member.key().to_ascii_lowercase().contains("job"));
    let counts = |holder: Json<'_>| ["active", "failed", "succeeded"].map(|word| count(holder, word));
    // `active` beside other fields may count anything that is up.
    let is_job = matches!(counts(status), [_, Some(_), _] | [.., Some(_)]) || status.members().count() == 1;
    let own = (is_job || evidence.runs_to_completion()).then_some(status);
    let [active, failed, succeeded] =
        own.into_iter().chain(jobs).map(counts).max()?.map(Option::unwrap_or_default);
    let (health, reason) = match (active, succeeded, failed) {
        (1.., ..) => (Health::Progressing, "Running"),
        (_, 1.., _) => (Health::Healthy, "Succeeded"),
        (.., 1..) => (Health::Degraded, "Failed"),
        _ => return None,
    };
    Some(Verdict::new(health, reason, format!("{succeeded} succeeded, {active} active, {failed} failed")))
}

/// The number under `word`, alone or before a noun for what a job runs.
fn count(holder: Json<'_>, word: &str) -> Option<i64> {
    let is_it = |field: &Json<'_>| {
        matches!(field.key().strip_prefix(word), Some("" | "Pods" | "Jobs" | "Tasks" | "Count"))
    };
    holder.members().filter(is_it).filter_map(Json::as_int).max()
}
