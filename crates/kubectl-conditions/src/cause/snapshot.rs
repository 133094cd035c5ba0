//! The objects and events at hand, and how much of the cluster they are.

use std::{collections::HashMap, rc::Rc};

use k8s_openapi::jiff::Timestamp;

use super::{FailedRun, Id, LogExcerpt, Object, clock, event::Event};
use crate::item::Item;

/// Cheap to clone: the objects are shared.
#[derive(Clone, Default)]
pub(crate) struct Snapshot {
    /// Of two with one name, the first counts.
    pub(crate) objects: Vec<Rc<Object>>,
    pub(super) events: Vec<Rc<Event>>,
    /// Whether any event was added, even one that was not worth keeping.
    pub(super) has_events: bool,
    pub(crate) coverage: Coverage,
    /// What was found in the logs of crashed containers, by [`FailedRun::key`].
    pub(super) logs: HashMap<String, LogExcerpt>,
    /// When a cluster was read, or the newest time in a dump. In seconds since 1970.
    pub(super) now: i64,
}

#[derive(Clone, Default)]
pub(crate) enum Coverage {
    /// Files, which don't say what was left out of them.
    #[default]
    Dump,
    /// Parts of a cluster. A need without an answer has not been read, or could not be.
    Cluster(HashMap<Need, Answer>),
}

/// Something that the walk would like to have in its snapshot.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Need {
    Object(Id),
    /// The objects of a kind that match a label selector. `of` has no name, and no namespace for all of them.
    List {
        of: Id,
        selector: String,
    },
    /// Every kind in which an owner might have unwell children, since owners don't list them.
    Children(Scope),
    /// Every kind: any object can have a finalizer.
    Everything(Scope),
    /// Every custom kind in a namespace.
    CustomObjects(String),
    /// The Leases of the whole cluster, or else those of this namespace.
    Leases(String),
    /// The warnings about an object, and all events about a claim.
    Events(Id),
    /// The events about an object that have this reason, though they are no warnings.
    EventsWithReason(Id, &'static str),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Scope {
    Namespace(String),
    /// The kinds that have no namespace.
    ClusterScoped,
    WholeCluster,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Answer {
    /// The snapshot has all that exists of it. The fields describe its kind, which a reference may not.
    Read {
        api_version: String,
        is_namespaced: bool,
    },
    KindNotServed,
}

impl Scope {
    /// Whether it has the objects of kinds that have namespaces, or of those that have none.
    pub(crate) fn admits(&self, is_namespaced: bool) -> bool {
        match self {
            Self::Namespace(_) => is_namespaced,
            Self::ClusterScoped => !is_namespaced,
            Self::WholeCluster => true,
        }
    }

    pub(crate) fn namespace(&self) -> Option<&str> {
        match self {
            Self::Namespace(name) => Some(name),
            Self::ClusterScoped | Self::WholeCluster => None,
        }
    }
}

impl Snapshot {
    /// Adds an object or an event. For an object, returns its index in `objects`.
    pub(crate) fn add(&mut self, item: &Item, now: Timestamp) -> Option<usize> {
        if Event::is_one(&item.object) {
            self.has_events = true;
            self.advance(clock::newest(item.object.json()), now);
            self.events.extend(Event::read(&item.object).map(Rc::new));
            return None;
        }
        let object = Object::new(item, now);
        self.advance(object.touched, now);
        self.objects.push(Rc::new(object));
        Some(self.objects.len() - 1)
    }

    /// Moves a dump's time on to `recorded`. A time that lies in the future is somebody's mistake, and would make
    /// every crash look old and every Lease look expired.
    fn advance(&mut self, recorded: Option<i64>, wall_clock: Timestamp) {
        const MAX_CLOCK_SKEW: i64 = 24 * 60 * clock::MINUTE;
        if let Some(recorded) = recorded
            && recorded <= wall_clock.as_second() + MAX_CLOCK_SKEW
        {
            self.now = self.now.max(recorded);
        }
    }

    /// Says that the objects are parts of a cluster, as it is at `now`.
    pub(crate) fn set_live(&mut self, answers: HashMap<Need, Answer>, now: Timestamp) {
        (self.coverage, self.now) = (Coverage::Cluster(answers), now.as_second());
    }

    pub(crate) fn now(&self) -> Timestamp {
        Timestamp::from_second(self.now).unwrap_or_default()
    }

    /// Keeps what the end of a run's log tells. Says whether it tells anything.
    pub(crate) fn add_log(&mut self, run: &FailedRun, tail: &str) -> bool {
        LogExcerpt::of(tail).map(|excerpt| self.logs.insert(run.key.clone(), excerpt)).is_some()
    }

    /// Adds the objects, events and logs of `other`.
    pub(crate) fn extend(&mut self, other: &Self) {
        self.objects.extend_from_slice(&other.objects);
        self.events.extend_from_slice(&other.events);
        self.logs.extend(other.logs.clone());
    }
}

impl Need {
    pub(super) fn list(api_version: &str, kind: &str, namespace: &str, selector: &str) -> Self {
        Self::List { of: Id::new(api_version, kind, namespace, "", ""), selector: selector.to_owned() }
    }
}
