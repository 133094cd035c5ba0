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
        (
            &rules::NO_READY_COLUMN,
            has_ready_column,
            "no column shows the status of its main condition, selected by type",
        ),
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

/// A kind that is known to have `Ready` needs a column for that. Any other may be summed up by another type.
fn has_ready_column(version: &CrdVersion<'_>) -> bool {
    let path = |column: Json<'_>| {
        let path = column.get("jsonPath").as_str().unwrap_or(column.get("JSONPath").str());
        path.replace(' ', "").replace('\'', "\"")
    };
    let paths: Vec<_> = version.columns.items().map(path).collect();
    let shown: Vec<_> = paths
        .iter()
        .filter_map(|path| {
            path.strip_prefix(r#".status.conditions[?(@.type==""#)?.strip_suffix(r#"")].status"#)
        })
        .collect();
    let known = known_types(version);
    let has_ready = known.contains(&names::READY) || paths.iter().any(|path| path.contains(r#"=="Ready""#));
    // `Synced` tells of the last attempt, and stands beside a summary.
    let shows_summary = shown.iter().any(|type_| *type_ != names::SYNCED);
    if has_ready { shown.contains(&names::READY) } else { shows_summary || !known.is_empty() }
}

/// The condition types that the schema names, in an enum or in a default.
fn known_types<'a>(version: &CrdVersion<'a>) -> Vec<&'a str> {
    let list = version.conditions_schema();
    let defaults = [version.status_schema.at(&["default", "conditions"]), list.get("default")];
    let by_default = defaults.into_iter().flat_map(ConditionView::all).map(|entry| entry.type_());
    list.at(&["items", "properties", "type", "enum"]).items().map(Json::str).chain(by_default).collect()
}
