//! From a plan to the patch that stores it. No I/O.

use super::computed::ComputeFields;
use crate::{
    model::{CommonStatus, ConditionList, record::Record},
    policy::{
        pace::{Change, Interference},
        report::StatusRules,
    },
    store::{
        merge::{self, Fields, Patch},
        status::{ReportedStatus, own_fields},
        version::Version,
    },
};
use serde_json::Value;

/// The smallest merge patch that turns the library's part of `stored` into `planned`, and applies `field_changes`
/// to the author's fields.
pub(super) fn status_patch<S: ReportedStatus>(
    stored: &S,
    planned: &CommonStatus,
    field_changes: [Option<&Fields>; 2],
    compute: Option<&ComputeFields>,
) -> serde_json::Result<(Patch, Change)> {
    let common: CommonStatus = stored.common().retype();
    let mut change = Change::between(&common, planned);
    let keeps_fields = compute.is_none() && field_changes.iter().flatten().all(|fields| fields.is_empty());
    if change == Change::Nothing && keeps_fields {
        return Ok((Patch::default(), change));
    }
    let stored = own_fields(stored)?;
    let mut wanted = stored.clone();
    field_changes.into_iter().flatten().for_each(|fields| merge::apply(&mut wanted, fields));
    if let Some(compute) = compute {
        wanted = compute.apply(wanted, planned);
    }
    let mut patch = merge::diff(&stored, &wanted);
    if !patch.is_empty() {
        change = change.max(Change::Detail);
    }
    let replaces_lists_of = merge::keeps_list_items(&patch, &stored).then_some(stored);
    if common == CommonStatus::default() {
        // A first status goes whole, since the schema may require fields that are still at their defaults.
        patch.append(&mut wanted);
    }
    patch.append(&mut common_patch(&common, planned)?);
    let conditions = (common.conditions != planned.conditions).then(|| planned.conditions.clone());
    Ok((Patch { fields: patch, conditions, replaces_lists_of }, change))
}

/// The patch of the library's fields other than `conditions`.
fn common_patch(old: &CommonStatus, new: &CommonStatus) -> serde_json::Result<Fields> {
    let without_list = |status: &CommonStatus| {
        merge::fields_of(&CommonStatus { conditions: Default::default(), ..status.clone() })
    };
    let mut patch = merge::diff(&without_list(old)?, &without_list(new)?);
    if let (None, Some(Value::Object(record))) = (&old.operation, patch.get_mut("operation")) {
        // The server may hold a record that we couldn't parse. Clear its keys, or they would merge into ours.
        for key in Record::OPTIONAL_KEYS {
            record.entry(key).or_insert(Value::Null);
        }
    }
    Ok(patch)
}

/// What other writers did between two versions. `None` if a user asked for something, which is never paced.
pub(super) fn interference<S: ReportedStatus>(
    before: &Version<S>,
    after: &Version<S>,
    rules: &StatusRules,
) -> Option<Interference> {
    if before.metadata.generation != after.metadata.generation
        || before.metadata.annotations != after.metadata.annotations
    {
        return None;
    }
    let (old, new) = (before.status.common(), after.status.common());
    let types = old.conditions.iter().chain(new.conditions.iter()).map(|entry| entry.type_());
    let changed =
        Vec::from_iter(types.filter(|type_| old.conditions.get(type_) != new.conditions.get(type_)));
    let overwrote_ours = old.operation != new.operation
        || old.observed_generation != new.observed_generation
        || old.last_done_generation != new.last_done_generation
        || changed.iter().any(|type_| rules.owns(type_));
    let sets_gate = |type_| {
        rules.declaration.find(type_).is_some_and(|it| it.external && it.gates_ready())
            && old.conditions.status_of(type_) != new.conditions.status_of(type_)
    };
    Some(if overwrote_ours {
        Interference::Overwrote
    } else if changed.into_iter().any(sets_gate) {
        // Whoever sets a gate may well store its result in the author's fields too.
        Interference::SetGate
    } else if own_fields(&before.status).ok() != own_fields(&after.status).ok() {
        Interference::Overwrote
    } else {
        Interference::Elsewhere
    })
}

/// Whether a path such as `status.phase` leads into the author's fields.
pub(super) fn is_authors_field(path: &str) -> bool {
    let field = path.strip_prefix("status.").and_then(|rest| rest.split(['.', '[']).next());
    field.is_some_and(|field| !["conditions", "operation"].contains(&field))
}
