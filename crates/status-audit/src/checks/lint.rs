//! `lint`: the CRD, and each version of each copy, keep the lint rules.

use k8s_openapi::{
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition, jiff::Timestamp,
};
use kube_conditions::{
    health::{KindInfo, ObjectView},
    lint::{self, Finding, Severity},
};

use super::Advice;
use crate::{
    Outcome,
    record::{Lane, Moment, Time, Trace},
};

pub(super) const ADVICE: Advice = Advice {
    misled: "Tools and people that rely on the conventions for conditions.",
    cure: "See each rule's fix above. `kubectl conditions lint` judges an object or a CRD without an audit.",
};

/// A finding, with the trace and the time of the version, unless it is about the CRD.
type Found<'a> = (Finding, Option<(&'a Trace, Time)>);

pub(crate) fn judge(
    traces: &[Trace],
    crd: Option<&CustomResourceDefinition>,
    kind: Option<&KindInfo>,
) -> Outcome {
    let of_crd =
        crd.map(|crd| lint::check(&ObjectView::of(crd), None, Timestamp::UNIX_EPOCH)).unwrap_or_default();
    let mut all: Vec<Found<'_>> = of_crd.into_iter().map(|finding| (finding, None)).collect();
    for trace in traces {
        let mut history = lint::History::new();
        for version in trace.sample_versions() {
            if version.follows_gap {
                history.gap();
            }
            let findings = history.observe_with_verdict(
                &ObjectView::of(&version.json),
                kind,
                &version.verdict,
                version.seen,
            );
            all.extend(findings.into_iter().map(|finding| (finding, Some((trace, version.at)))));
        }
    }
    all.sort_by_key(|(finding, _)| finding.rule().id());
    all.dedup_by_key(|(finding, _)| finding.rule().id());
    let (errors, warnings): (Vec<_>, Vec<_>) =
        all.into_iter().partition(|(it, _)| it.severity() == Severity::Error);
    let list =
        |found: &[Found<'_>]| found.iter().map(|(it, _)| it.to_string()).collect::<Vec<_>>().join("; ");
    match (&errors[..], &warnings[..]) {
        ([], []) => Outcome::pass("no rule found anything"),
        ([], _) => Outcome::warn(list(&warnings)),
        _ => Outcome::fail(list(&errors), evidence(&errors)),
    }
}

/// The timeline up to the first error in a status, and then each rule with its reason and its fix.
fn evidence(errors: &[Found<'_>]) -> Vec<Moment> {
    let first = errors.iter().find_map(|(_, place)| *place);
    let mut timeline = first.map(|(trace, at)| trace.until(at).timeline(at, None)).unwrap_or_default();
    let after = timeline.last().map(|moment| moment.after).unwrap_or_default();
    for (finding, _) in errors {
        let texts =
            [finding.to_string(), finding.rule().why().to_owned(), format!("Fix: {}", finding.rule().fix())];
        timeline.extend(texts.map(|text| Moment { after, lane: Lane::Fact, text }));
    }
    timeline
}
