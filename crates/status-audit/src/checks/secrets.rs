//! `secrets`: no value of a Secret shows in a status or an event, in any of the checks.

use serde_json::json;

use super::Advice;
use crate::{
    Outcome,
    record::{Object, Trace},
    redact::Secrets,
};

pub(super) const ADVICE: Advice = Advice {
    misled: "Everybody who may read the object or its events can read the Secret, and dashboards copy it further.",
    cure: "Name the Secret rather than its value, and take values out of errors before they reach status or an event.",
};

pub(crate) fn judge(traces: &[Trace], secrets: &Secrets) -> Outcome {
    if secrets.is_empty() {
        return Outcome::skipped(
            "no Secret had a value that could leak: give one that the sample uses with --with",
        );
    }
    let leak =
        traces.iter().find_map(|trace| trace.objects().find_map(|object| leak_in(trace, object, secrets)));
    leak.unwrap_or_else(|| Outcome::pass("no value of a Secret showed in a status or an event"))
}

fn leak_in(trace: &Trace, object: &Object, secrets: &Secrets) -> Option<Outcome> {
    // The status of a built-in kind is Kubernetes' own.
    let api_version = crate::json::text(&object.first().json["apiVersion"]);
    let is_custom = api_version.contains('.') && !api_version.contains(".k8s.io/");
    object.versions().find_map(|version| {
        let (whose, shown) = match &version.json {
            event if object.kind() == "Event" => {
                let annotations = &event["metadata"]["annotations"];
                let texts = json!({"message": event["message"], "reason": event["reason"], "annotations": annotations});
                ("an event".to_owned(), texts)
            }
            other if is_custom || object.uid() == trace.sample_uid => (object.label(), json!({"status": other["status"]})),
            _ => return None,
        };
        let (source, field) = secrets.find_in(&shown)?;
        let message = format!("{whose} shows the value {source} in its {field}");
        Some(Outcome::fail(&message, trace.until(version.at).timeline(version.at, [(version.at, message.clone())])))
    })
}
