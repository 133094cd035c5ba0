//! All that happened in one namespace, and the questions that checks ask of it.

use std::{collections::BTreeSet, ops::Range};

use kube_conditions::health::Health;

use super::{Object, Time, Version};

pub(crate) type Span = Range<Time>;

/// The record of one copy of the sample, and of all else in its namespace.
#[derive(Clone, Default)]
pub(crate) struct Trace {
    /// In the order in which they appeared.
    objects: Vec<Object>,
    /// The uid of the copy.
    pub(crate) sample_uid: String,
    /// What the audit did.
    pub(crate) actions: Vec<(Time, String)>,
    /// Whether the audit has admission refuse its children.
    pub(crate) expects_refusals: bool,
    /// When admission first refused one of its children.
    pub(crate) refused: Option<Time>,
    /// Whether the operator has sent any request about this namespace.
    pub(crate) is_visited: bool,
    /// Whether the latest wait for the operator outlasted the patience.
    pub(crate) is_overdue: bool,
    /// The end of the record.
    pub(crate) now: Time,
}

impl Trace {
    pub(super) fn add(&mut self, version: Version) {
        let metadata = &version.json["metadata"];
        match self.objects.iter_mut().rfind(|it| metadata["uid"] == it.uid()) {
            // A new list repeats what hasn't changed.
            Some(known)
                if known.latest().json["metadata"]["resourceVersion"] == metadata["resourceVersion"] => {}
            Some(known) => known.push(version),
            None => self.objects.push(Object::new(version)),
        }
    }

    pub(super) fn mark_gone(&mut self, at: Time, is_gone: impl Fn(&Object) -> bool) {
        self.objects
            .iter_mut()
            .filter(|it| it.gone.is_none() && is_gone(it))
            .for_each(|it| it.gone = Some(at));
    }

    /// The record as it was at `time`.
    pub(crate) fn until(&self, time: Time) -> Self {
        let objects = self.objects().filter_map(|object| object.until(time)).collect();
        let actions = self.actions.iter().filter(|(at, _)| *at <= time).cloned().collect();
        let refused = self.refused.filter(|at| *at <= time);
        Self { objects, actions, refused, now: time, sample_uid: self.sample_uid.clone(), ..*self }
    }

    pub(crate) fn objects(&self) -> impl Iterator<Item = &Object> {
        self.objects.iter()
    }

    pub(crate) fn object(&self, uid: &str) -> Option<&Object> {
        self.objects().find(|it| it.uid() == uid)
    }

    pub(crate) fn sample(&self) -> Option<&Object> {
        self.object(&self.sample_uid)
    }

    pub(crate) fn sample_versions(&self) -> impl DoubleEndedIterator<Item = &Version> + Clone {
        self.sample().into_iter().flat_map(Object::versions)
    }

    /// When the copy was created.
    pub(crate) fn start(&self) -> Time {
        self.sample().map_or(self.now, |sample| sample.first().at)
    }

    /// When the copy went.
    pub(crate) fn gone(&self) -> Option<Time> {
        self.sample()?.gone
    }

    /// The health reader's words for the latest status.
    pub(crate) fn verdict(&self) -> String {
        self.sample().map(|sample| sample.latest().verdict.to_string()).unwrap_or_default()
    }

    pub(crate) fn is_green(&self) -> bool {
        self.is_green_at(self.now)
    }

    pub(crate) fn is_green_at(&self, time: Time) -> bool {
        self.sample().and_then(|sample| sample.at(time)).is_some_and(Version::is_green)
    }

    /// Since when it has been green without a break, or not green, whichever it is now.
    pub(crate) fn last_green_change(&self) -> Time {
        let is_green = self.is_green();
        let same = self.sample_versions().rev().take_while(|version| version.is_green() == is_green);
        same.last().map_or(self.now, |version| version.at)
    }

