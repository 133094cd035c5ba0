//! All that one object's status says, and the ways in which the rules ask about it.

use std::cell::OnceCell;
use std::collections::HashSet;

use super::signal::{Says, Scope, Signal};
use super::vocabulary::{GENERATION_KEYS, RUN_KEYS, TASK_NOUNS};
use super::words::Tone;
use crate::health::json::Json;
use crate::health::{Health, ObjectView, Verdict};

pub(super) struct Evidence<'a> {
    pub(super) object: &'a ObjectView<'a>,
    pub(super) kind: &'a str,
    pub(super) status: Json<'a>,
    pub(super) generation: Option<i64>,
    /// `status.observedGeneration`, if it is behind.
    pub(super) lagging_generation: Option<i64>,
    /// What is said of the current generation, or of none.
    pub(super) signals: Vec<Signal<'a>>,
    pub(super) stale: Vec<Signal<'a>>,
    /// The widest scope for which something says that all is well. It outweighs what is narrower.
    pub(super) good: Option<Scope>,
    /// The summary is good, and is a condition: a phase is often good long before everything is. `Available=True`
    /// beside `Degraded=False` says as much.
    pub(super) is_ready: bool,
    runs_to_completion: OnceCell<bool>,
    parent_names: OnceCell<HashSet<String>>,
}

impl<'a> Evidence<'a> {
    /// With no signals yet, and room for `capacity` of them.
    pub(super) fn new(object: &'a ObjectView<'_>, capacity: usize) -> Self {
        Self {
            object,
            kind: object.kind().unwrap_or_default(),
            status: object.status(),
            generation: object.generation(),
            lagging_generation: None,
            signals: Vec::with_capacity(capacity),
            stale: Vec::new(),
            good: None,
            is_ready: false,
            runs_to_completion: OnceCell::new(),
            parent_names: OnceCell::new(),
        }
    }

    pub(super) fn runs_to_completion(&self) -> bool {
        *self.runs_to_completion.get_or_init(|| self.kind.ends_with("Job") || self.has_run_times())
    }

    /// Whether `Running` means that it isn't done. A task with a schedule runs for as long as it exists.
    pub(super) fn is_task(&self) -> bool {
        self.runs_to_completion()
            || (TASK_NOUNS.iter().any(|noun| self.kind.ends_with(noun))
                && !self.kind.starts_with("Scheduled")
                && self.object.spec().get("schedule").is_nothing())
    }

    /// What a phase of this tone says of this object.
    pub(super) fn phase_says(&self, tone: Tone) -> Says {
        match tone {
            Tone::Running if self.is_task() => Says::Step,
            tone => Says::of_phase(tone),
        }
    }

    /// What the failure of the object as a whole says.
    pub(super) fn failure_says(&self) -> Says {
        if self.runs_to_completion() { Says::Fatal } else { Says::Failure }
    }

    pub(super) fn has_run_times(&self) -> bool {
        self.status.members().any(|field| RUN_KEYS.contains(&field.key()))
    }

    pub(super) fn observed_generation(&self) -> Option<i64> {
        match self.status.get("observedGeneration") {
            own if own.is_nothing() => self.status.pick(GENERATION_KEYS).into_iter().find_map(Json::as_int),
            // Some write it as a string.
            own => own.text().parse().ok(),
        }
    }

    /// Whether an entry of a list is about a parent that `spec.parentRefs` no longer names. That parent's controller
    /// no longer looks at the object, so the entry may stay for ever.
    pub(super) fn is_about_former_parent(&self, entry: Json<'_>) -> bool {
        let Some(name) = entry.at(&["parentRef", "name"]).as_str() else { return false };
        let names = self.parent_names.get_or_init(|| {
            let spec = self.object.spec().indexed(3);
            spec.root().get("parentRefs").items().map(|parent| parent.get("name").str().to_owned()).collect()
        });
        !names.is_empty() && !names.contains(name)
    }

    /// The current signals that say this, for at least this scope.
    pub(super) fn saying(&self, says: Says, scope: Scope) -> impl Iterator<Item = &Signal<'a>> {
        self.signals.iter().filter(move |signal| signal.says == says && signal.scope >= scope)
    }

    pub(super) fn cite(&self, says: Says, scope: Scope, health: Health) -> Option<Verdict> {
        cite(self.saying(says, scope), health)
    }

    pub(super) fn cite_first(&self, says: &[Says], scope: Scope, health: Health) -> Option<Verdict> {
        says.iter().find_map(|&says| self.cite(says, scope, health))
    }
}

/// The verdict in the words of the most telling of these signals, if there is any.
pub(super) fn cite<'a>(signals: impl Iterator<Item = &'a Signal<'a>>, health: Health) -> Option<Verdict> {
    most_telling(signals).map(|signal| Verdict::citing(health, &signal.entry))
}

pub(super) fn most_telling<'a>(signals: impl Iterator<Item = &'a Signal<'a>>) -> Option<&'a Signal<'a>> {
    let rank = |signal: &Signal<'_>| (signal.scope, signal.is_condition, !signal.entry.message.is_empty());
    signals.max_by(|a, b| rank(a).cmp(&rank(b)).then_with(|| a.entry.cmp_age(&b.entry)))
}
