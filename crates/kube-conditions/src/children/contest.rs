//! Pacing a fight with somebody who keeps undoing our apply. No I/O.

use super::{fields::field_set, live::LiveObject};
use crate::{
    cache::{is_apply_by, is_on_object},
    policy::{Now, pace::TokenBucket},
};
use k8s_openapi::jiff::Timestamp;
use serde_json::Value;
use std::{sync::Arc, time::Duration};

/// A child that has stayed as we applied it for this long is no longer contested.
const QUIET: Duration = Duration::from_secs(10);

/// Exists from the first time that an unchanged manifest had to change the child, until that is long ago.
pub(super) struct Contest {
    /// 4 such applies at once, and then one in 10 s, as for a status that another writer overwrites.
    budget: TokenBucket<4, 10>,
    /// What the last of them returned, and when.
    reply: Arc<str>,
    applied_at: Timestamp,
    /// Set when the budget runs out. It stays through the paced applies, so that status holds still.
    complaint: Option<String>,
}

/// What to do with an unchanged manifest during a [`Contest`].
#[derive(Debug, PartialEq)]
pub(super) enum Move {
    /// Our fields are as we left them.
    Keep,
    Apply,
    Hold,
}

impl Contest {
    pub(super) fn after_apply(earlier: Option<Box<Self>>, reply: Arc<str>, now: Now) -> Box<Self> {
        let (mut budget, complaint) = earlier.map(|it| (it.budget, it.complaint)).unwrap_or_default();
        budget.take(1, now);
        Box::new(Self { budget, reply, applied_at: now.at, complaint })
    }

    pub(super) fn is_over(&self, now: Now) -> bool {
        self.complaint.is_none() && self.budget.is_full(now)
    }

    pub(super) fn next_move(
        &mut self,
        manifest: &Value,
        live: Option<&LiveObject>,
        manager: &str,
        now: Now,
    ) -> Move {
        let complaint = match live {
            Some(live) => self.what_was_undone(manifest, live, manager),
            None => Some("somebody keeps deleting it".to_owned()),
        };
        match complaint {
            None if now.at >= self.quiet_at(now) => {
                self.complaint = None;
                Move::Keep
            }
            None => Move::Keep,
            Some(_) if self.budget.empty_until(1, now).is_none() => Move::Apply,
            Some(complaint) => {
                self.complaint.get_or_insert(complaint);
                Move::Hold
            }
        }
    }

    /// What status should say, and when a pass has to look again.
    pub(super) fn complaint(&self, now: Now) -> Option<(String, Duration)> {
        let due = self.budget.empty_until(1, now).unwrap_or(self.quiet_at(now));
        Some((self.complaint.clone()?, now.until(due).max(Duration::from_millis(100))))
    }

    fn quiet_at(&self, now: Now) -> Timestamp {
        Now { at: self.applied_at, ..now }.plus(QUIET)
    }

    fn what_was_undone(&self, manifest: &Value, live: &LiveObject, manager: &str) -> Option<String> {
        let [applied, now] =
            [&self.reply, &live.json].map(|json| serde_json::from_str(json).unwrap_or_default());
        let path = first_difference(manifest, &applied, &now)?;
        let rival = match rival(live, &path, manager) {
            Some(name) => format!("the field manager {name}"),
            None => "somebody".into(),
        };
        Some(format!(
            "{rival} keeps changing {}, so our applies are paced. Stop that, or leave the field out of the manifest",
            path.join(".").replace(".[", "["),
        ))
    }
}

/// The path of a field of the manifest in which two versions differ. Values are never quoted, since they may be secret.
fn first_difference(manifest: &Value, old: &Value, new: &Value) -> Option<Vec<String>> {
    let below = |step: String, found: Option<Vec<String>>| Some([vec![step], found?].concat());
    match manifest {
        Value::Object(fields) => fields
            .iter()
            .find_map(|(key, part)| below(key.clone(), first_difference(part, &old[key], &new[key]))),
        // The server may have put other people's items before ours.
        Value::Array(items) if old.as_array().is_some_and(|old| old.len() == items.len()) => {
            let in_item = |(at, item)| below(format!("[{at}]"), first_difference(item, &old[at], &new[at]));
            items
                .iter()
                .enumerate()
                .find_map(in_item)
                .or_else(|| (!new[items.len()].is_null()).then(Vec::new))
        }
        _ => (old != new).then(Vec::new),
    }
}

/// The manager that has the field now. One that removed it has left no trace.
fn rival<'a>(live: &'a LiveObject, path: &[String], manager: &str) -> Option<&'a str> {
    fn has(node: &Value, path: &[String]) -> bool {
        let Some((step, rest)) = path.split_first() else { return !node.is_null() };
        match node.as_object() {
            Some(items) if step.starts_with('[') => {
                items.is_empty() || items.values().any(|item| has(item, rest))
            }
            Some(fields) => fields.get(&format!("f:{step}")).is_some_and(|field| has(field, rest)),
            None => false,
        }
    }
    let others =
        live.meta.managed_fields.iter().flatten().filter(|it| is_on_object(it) && !is_apply_by(it, manager));
    let owners = others.filter(|entry| has(&field_set(entry).into(), path));
    owners.max_by_key(|entry| entry.time.clone())?.manager.as_deref()
}
