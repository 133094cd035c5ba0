//! What differs between two versions of a status. No I/O.

use serde_json::Value;

/// Fields that the conditions already speak for.
const BOOKKEEPING: [&str; 4] = ["conditions", "observedGeneration", "lastDoneGeneration", "operation"];

pub enum Change {
    Condition {
        type_: String,
        status: String,
        reason: String,
        message: String,
    },
    /// `Ready` says the same as before, but now of this generation.
    ReadyMoved {
        status: String,
        generation: i64,
    },
    Removed(String),
    Field(String, String),
}

fn conditions(status: &Value) -> impl Iterator<Item = &Value> {
    status["conditions"].as_array().into_iter().flatten()
}

fn find<'a>(status: &'a Value, like: &Value) -> Option<&'a Value> {
    conditions(status).find(|entry| entry["type"] == like["type"])
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// `Ready` repeats the most telling message of the others, for the Status column. Here that is noise.
fn gist(entry: &Value) -> [String; 3] {
    let message = if entry["type"] == "Ready" { String::new() } else { text(&entry["message"]) };
    [text(&entry["status"]), text(&entry["reason"]), message]
}

pub fn between(old: &Value, new: &Value) -> Vec<Change> {
    let mut changes = Vec::new();
    for entry in conditions(new) {
        let (type_, [status, reason, message]) = (text(&entry["type"]), gist(entry));
        match (find(old, entry).filter(|was| gist(was) == gist(entry)), entry["observedGeneration"].as_i64())
        {
            (None, _) => {
                let first = conditions(new).find(|other| !message.is_empty() && gist(other)[2] == message);
                let repeated = first.filter(|first| *first != entry);
                let message = repeated.map_or(message, |first| format!("(as {})", text(&first["type"])));
                changes.push(Change::Condition { type_, status, reason, message });
            }
            // Only for `Ready` is that news: it is what `kubectl wait` waits for.
            (Some(was), Some(generation)) if type_ == "Ready" && was["observedGeneration"] != generation => {
                changes.push(Change::ReadyMoved { status, generation });
            }
            _ => {}
        }
    }
    let removed = conditions(old).filter(|was| find(new, was).is_none());
    changes.extend(removed.map(|was| Change::Removed(text(&was["type"]))));
    let fields = new.as_object().into_iter().flatten();
    let changed =
        fields.filter(|(name, value)| !BOOKKEEPING.contains(&name.as_str()) && old[name] != **value);
    changes.extend(changed.map(|(name, value)| Change::Field(name.clone(), text(value))));
    changes
}
