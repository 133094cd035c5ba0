use kube_conditions::{health::ObjectView, lint};

use super::History;

impl History {
    /// Asserts that the [lint rules](kube_conditions::lint) find nothing, not even a warning, in any version
    /// or in how the versions follow each other.
    ///
    /// To leave out a stretch in which the test itself wrote an odd status, use [`since`](Self::since).
    #[track_caller]
    pub fn assert_no_lint_findings(&self) {
        self.assert_each(|object| {
            let (mut linter, mut first, mut lines) = (lint::History::new(), None, Vec::new());
            for (index, version) in object.versions.iter().enumerate() {
                for finding in linter.observe(&ObjectView::of(version.json()), None, version.seen_at()) {
                    first.get_or_insert(index);
                    lines.push(format!("{finding}\n  {}\n  {}", finding.rule().why(), finding.rule().fix()));
                }
            }
            first.map(|_| (lines.join("\n"), first))
        });
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::jiff::Timestamp;
    use serde_json::json;

    use crate::{History, ObjectVersion};

    fn ready_since(seconds: &[i64]) -> History {
        let version = |&second| {
            let time = Timestamp::from_second(second).unwrap();
            let ready = json!({
                "type": "Ready", "status": "True", "reason": "Ready", "observedGeneration": 1,
                "lastTransitionTime": time.to_string(),
            });
            let status = json!({"observedGeneration": 1, "conditions": [ready]});
            ObjectVersion::new(json!({"metadata": {"uid": "u", "generation": 1}, "status": status}), time)
        };
        History { versions: seconds.iter().map(version).collect(), gaps: Vec::new() }
    }

    #[test]
    fn a_steady_history_passes() {
        ready_since(&[1, 1]).assert_no_lint_findings();
    }

    #[test]
    #[should_panic(expected = "error[time-without-transition]: Ready kept its status")]
    fn a_finding_fails_with_its_rule() {
        ready_since(&[1, 2]).assert_no_lint_findings();
    }
}
