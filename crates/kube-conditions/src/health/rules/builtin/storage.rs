//! Volumes, their claims and their attachments.

use super::writes;
use crate::health::Health::{Degraded, Failed, Healthy, Progressing};
use crate::health::rules::common::{UNREPORTED, first_true, no_status};
use crate::health::{ObjectView, Verdict};

pub(super) fn volume_claim(object: &ObjectView<'_>) -> Verdict {
    match object.status().get("phase").str() {
        "Lost" => Verdict::new(Failed, "Lost", "its volume no longer exists"),
        "Bound" => {
            let errors = ["ControllerResizeError", "NodeResizeError", "ModifyVolumeError"];
            let changes = ["FileSystemResizePending", "Resizing", "ModifyingVolume"];
            if let Some(error) = first_true(object, &errors) {
                Verdict::citing(Degraded, &error)
            } else if let Some(change) = first_true(object, &changes) {
                Verdict::citing(Progressing, &change)
            } else {
                unbegun_resize(object).unwrap_or_else(|| Verdict::new(Healthy, "Bound", ""))
            }
        }
        _ => {
            Verdict::new(Progressing, "Pending", "not bound yet; some claims bind only once a pod uses them")
                .dated(object.metadata().get("creationTimestamp").str())
        }
    }
}

/// A claim has no generation, so until the resizer writes a condition only the sizes show that it was edited.
fn unbegun_resize(object: &ObjectView<'_>) -> Option<Verdict> {
    let spec = object.spec().indexed(3);
    let wanted = spec.root().at(&["resources", "requests", "storage"]).text();
    let actual = object.status().at(&["capacity", "storage"]).text();
    (bytes(actual)? < bytes(wanted)?).then(|| {
        Verdict::new(
            Progressing,
            "ResizePending",
            format!("it has {actual} of the {wanted} that it asks for"),
        )
        .dated(&writes::last(object))
    })
}

/// The value of a quantity such as `1.5Gi` or `500M`, to the nearest byte.
fn bytes(quantity: &str) -> Option<f64> {
    let number = quantity.trim_end_matches(char::is_alphabetic);
    let power =
        |prefix: u8| (1..).zip(b"KMGTPE").find(|(_, known)| **known == prefix).map(|(power, _)| power);
    let factor = match &quantity.as_bytes()[number.len()..] {
        [] => 1.0,
        [b'm'] => 0.001,
        [prefix] => 1000_f64.powi(power(prefix.to_ascii_uppercase())?),
        [prefix, b'i'] => 1024_f64.powi(power(*prefix)?),
        _ => return None,
    };
    Some((number.parse::<f64>().ok()? * factor).round())
}

pub(super) fn volume(object: &ObjectView<'_>) -> Verdict {
    let text = |key| object.status().get(key).str();
    let health = match text("phase") {
        "" => return no_status(object, UNREPORTED),
        "Available" | "Bound" | "Released" => Healthy,
        "Failed" => Failed,
        _ => Progressing,
    };
    Verdict::new(health, text("phase").to_owned(), text("message").to_owned())
        .dated(text("lastPhaseTransitionTime"))
}

pub(super) fn volume_attachment(object: &ObjectView<'_>) -> Verdict {
    let status = object.status();
    match status.at(&["attachError", "message"]).as_str() {
        _ if status.get("attached").is_true() => Verdict::new(Healthy, "Attached", ""),
        Some(error) => Verdict::new(Degraded, "AttachError", error.to_owned()),
        None => Verdict::new(Progressing, "Attaching", "the volume is not attached yet"),
    }
}