    /// The objects that the copy has ever owned directly.
    pub(crate) fn children(&self) -> impl Iterator<Item = &Object> {
        self.objects().filter(|it| it.was_owned_by(&self.sample_uid))
    }

    /// Those that exist, and are not on their way out.
    pub(crate) fn live_children(&self) -> impl Iterator<Item = &Object> {
        self.children().filter(|it| it.gone.is_none() && !it.latest().is_deleting())
    }

    /// The first live child of each kind by name, which is the same one in each copy.
    pub(crate) fn child_of_each_kind(&self) -> Vec<&Object> {
        let mut children: Vec<_> = self.live_children().collect();
        children.sort_by_key(|it| (it.kind(), it.latest().has_completed(), it.name()));
        children.dedup_by(|one, other| one.is_of_kind(other));
        children
    }

    /// The objects that the copy has ever owned, at any depth.
    pub(crate) fn owned(&self) -> Vec<&Object> {
        let mut owned: Vec<_> = self.children().collect();
        let mut known: BTreeSet<_> = owned.iter().map(|it| it.uid()).chain([&*self.sample_uid]).collect();
        let mut next = 0;
        while let Some(&owner) = owned.get(next) {
            owned.extend(self.objects().filter(|it| it.was_owned_by(owner.uid()) && known.insert(it.uid())));
            next += 1;
        }
        owned
    }

    /// The Pods among them.
    pub(crate) fn pods(&self) -> Vec<&Object> {
        self.owned().into_iter().filter(|it| it.kind() == "Pod").collect()
    }

    pub(crate) fn ready_pods(&self, time: Time) -> usize {
        self.pods().iter().filter(|pod| pod.at(time).is_some_and(Version::is_ready_pod)).count()
    }

    /// The stretches in which it had Pods that should run, and none of them was ready.
    pub(crate) fn pods_down(&self) -> Vec<Span> {
        let pods = self.pods();
        self.spans(|time| {
            let mut unfinished =
                pods.iter().filter_map(|pod| pod.at(time)).filter(|it| !it.has_completed()).peekable();
            unfinished.peek().is_some() && !unfinished.any(Version::is_ready_pod)
        })
    }

    /// A live Pod, or a workload with Pods, that is not yet up or done.
    pub(crate) fn unready_workload(&self) -> Option<&Object> {
        let is_unready = |object: &&Object| match (object.kind(), object.latest()) {
            // A Pod that has failed stays so, and its owner tells whether it was replaced.
            ("Pod", pod) => {
                !pod.is_ready_pod() && !pod.has_completed() && pod.json["status"]["phase"] != "Failed"
            }
            ("Deployment" | "ReplicaSet" | "StatefulSet" | "DaemonSet" | "Job", workload) => {
                workload.verdict.health() == Health::Progressing
            }
            _ => false,
        };
        self.owned().into_iter().filter(|it| it.gone.is_none()).find(is_unready)
    }

    /// The last time at which the copy or something that it owns appeared, went, or took a step.
    pub(crate) fn last_progress(&self) -> Time {
        let objects = self.owned().into_iter().chain(self.sample());
        objects.map(|it| it.gone.unwrap_or(it.progressed)).max().unwrap_or_default()
    }

    /// The stretches of time in which `holds` is true. It is asked about each time at which something happened.
    pub(crate) fn spans(&self, holds: impl Fn(Time) -> bool) -> Vec<Span> {
        let changes = self.objects().flat_map(|it| it.versions().map(|version| version.at).chain(it.gone));
        let (mut spans, mut start) = (Vec::new(), None);
        for time in changes.chain(self.refused).collect::<BTreeSet<_>>() {
            match (holds(time), start) {
                (true, None) => start = Some(time),
                (false, Some(since)) => {
                    spans.push(since..time);
                    start = None;
                }
                (true, Some(_)) | (false, None) => {}
            }
        }
        spans.extend(start.map(|since| since..self.now));
        spans
    }
}
