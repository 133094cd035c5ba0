//! `refused-child`: it isn't green when admission refuses a child, and its status says why.
//!
//! Each kind of child is refused to a copy of its own, since an operator that stops at its first error shows nothing
//! of how it treats the others.

use std::time::Duration;

use anyhow::Result;
use futures::future::join_all;
use kube::api::ApiResource;
use kube_conditions_testkit::eventually;
use serde_json::{Value, json};

use super::{Advice, Check};
use crate::{
    Outcome,
    record::{Object, Trace},
    stage::Stage,
    trial::{MARGIN, Trial},
};

pub(super) const ADVICE: Advice = Advice {
    misled: "Under a quota or a policy, a release succeeds with a part of it missing.",
    cure: "Put each error from creating a child into status, with the server's message, and don't report ready.",
};

const REFUSAL: &str = "refused by status-audit";
/// A status that has one of these quotes the server, even if it cuts the message short.
const SERVERS_WORDS: [&str; 3] = [REFUSAL, "ValidatingAdmissionPolicy", "is forbidden"];
/// The name of a ConfigMap that the policy refuses too, which shows when it is in force.
const PROBE: &str = "status-audit-probe";

pub(crate) async fn run(stage: &Stage<'_>, control: &Trace) -> Outcome {
    // A child that came after the control was green is one that its status doesn't claim to wait for.
    let mut children = control.child_of_each_kind();
    let needed: Vec<_> =
        children.iter().copied().filter(|it| it.first().at <= control.last_green_change() + MARGIN).collect();
    if !needed.is_empty() {
        children = needed;
    }
    Outcome::of_trials(join_all(children.into_iter().map(|child| refuse(stage, child))).await)
}

async fn refuse(stage: &Stage<'_>, child: &Object) -> Result<Outcome> {
    let trial = Trial::prepare(stage, Check::RefusedChild).await?;
    let (kind, _) = stage.cluster.resolve(&child.first().json)?;
    for manifest in policy(&trial.namespace, &kind) {
        stage.cluster.create("", &manifest).await?;
    }
    let probe = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": PROBE}});
    let is_in_force = || async {
        match stage.cluster.validate(&trial.namespace, &probe).await {
            Err(error) if error.to_string().contains(REFUSAL) => Ok(()),
            other => Err(format!("{other:?}")),
        }
    };
    eventually("the admission policy to come into force", Duration::from_secs(60), is_in_force).await?;

    trial.note(format!("had admission refuse each {}", kind.kind));
    trial.expect_refusals();
    trial.create_sample().await?;
    trial.wait_for_precondition(|trace| trace.refused.is_some()).await;
    if let Some(refused) = trial.trace().refused {
        trial.outlast_patience(refused).await;
        // An operator that goes on after the refusal turns green only once its other children are up.
        trial.wait_for_precondition(|trace| trace.unready_workload().is_none()).await;
        trial.wait_for(refused, |trace| trace.is_green() || trace.is_overdue).await;
    }
    Ok(judge(&trial.trace(), &kind.kind))
}

/// A ValidatingAdmissionPolicy and its binding, which need no webhook.
fn policy(namespace: &str, kind: &ApiResource) -> [Value; 2] {
    let rule = |group: &str, plural: &str, names: &[&str]| {
        json!({
            "apiGroups": [group], "apiVersions": ["*"], "resources": [plural], "resourceNames": names,
            "operations": ["CREATE"],
        })
    };
    let manifest = |kind: &str, spec: Value| json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": namespace}, "spec": spec});
    let policy = json!({
        "matchConstraints": {
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
            "resourceRules": [rule(&kind.group, &kind.plural, &[]), rule("", "configmaps", &[PROBE])],
        },
        "validations": [{
            // The audit still has to create the sample, and Kubernetes to fill the namespace.
            "expression": "request.userInfo.username == 'admin' || (request.name in ['kube-root-ca.crt', 'default'] \
                           && request.userInfo.username == 'system:kube-controller-manager')",
            "message": REFUSAL,
            "reason": "Forbidden",
        }, {
            "expression": format!("request.name != '{PROBE}'"),
            "message": REFUSAL,
        }],
    });
    let binding = json!({"policyName": namespace, "validationActions": ["Deny"]});
    [manifest("ValidatingAdmissionPolicy", policy), manifest("ValidatingAdmissionPolicyBinding", binding)]
}

fn judge(trace: &Trace, kind: &str) -> Outcome {
    let Some(refused) = trace.refused else {
        return Outcome::inconclusive(format!("the operator didn't try to create its {kind}"));
    };
    let green = trace.spans(|time| trace.is_green_at(time));
    if trace.is_green() || green.iter().any(|span| span.start > refused + MARGIN) {
        let fact = (refused, format!("the API server refused a {kind}"));
        let what = format!("it was green although its {kind} was refused");
        return Outcome::overdue(what, trace.now - refused, trace.timeline(trace.start(), Some(fact)));
    }
    let quotes_server = |status: String| SERVERS_WORDS.iter().any(|words| status.contains(words));
    match trace.sample_versions().find(|version| quotes_server(version.json["status"].to_string())) {
        Some(told) => Outcome::pass("it wasn't green, and its status quoted the server")
            .took(told.at.saturating_sub(refused)),
        None => Outcome::warn(format!("its status doesn't say that the server refused its {kind}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Grade, record::fixture::Story};

    #[test]
    fn a_status_without_the_servers_words_is_a_warning() {
        let trace = Story::new().red(1.0).refused(1.0).until(30.0);
        assert_eq!(judge(&trace, "Service").grade, Grade::Warn);
    }

    #[test]
    fn a_green_between_retries_fails() {
        let trace = Story::new().red(1.0).green(9.0).red(12.0).refused(1.0).until(30.0);
        assert_eq!(judge(&trace, "Service").grade, Grade::Fail);
    }

    #[test]
    fn a_copy_to_which_nothing_was_refused_is_no_pass() {
        assert_eq!(judge(&Story::new().until(30.0), "Service").grade, Grade::Inconclusive);
    }
}
