//! The status that its controller gives an object once all is well.

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

pub(super) fn status(object: &Value, now: Timestamp) -> Value {
    let (generation, now) = (&object["metadata"]["generation"], now.strftime("%FT%TZ").to_string());
    let replicas = object["spec"]["replicas"].as_i64().unwrap_or(1);
    let holds = |type_, reason| {
        json!({
            "type": type_, "status": "True", "reason": reason, "message": "",
            "lastTransitionTime": now, "observedGeneration": generation,
        })
    };
    let mut status = match object["kind"].as_str().unwrap_or_default() {
        "Deployment" | "ReplicaSet" | "StatefulSet" => json!({
            "replicas": replicas, "readyReplicas": replicas, "availableReplicas": replicas,
            "updatedReplicas": replicas, "currentReplicas": replicas, "fullyLabeledReplicas": replicas,
            "currentRevision": "current", "updateRevision": "current",
            "conditions": [holds("Available", "MinimumReplicasAvailable"), holds("Progressing", "NewReplicaSetAvailable")],
        }),
        "DaemonSet" => json!({
            "desiredNumberScheduled": 1, "currentNumberScheduled": 1, "updatedNumberScheduled": 1,
            "numberReady": 1, "numberAvailable": 1, "numberMisscheduled": 0,
        }),
        "Job" => json!({"succeeded": 1, "conditions": [holds("Complete", "CompletionsReached")]}),
        "Pod" => json!({"phase": "Running", "conditions": [holds("Ready", "Ready")]}),
        "PersistentVolumeClaim" => json!({"phase": "Bound"}),
        _ => json!({"conditions": [holds("Ready", "Ready")]}),
    };
    status["observedGeneration"] = generation.clone();
    status
}
