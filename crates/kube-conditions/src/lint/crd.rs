//! Rules on a CustomResourceDefinition whose status has conditions.

use super::finding::excerpt;
use super::{Finding, Rule, rules};
use crate::health::json::Json;
use crate::health::{ConditionView, CrdVersion, ObjectView};
use crate::model::names;

type Holds = fn(&CrdVersion<'_>) -> bool;

pub(super) fn check(crd: &ObjectView<'_>, findings: &mut Vec<Finding>) {
    let checks: [(&'static Rule, Holds, &str); 4] = [
        (
            &rules::NO_STATUS_SUBRESOURCE,
            |version| version.has_status,
            "there are conditions, but no status subresource",
        ),
        (&rules::ATOMIC_CONDITIONS, is_keyed_by_type, "status.conditions is not a list keyed by type"),
        (&rules::NO_INITIAL_STATUS, has_initial_status, "status has no default that makes a new object wait"),
        (&rules::NO_READY_COLUMN, has_ready_column, "no column shows the status of Ready, selected by type"),
    ];
    let document = crd.in_full();
    let versions = CrdVersion::all(document.root()).filter(|version| version.is_served);
    let versions: Vec<_> = versions.filter(|version| !version.conditions_schema().is_nothing()).collect();
    for (rule, holds, problem) in checks {
        let names: Vec<_> =
            versions.iter().filter(|version| !holds(version)).map(|version| version.name).collect();
        if !names.is_empty() {
            findings.push(rule.found(format!("in {}, {problem}", excerpt(&names.join(" and ")))));
        }
    }
}

fn is_keyed_by_type(version: &CrdVersion<'_>) -> bool {
    let list = version.conditions_schema();
    // The keys of a map merge by themselves.
    list.get("type").str() == "object"
        || (list.get("x-kubernetes-list-type").str() == "map"
            && list.get("x-kubernetes-list-map-keys").items().any(|key| key.str() == "type"))
}

fn has_initial_status(version: &CrdVersion<'_>) -> bool {
    let default = version.status_schema.get("default");
    // A field's own default applies only once `status` exists.
    let initial = |field| match default.get(field) {
        value if value.is_nothing() => version.status_schema.at(&["properties", field, "default"]),
        value => value,
    };
    let makes_wait = |entry: ConditionView<'_>| match entry.type_() {
        names::READY => matches!(entry.status(), "False" | "Unknown"),
        names::RECONCILING => entry.status() == "True",
        _ => false,
    };
    !default.is_nothing()
        && (initial("observedGeneration").as_int().is_some_and(|generation| generation < 1)
            || ConditionView::all(initial("conditions")).any(makes_wait))
}

fn has_ready_column(version: &CrdVersion<'_>) -> bool {
    let selects_ready = |column: Json<'_>| {
        let path = column.get("jsonPath").as_str().unwrap_or(column.get("JSONPath").str());
        path.replace(' ', "").replace('\'', "\"") == r#".status.conditions[?(@.type=="Ready")].status"#
    };
    version.columns.items().any(selects_ready)
}
