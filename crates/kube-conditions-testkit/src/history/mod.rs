//! Recorded versions of objects, and what can be asked of them. No I/O.

mod assertions;
mod lint;
mod version;

use std::{collections::HashMap, fmt};

pub use version::ObjectVersion;
pub(crate) use version::revision_of;

const ABSENT: &str = "absent";
const PRINTED_VERSIONS: usize = 60;

/// The versions of one or more objects, oldest first, from [`HistoryRecorder::history`](crate::HistoryRecorder::history).
///
/// An assertion must hold for each object in it, where an object that was deleted and made again counts as
/// two. A failure prints that object's versions. So that no assertion passes for want of evidence, all fail
/// on a history that is empty or [has gaps](Self::gaps).
///
/// ```
/// # fn example(history: kube_conditions_testkit::History) {
/// history.assert_went("Synced", &["True", "False", "True"]);
/// history.assert_status_written_at_most(5);
/// history.assert_never("stalled", |version| version.is("Stalled", "True"));
/// # }
/// ```
#[derive(Clone, Default)]
pub struct History {
    pub(crate) versions: Vec<ObjectVersion>,
    pub(crate) gaps: Vec<String>,
}

impl History {
    /// Every version, in the order of the writes. Objects that were there at the start come first.
    pub fn versions(&self) -> &[ObjectVersion] {
        &self.versions
    }

    /// The newest version.
    pub fn last(&self) -> Option<&ObjectVersion> {
        self.versions.last()
    }

    /// For each stretch in which versions may have been lost, a sentence that says where and why.
    pub fn gaps(&self) -> &[String] {
        &self.gaps
    }

    /// A history for each uid, in the order of first appearance.
    pub fn objects(&self) -> Vec<Self> {
        let (mut places, mut objects) = (HashMap::new(), Vec::new());
        for version in &self.versions {
            let place = *places.entry(version.uid()).or_insert_with(|| {
                objects.push(self.with(Vec::new()));
                objects.len() - 1
            });
            objects[place].versions.push(version.clone());
        }
        objects
    }

    /// The versions of the objects with this name.
    pub fn named(&self, name: &str) -> Self {
        self.with(self.versions.iter().filter(|version| version.name() == name).cloned().collect())
    }

    /// Each object's versions from the first for which `start` holds, such as the first that is ready.
    pub fn since(&self, mut start: impl FnMut(&ObjectVersion) -> bool) -> Self {
        let mut started = HashMap::new();
        let kept = self.versions.iter().filter(|version| {
            let started = started.entry(version.uid()).or_insert(false);
            *started = *started || start(version);
            *started
        });
        self.with(kept.cloned().collect())
    }

    /// The statuses that a condition went through, without repeats. The time before it first appeared is
    /// left out, and a later time without it is `"absent"`. Several objects are listed one after another.
    pub fn transitions(&self, type_: &str) -> Vec<String> {
        let of_one = |object: &Self| {
            let statuses = object.versions.iter().map(|version| version.status_of(type_));
            let mut statuses: Vec<_> = statuses.skip_while(|it| *it == ABSENT).map(String::from).collect();
            statuses.dedup();
            statuses
        };
        self.objects().iter().flat_map(of_one).collect()
    }

    /// How often `status` changed, over all objects. A write that changes nothing makes no version: to count
    /// requests, read the [`AuditLog`](crate::AuditLog).
    pub fn status_writes(&self) -> usize {
        let changes =
            |object: &Self| object.versions.windows(2).filter(|v| v[0].status() != v[1].status()).count();
        self.objects().iter().map(changes).sum()
    }

    fn with(&self, versions: Vec<ObjectVersion>) -> Self {
        Self { versions, gaps: self.gaps.clone() }
    }

    /// Prints one object, with an arrow at `marked`. A long history is cut to the part around the arrow.
    fn print_object(&self, f: &mut impl fmt::Write, marked: Option<usize>) -> fmt::Result {
        let Some(first) = self.versions.first() else { return Ok(()) };
        let namespace = first.namespace().map(|namespace| format!("{namespace}/")).unwrap_or_default();
        let count = self.versions.len();
        writeln!(f, "{namespace}{} (uid {}), {count} versions:", first.name(), first.uid())?;
        let end = marked.map_or(count, |index| (index + 10).max(PRINTED_VERSIONS).min(count));
        let start = end.saturating_sub(PRINTED_VERSIONS);
        if start > 0 {
            writeln!(f, "   … {start} earlier")?;
        }
        for index in start..end {
            writeln!(f, "{} {}", if marked == Some(index) { "->" } else { "  " }, self.versions[index])?;
        }
        if end < count {
            writeln!(f, "   … {} later", count - end)?;
        }
        Ok(())
    }
}

/// Each object, with a line for each version.
impl fmt::Display for History {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.objects().iter().try_for_each(|object| object.print_object(f, None))?;
        self.gaps.iter().try_for_each(|gap| writeln!(f, "gap: {gap}"))
    }
}

impl fmt::Debug for History {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
