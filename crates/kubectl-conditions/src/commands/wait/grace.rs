//! The time that `--fail-on degraded` gives trouble to pass. No I/O: the clock is an argument.

use std::{collections::HashMap, time::Duration};

use k8s_openapi::jiff::Timestamp;
use tokio::time::Instant;

use crate::{cause::Id, persistence::Persistence};

/// It covers the kubelet's first retry of a start or a pull, which comes after 10 s.
const GRACE: Duration = Duration::from_secs(30);

/// When, and how, an object was seen.
#[derive(Clone, Copy)]
pub(super) struct ObservedAt {
    pub(super) at: Instant,
    pub(super) clock: Timestamp,
    /// Whether it is in a file, and so will never change.
    pub(super) is_final: bool,
}

/// Some objects that are Degraded, each with the end of its grace.
#[derive(Clone, Default)]
pub(super) struct Grace {
    /// `None` before the first sighting.
    ends: Option<HashMap<Id, Instant>>,
}

impl Grace {
    /// Takes all that is Degraded now, and forgets the rest. Returns one that is out of time, if any is.
    ///
    /// An object's own account of the time counts only at the first sighting. From then on the wait sees for itself
    /// when trouble begins, and needs no agreement between its clock and the cluster's.
    pub(super) fn update<'a>(
        &mut self,
        degraded: impl Iterator<Item = (&'a Id, Persistence)>,
        seen: ObservedAt,
    ) -> Option<&'a Id> {
        let before = self.ends.take();
        let (ends, mut overdue) = (self.ends.insert(HashMap::new()), None);
        for (id, persistence) in degraded {
            let left = match persistence {
                Persistence::Expected => continue,
                Persistence::Lasting => Duration::ZERO,
                Persistence::Undated if seen.is_final => Duration::ZERO,
                Persistence::Since(began) if before.is_none() => {
                    let age = u64::try_from(seen.clock.as_second() - began).unwrap_or_default();
                    GRACE.saturating_sub(Duration::from_secs(age))
                }
                Persistence::Since(_) | Persistence::Recent | Persistence::Undated => GRACE,
            };
            let known = before.as_ref().and_then(|ends| ends.get(id));
            let end = known.map_or(seen.at + left, |known| (seen.at + left).min(*known));
            ends.insert(id.clone(), end);
            overdue = overdue.or((end <= seen.at).then_some(id));
        }
        overdue
    }

    /// For an object that was seen well, or at another generation.
    pub(super) fn restarted() -> Self {
        Self { ends: Some(HashMap::new()) }
    }

    pub(super) fn first_end(&self) -> Option<Instant> {
        self.ends.iter().flat_map(HashMap::values).min().copied()
    }
}

#[cfg(test)]
mod tests {
    use super::{Persistence::*, *};

    /// Each step is a second of the wait, with the Pods that are Degraded then. Returns the second of the failure.
    fn failure(steps: &[(u32, &[(&str, Persistence)])]) -> Option<u32> {
        let (start, mut grace) = (Instant::now(), Grace::default());
        let is_overdue = |(second, pods): &&(u32, &[(&str, Persistence)])| {
            let pods: Vec<_> =
                pods.iter().map(|(name, it)| (Id::new("v1", "Pod", "", name, ""), *it)).collect();
            let since_start = Duration::from_secs((*second).into());
            let seen = ObservedAt {
                at: start + since_start,
                clock: Timestamp::UNIX_EPOCH + since_start,
                is_final: false,
            };
            grace.update(pods.iter().map(|(id, it)| (id, *it)), seen).is_some()
        };
        steps.iter().find(is_overdue).map(|(second, _)| *second)
    }

    #[test]
    fn trouble_fails_once_it_has_lasted_30_seconds() {
        let pod = &[("a", Recent)][..];
        assert_eq!(failure(&[(5, pod), (34, pod), (35, pod)]), Some(35));
    }

    #[test]
    fn a_recovery_starts_the_time_again() {
        let pod = &[("a", Recent)][..];
        assert_eq!(failure(&[(0, pod), (20, &[]), (21, pod), (50, pod), (51, pod)]), Some(51));
    }

    #[test]
    fn pods_that_stumble_one_after_another_each_have_their_own_time() {
        let (a, b) = (("a", Recent), ("b", Recent));
        assert_eq!(failure(&[(0, &[a]), (20, &[a, b]), (40, &[b])]), None);
    }

    #[test]
    fn a_time_in_the_status_counts_only_at_the_first_sighting() {
        let pod = &[("a", Since(-20))][..];
        assert_eq!(failure(&[(0, pod), (9, pod), (10, pod)]), Some(10));
        assert_eq!(failure(&[(0, &[]), (1, pod), (30, pod), (31, pod)]), Some(31));
    }

    #[test]
    fn trouble_that_turns_out_to_be_lasting_fails_at_once() {
        assert_eq!(failure(&[(0, &[("a", Recent)]), (1, &[("a", Lasting)])]), Some(1));
    }

    #[test]
    fn expected_trouble_never_fails() {
        assert_eq!(failure(&[(0, &[("a", Expected)]), (3600, &[("a", Expected)])]), None);
    }
}
