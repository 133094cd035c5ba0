//! Traces that are written by hand, for the tests of the judgements. Times are in seconds.

use kubectl_conditions::shared::Rules;
use serde_json::{Value, json};

use super::{Reader, Time, Trace};

pub(crate) fn at(seconds: f64) -> Time {
    Time::from_secs_f64(seconds)
}

#[derive(Clone)]
pub(crate) struct Story(Trace);

impl Story {
    /// A copy that was created at 0, with no status.
    pub(crate) fn new() -> Self {
        let mut trace = Trace::default();
        trace.sample_uid = "App/one".to_owned();
        Self(trace).status(0.0, Value::Null)
    }

    pub(crate) fn status(self, time: f64, status: Value) -> Self {
        self.add(time, "App/one", json!({"apiVersion": "example.com/v1", "status": status}))
    }

    pub(crate) fn green(self, time: f64) -> Self {
        self.status(time, json!({"conditions": [{"type": "Ready", "status": "True"}]}))
    }

    pub(crate) fn red(self, time: f64) -> Self {
        self.status(time, json!({"conditions": [{"type": "Ready", "status": "False"}]}))
    }

    /// `state` is `Ready`, `Crashed` or a phase.
    pub(crate) fn pod(self, time: f64, name: &str, state: &str) -> Self {
        let phase = if ["Ready", "Crashed"].contains(&state) { "Running" } else { state };
        let ready = json!({"type": "Ready", "status": if state == "Ready" { "True" } else { "False" }});
        self.child(time, &format!("Pod/{name}"), json!({"status": {"phase": phase, "conditions": [ready]}}))
    }

    /// `label` is `Kind/name`.
    pub(crate) fn child(self, time: f64, label: &str, mut json: Value) -> Self {
        json["apiVersion"] = "v1".into();
        json["metadata"]["ownerReferences"] = json!([{"uid": self.0.sample_uid}]);
        self.add(time, label, json)
    }

    pub(crate) fn gone(mut self, time: f64, label: &str) -> Self {
        self.0.mark_gone(at(time), |object| object.uid() == label);
        self
    }

    pub(crate) fn refused(mut self, time: f64) -> Self {
        self.0.refused = Some(at(time));
        self
    }

    pub(crate) fn until(mut self, time: f64) -> Trace {
        self.0.now = at(time);
        self.0
    }

    fn add(mut self, time: f64, label: &str, mut json: Value) -> Self {
        let (kind, name) = label.split_once('/').unwrap();
        json["kind"] = kind.into();
        for (key, value) in [("name", name), ("uid", label), ("resourceVersion", &time.to_string())] {
            json["metadata"][key] = value.into();
        }
        let reader = Reader { rules: Box::leak(Box::new(Rules::read(Vec::new()).unwrap())), kind_info: None };
        self.0.add(reader.read(json, at(time)));
        self
    }
}
