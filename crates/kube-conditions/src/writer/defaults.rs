//! Remembering what the API server fills in, so that it doesn't count as a change. No I/O.

use crate::store::merge::{Fields, includes};
use serde_json::Value;

/// The values of one object's status that came back from a write with more in them.
///
/// An author sets a Service's ingress to `[{ip}]`, and the server stores `[{ip, ipMode}]`. Without
/// this, each later call would see a difference, and send a write that changes nothing.
#[derive(Default)]
pub(super) struct ServerDefaults(Vec<Completed>);

/// What we sent for one path, and what the server stored for it.
struct Completed {
    path: Vec<String>,
    sent: Value,
    stored: Value,
}

impl ServerDefaults {
    /// Takes in the status that the server made of `patch`.
    pub(super) fn learn(&mut self, patch: &Fields, stored: &Fields) {
        retain_leaves(&mut patch.clone(), Some(stored), &mut Vec::new(), &mut |path, sent, stored| {
            self.0.retain(|known| known.path != path);
            if sent != stored && includes(stored, sent) {
                self.0.push(Completed { path: path.to_vec(), sent: sent.clone(), stored: stored.clone() });
            }
            true
        });
    }

    /// Takes out of `patch` what the server would only turn into what is stored already.
    pub(super) fn drop_from(&self, patch: &mut Fields, stored: &Fields) {
        retain_leaves(patch, Some(stored), &mut Vec::new(), &mut |path, sent, stored| {
            !self.0.iter().any(|known| known.path == path && known.sent == *sent && known.stored == *stored)
        });
    }
}

/// Keeps each value that `patch` replaces whole if `keep` says so, given its path, itself and the stored value.
fn retain_leaves(
    patch: &mut Fields,
    stored: Option<&Fields>,
    path: &mut Vec<String>,
    keep: &mut impl FnMut(&[String], &Value, &Value) -> bool,
) {
    patch.retain(|key, sent| {
        let stored = stored.and_then(|stored| stored.get(key)).unwrap_or(&Value::Null);
        path.push(key.clone());
        let is_kept = match sent {
            Value::Object(inner) if !inner.is_empty() => {
                retain_leaves(inner, stored.as_object(), path, keep);
                !inner.is_empty()
            }
            sent => keep(path, sent, stored),
        };
        path.pop();
        is_kept
    });
}
