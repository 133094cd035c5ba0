//! Field management, as much of it as a ConfigMap's `data` and its metadata need.

use serde_json::{Value, json};

/// The maps whose keys have managers.
const MAPS: [(&str, &str); 2] = [("/data", "f:data"), ("/metadata/annotations", "f:annotations")];

fn keys(map: Option<&Value>) -> Vec<String> {
    map.and_then(Value::as_object).into_iter().flatten().map(|(key, _)| key.clone()).collect()
}

fn entries(object: &mut Value) -> &mut Vec<Value> {
    let entries = &mut object["metadata"]["managedFields"];
    if entries.is_null() {
        *entries = json!([]);
    }
    entries.as_array_mut().unwrap()
}

/// Records that `manager` has made `new` out of `old` by an update: what it changed is its alone.
pub(super) fn update(old: &Value, new: &mut Value, manager: &str) {
    let mut claimed = json!({});
    for (pointer, set) in MAPS {
        for key in keys(old.pointer(pointer)).into_iter().chain(keys(new.pointer(pointer))) {
            let [before, after] =
                [old, &*new].map(|it| it.pointer(pointer).and_then(|map| map.get(&key)).cloned());
            if before == after {
                continue;
            }
            for owned in entries(new).iter_mut().filter_map(|entry| entry["fieldsV1"].get_mut(set)) {
                owned.as_object_mut().unwrap().remove(&format!("f:{key}"));
            }
            if after.is_some() {
                claimed[set][format!("f:{key}")] = json!({});
            }
        }
    }
    if claimed != json!({}) {
        entries(new).push(json!({"manager": manager, "operation": "Update", "fieldsV1": claimed}));
    }
    let has_fields = |entry: &Value| MAPS.iter().any(|(_, set)| !keys(entry["fieldsV1"].get(set)).is_empty());
    entries(new).retain(has_fields);
}

/// A forced server-side apply of `manifest` to `old`, which is null if there is no such object.
pub(super) fn apply(old: &Value, manifest: &Value, manager: &str) -> Value {
    let mut old = old.clone();
    if !old.is_null() && entries(&mut old).is_empty() {
        update(&Value::Null, &mut old, "before-first-apply");
    }
    let mut new = if old.is_null() { manifest.clone() } else { old.clone() };
    let last =
        entries(&mut new).extract_if(.., |entry| entry["manager"] == manager).last().unwrap_or_default();
    let mut applied = json!({});
    for (pointer, set) in MAPS {
        let mut map = new.pointer(pointer).and_then(Value::as_object).cloned().unwrap_or_default();
        for field in keys(last["fieldsV1"].get(set)) {
            // The field `.` stands for the map itself.
            let Some(key) = field.strip_prefix("f:") else { continue };
            if entries(&mut new).iter().all(|entry| entry["fieldsV1"][set][&field].is_null()) {
                map.remove(key);
            }
        }
        for (key, value) in manifest.pointer(pointer).and_then(Value::as_object).into_iter().flatten() {
            map.insert(key.clone(), value.clone());
            applied[set][format!("f:{key}")] = json!({});
        }
        *pointer.split('/').skip(1).fold(&mut new, |parent, key| &mut parent[key]) = map.into();
    }
    update(&old, &mut new, manager);
    entries(&mut new).retain(|entry| entry["manager"] != manager);
    entries(&mut new).insert(0, json!({"manager": manager, "operation": "Apply", "fieldsV1": applied}));

    let owners =
        |object: &Value| object["metadata"]["ownerReferences"].as_array().cloned().unwrap_or_default();
    let mut all = owners(&old);
    all.retain(|owner| owners(manifest).iter().all(|ours| ours["uid"] != owner["uid"]));
    all.extend(owners(manifest));
    if !all.is_empty() {
        new["metadata"]["ownerReferences"] = all.into();
    }
    new
}
