//! When an object was written, for the kinds whose status doesn't say.
//!
//! The API server keeps a time for each writer in `metadata.managedFields`. kubectl leaves that out of its output
//! unless it is asked, so a dump may have none. The times are in UTC, and their text sorts as they do.

use crate::health::ObjectView;
use crate::health::json::Json;

/// The time of the last write. Without a record, the creation stands in for an object that was never edited.
pub(super) fn last(object: &ObjectView<'_>) -> String {
    let created = object.metadata().get("creationTimestamp").str();
    let is_unedited = object.generation() == Some(1);
    last_by(object, |_| true).unwrap_or_else(|| if is_unedited { created } else { "" }.to_owned())
}

/// The time of the last write by anyone who owns a part of the pod template.
pub(super) fn last_of_template(object: &ObjectView<'_>) -> Option<String> {
    last_by(object, |writer| !writer.at(&["fieldsV1", "f:spec", "f:template"]).is_nothing())
}

fn last_by(object: &ObjectView<'_>, counts: impl Fn(&Json<'_>) -> bool) -> Option<String> {
    if object.metadata().get("managedFields").is_nothing() {
        return None;
    }
    let metadata = object.metadata().indexed(5);
    let writers = metadata.root().get("managedFields").items().filter(counts);
    writers.filter_map(|writer| writer.get("time").as_str()).max().map(str::to_owned)
}
