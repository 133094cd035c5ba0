//! What is waited for, and how one object stands towards it.

use std::{collections::BTreeMap, str::FromStr};

use kube_conditions::health::{ConditionView, Health, ObjectView, Verdict};
use serde_json::{Value, value::RawValue};

use super::{Args, FailOn};
use crate::{
    cluster::Connection,
    item::Item,
    terminal::{clean, shell_word, why},
};

#[derive(Clone, PartialEq, Eq)]
pub(super) enum Goal {
    Healthy,
    Condition { type_: String, status: String },
    Delete,
}

impl FromStr for Goal {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split('=').collect::<Vec<_>>()[..] {
            [word] if word.eq_ignore_ascii_case("healthy") => Ok(Self::Healthy),
            [word] if word.eq_ignore_ascii_case("delete") => Ok(Self::Delete),
            ["condition", type_] if !type_.is_empty() => {
                Ok(Self::Condition { type_: type_.into(), status: "True".into() })
            }
            ["condition", type_, status] if !type_.is_empty() && !status.is_empty() => {
                Ok(Self::Condition { type_: type_.into(), status: status.into() })
            }
            _ => Err("expected healthy, delete, condition=TYPE or condition=TYPE=STATUS"),
        }
    }
}

/// Each text goes on from the object's name, and is safe to show.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Standing {
    Done(String),
    Blocked(String),
    Failed(String),
}

pub(super) struct Judge<'a> {
    pub(super) args: &'a Args,
    pub(super) connection: &'a Connection,
}

impl Judge<'_> {
    pub(super) fn standing(&self, item: &Item) -> Standing {
        let verdict = &item.verdict;
        let state = format!("is {}{}", verdict.health(), why(verdict.reason(), verdict.message()));
        let lacking = match &self.args.goal {
            Goal::Delete if item.object.is_deleting() => {
                return Standing::Blocked(state + &self.advice(item));
            }
            Goal::Delete => {
                return Standing::Blocked(format!("is not being deleted yet{}", self.advice(item)));
            }
            Goal::Healthy if verdict.health() == Health::Healthy => {
                return Standing::Done("is Healthy".into());
            }
            Goal::Healthy => None,
            Goal::Condition { type_, status } => match lacks(&item.object, type_, status) {
                None => return Standing::Done(format!("has {}={}", clean(type_), clean(status))),
                lacking => lacking,
            },
        };
        let is_fatal = match verdict.health() {
            Health::Failed => true,
            Health::Degraded => self.args.fail_on == FailOn::Degraded,
            _ => false,
        };
        if is_fatal && item.awaits_retry() {
            // Or `retry` followed by `wait` would fail on the error that the retry is about.
            return Standing::Blocked(format!("{state}, and the operator has not taken up its retry yet"));
        }
        if is_fatal && !verdict.is_stale() {
            let more = format!(". For more, run `{}`", item.command("explain", self.connection));
            return Standing::Failed(if self.args.objects.local { state } else { state + &more });
        }
        if Excuse::of(item).is_some_and(|excuse| excuse.is_given(self.args, item)) {
            return Standing::Done(format!(
                "is accepted as {} ({})",
                verdict.health(),
                clean(verdict.reason())
            ));
        }
        Standing::Blocked(match lacking {
            Some(lacking) if verdict.health() == Health::Healthy => lacking,
            Some(lacking) => format!("{lacking}, and {state}{}", self.advice(item)),
            None => state + &self.advice(item),
        })
    }

    fn advice(&self, item: &Item) -> String {
        let mut advice = String::new();
        if item.is_paused() {
            advice +=
                &format!(". It is paused: resume it with `{}`", item.command("resume", self.connection));
        }
        if let Some(excuse) = Excuse::of(item).filter(|_| self.args.goal != Goal::Delete) {
            advice += &excuse.advice(item);
        }
        advice
    }
}

