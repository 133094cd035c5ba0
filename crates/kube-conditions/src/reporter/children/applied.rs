//! What one parent's passes have learned of its children.

use super::address::hash;
use crate::store::{lock, version::predates, versions::MAX_CACHE_LAG};
use kube::api::ObjectMeta;
use std::sync::{Arc, Mutex};
use tokio::{sync::Notify, time::Instant};

/// What the applies of one parent's children last returned, and which are on their way.
///
/// The tracked object owns it. With the author's stores, it tells that an apply would change nothing,
/// and that an event is only its echo. Losing it costs requests, and nothing else.
#[derive(Default)]
pub(in crate::reporter) struct AppliedChildren {
    applied: Mutex<Vec<Applied>>,
    pub(super) unready: Mutex<Vec<UnreadyChild>>,
    /// The hash of each name that is being applied, and whether an event waits for that reply.
    in_flight: Mutex<Vec<(u64, bool)>>,
    replied: Notify,
}

/// What one apply returned.
#[derive(Clone)]
pub(super) struct Applied {
    /// Hashes of where it was sent, and of what.
    place: u64,
    pub(super) manifest: u64,
    pub(super) uid: String,
    version: String,
    /// The reply, which stands in for the store until the watch has come that far.
    reply: Option<(Arc<str>, Instant)>,
}

/// A child that has been unready since some pass, for its deadline and its Pods' complaint.
pub(super) struct UnreadyChild {
    pub(super) place: u64,
    /// The parent's and the child's.
    pub(super) generations: (i64, Option<i64>),
    pub(super) since: Instant,
    /// Status said so before this process began.
    pub(super) had_timed_out: bool,
    pub(super) pod_complaint: Option<String>,
}

/// Marks an apply as on its way, until it is dropped.
pub(super) struct InFlight<'a>(&'a AppliedChildren, u64);

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        lock(&self.0.in_flight).retain(|(name, _)| *name != self.1);
        self.0.replied.notify_waiters();
    }
}

impl AppliedChildren {
    pub(super) fn last(&self, place: u64) -> Option<Applied> {
        lock(&self.applied).iter().find(|applied| applied.place == place).cloned()
    }

    pub(super) fn forget(&self, place: u64) {
        lock(&self.applied).retain(|applied| applied.place != place);
    }

    pub(super) fn remember(&self, applied: Applied) {
        let mut all = lock(&self.applied);
        all.retain(|earlier| earlier.place != applied.place);
        all.reserve_exact(1);
        all.push(applied);
    }

    pub(super) fn begin_apply(&self, name: &str) -> InFlight<'_> {
        lock(&self.in_flight).push((hash(name), false));
        InFlight(self, hash(name))
    }

    /// Whether this version from the watch is what our own apply returned.
    ///
    /// The event often comes before that reply, and then waits for it. Only one for each child does,
    /// so that a request that hangs holds up nothing else.
    pub(in crate::reporter) async fn is_echo(&self, child: &ObjectMeta) -> bool {
        let name = hash(child.name.as_deref().unwrap_or_default());
        let is_first = |(it, waits): &mut (u64, bool)| *it == name && !std::mem::replace(waits, true);
        let mut waits = lock(&self.in_flight).iter_mut().any(is_first);
        while waits {
            let replied = self.replied.notified();
            waits = lock(&self.in_flight).contains(&(name, true));
            if waits {
                replied.await;
            }
        }
        lock(&self.applied).iter_mut().fold(false, |is_echo, applied| applied.hear(child) | is_echo)
    }

    /// Keeps what we know from growing with each child that was ever applied.
    pub(super) fn retain(&self, is_wanted: impl Fn(u64) -> bool) {
        lock(&self.applied).retain(|applied| is_wanted(applied.place));
        lock(&self.unready).retain(|unready| is_wanted(unready.place));
    }

    /// A watch that broke, or that selects by label, may never bring the child.
    pub(in crate::reporter) fn expire_replies(&self) {
        for applied in lock(&self.applied).iter_mut() {
            applied.reply.take_if(|(_, since)| since.elapsed() > MAX_CACHE_LAG);
        }
    }
}

impl Applied {
    pub(super) fn new(place: u64, manifest: u64, returned: &ObjectMeta) -> Self {
        Self {
            place,
            manifest,
            uid: returned.uid.clone().unwrap_or_default(),
            version: version(returned).into(),
            reply: None,
        }
    }

    pub(super) fn is(&self, child: &ObjectMeta) -> bool {
        Some(&self.uid) == child.uid.as_ref() && self.version == version(child)
    }

    fn is_ahead_of(&self, cached: Option<&ObjectMeta>) -> bool {
        cached.is_none_or(|cached| predates(version(cached), &self.version))
    }

    /// Only where the echo filter hears of the child: to a store, a child that is yet to come
    /// and one that was deleted look the same.
    pub(super) fn keep_reply(&mut self, reply: &Arc<str>, cached: Option<&ObjectMeta>) {
        self.reply = self.is_ahead_of(cached).then(|| (reply.clone(), Instant::now()));
    }

    /// The reply, if the store has yet to catch up with it.
    pub(super) fn reply_ahead_of(&self, cached: Option<&ObjectMeta>) -> Option<Arc<str>> {
        self.reply.as_ref().filter(|_| self.is_ahead_of(cached)).map(|(reply, _)| reply.clone())
    }

    /// Takes in a version from the watch, and tells whether it is the one that we applied.
    fn hear(&mut self, child: &ObjectMeta) -> bool {
        if Some(&self.uid) == child.uid.as_ref() && !self.is_ahead_of(Some(child)) {
            self.reply = None;
        }
        self.is(child)
    }
}

fn version(meta: &ObjectMeta) -> &str {
    meta.resource_version.as_deref().unwrap_or_default()
}