/// What `object` has in place of the condition, or `None` if it has it for its current generation.
fn lacks(object: &ObjectView<'_>, type_: &str, status: &str) -> Option<String> {
    let same_letters = |condition: &ConditionView<'_>| condition.type_().eq_ignore_ascii_case(type_);
    let Some(condition) = object.condition(type_).or_else(|| object.conditions().find(same_letters)) else {
        return Some(format!("has no condition {}", clean(type_)));
    };
    let has = format!("has {}={}", clean(condition.type_()), clean(condition.status()));
    let seen = condition.observed_generation().filter(|own| *own != 0).or(object.observed_generation());
    match (seen, object.generation()) {
        (Some(seen), Some(current)) if seen < current => Some(format!(
            "{has} for generation {seen}, but the controller has not caught up with generation {current}"
        )),
        _ if condition.status().eq_ignore_ascii_case(status) => None,
        _ => Some(has + &why(condition.reason(), condition.message())),
    }
}

/// Why an object may never become healthy, though nothing is wrong with it.
#[derive(Clone, Copy)]
enum Excuse {
    Suspended,
    NoStatus,
    Unknown,
}

impl Excuse {
    fn of(item: &Item) -> Option<Self> {
        match item.verdict.health() {
            Health::Suspended => Some(Self::Suspended),
            Health::Unknown => Some(Self::Unknown),
            Health::Progressing
                if item.verdict.reason() == Verdict::NO_STATUS || is_blank(&item.field(&["status"])) =>
            {
                Some(Self::NoStatus)
            }
            _ => None,
        }
    }

    fn is_given(self, args: &Args, item: &Item) -> bool {
        match self {
            Self::Suspended => args.accept_suspended,
            Self::Unknown => args.accept_unknown,
            Self::NoStatus => args.accept_no_status.as_deref().is_some_and(|kinds| match kinds {
                [] => may_lack_controller(item),
                _ => kinds.iter().any(|kind| crate::select::is_of_type(&item.object, kind)),
            }),
        }
    }

    fn advice(self, item: &Item) -> String {
        match self {
            Self::Suspended => ". To accept it as it is, add --accept-suspended".into(),
            Self::Unknown => ". To accept it as it is, add --accept-unknown".into(),
            Self::NoStatus if may_lack_controller(item) => {
                format!(
                    ". If this kind never gets a status, add --accept-no-status={}",
                    shell_word(item.object.kind().unwrap_or(""))
                )
            }
            Self::NoStatus => String::new(),
        }
    }
}

/// Kubernetes itself gives workloads a status, so a Deployment without one is merely new. A load balancer
/// needs a controller that the cluster may lack.
fn may_lack_controller(item: &Item) -> bool {
    item.object.group().contains('.') || item.is("", "Service")
}

/// Whether a status is absent, or only a frame such as an Ingress's `loadBalancer: {}`.
fn is_blank(status: &Value) -> bool {
    status.is_null() || status.as_object().is_some_and(|members| members.values().all(is_blank))
}

/// A Job or a named Pod that has run to its end, as it was before its deletion began.
///
/// A time to live may remove it at once, so that no version shows it finished and not yet being deleted.
pub(super) fn finished(item: &Item) -> Option<Item> {
    // A Pod that is killed also ends as Succeeded or Failed, which says nothing of its work.
    let is_finished_pod = item.is("", "Pod")
        && !item.object.is_deleting()
        && item.field::<String>(&["status", "phase"]) == "Succeeded";
    if !is_finished_pod && !item.is("batch", "Job") {
        return None;
    }
    let mut members: BTreeMap<String, Box<RawValue>> = item.field(&[]);
    let mut metadata: BTreeMap<String, Box<RawValue>> = item.field(&["metadata"]);
    metadata.remove("deletionTimestamp");
    members.insert("metadata".into(), serde_json::value::to_raw_value(&metadata).ok()?);
    Some(Item::new(ObjectView::of(&members), None))
        .filter(|item| matches!(item.verdict.health(), Health::Healthy | Health::Failed))
}
