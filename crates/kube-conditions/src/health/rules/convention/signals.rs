//! Turns whatever a status holds (conditions, phases, flags, error fields) into signals of one form.

use super::vocabulary::{MESSAGE_KEYS, RUN_KEYS};
use super::words::{Phrase, Tone};
use crate::health::json::{Json, Type};
use crate::health::{ConditionView, Health, Object, Verdict};

/// What a signal says of the object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Says {
    Good,
    /// Something good is not so, and nothing tells why.
    Unmet,
    Undecided,
    Working,
    Paused,
    Failure,
    Fatal,
}

/// How much of the object a signal speaks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Scope {
    /// One part: `BackupReady`, an entry of a nested list.
    Part,
    /// One side of the whole: `Available`, `Synced`, `Degraded`.
    Aspect,
    /// The summary: `Ready`, `status.phase`.
    Whole,
}

#[derive(Clone, Copy)]
enum Source<'a> {
    Condition,
    /// A field, with the object that holds it.
    Field(Json<'a>),
}

#[derive(Clone, Copy)]
pub(super) struct Signal<'a> {
    pub(super) says: Says,
    pub(super) scope: Scope,
    /// The condition, or a field in the form of one: its key as the type and its value as the status.
    pub(super) entry: ConditionView<'a>,
    source: Source<'a>,
}

impl Signal<'_> {
    pub(super) fn is_condition(&self) -> bool {
        matches!(self.source, Source::Condition)
    }

    pub(super) fn verdict(&self, health: Health) -> Verdict {
        let Source::Field(holder) = self.source else { return Verdict::citing(health, &self.entry) };
        let message = match self.entry.message {
            "" => explanation(holder),
            own => own,
        };
        Verdict::citing(health, &ConditionView { message, ..self.entry })
    }
}

fn explanation(holder: Json<'_>) -> &str {
    MESSAGE_KEYS.iter().map(|key| holder.get(key).str()).find(|text| !text.is_empty()).unwrap_or_default()
}

pub(super) fn gather<'a>(object: &'a Object<'_>, conditions: Vec<ConditionView<'a>>) -> Vec<Signal<'a>> {
    let mut reader = Reader { object, signals: Vec::with_capacity(conditions.len() + 2) };
    reader.conditions(conditions, Scope::Whole);
    match object.status() {
        status if status.type_() == Type::String => reader.phase(status, status.absent(), Scope::Whole),
        status => reader.fields(status, Scope::Whole),
    }
    reader.signals
}

struct Reader<'a> {
    object: &'a Object<'a>,
    signals: Vec<Signal<'a>>,
}

impl<'a> Reader<'a> {
    /// Reads a list of conditions, none of which speaks for more than `widest`.
    fn conditions(&mut self, mut list: Vec<ConditionView<'a>>, widest: Scope) {
        // Some controllers append instead of replacing, and then only the newest of a type holds.
        list.sort_unstable_by(|a, b| a.type_.cmp(b.type_).then_with(|| b.cmp_age(a)));
        list.dedup_by_key(|entry| entry.type_);
        for entry in list {
            let type_ = Phrase::read(self.without_kind(entry.type_));
            if let Some(says) = self.condition_says(type_, &entry) {
                let scope = scope_of(type_).min(widest);
                self.signals.push(Signal { says, scope, entry, source: Source::Condition });
            }
        }
    }

    /// `WidgetReady` on a Widget is `Ready`, and so is `example.com/Ready`.
    fn without_kind(&self, type_: &'a str) -> &'a str {
        let type_ = type_.rsplit(['/', '.']).next().unwrap_or(type_);
        let rest = type_.strip_prefix(self.object.kind().unwrap_or_default());
        rest.filter(|rest| rest.starts_with(char::is_uppercase)).unwrap_or(type_)
    }

    fn condition_says(&self, type_: Phrase, entry: &ConditionView<'_>) -> Option<Says> {
        let reason = || Phrase::read(entry.reason).tone;
        let holds = match entry.status {
            _ if entry.is_true() => true,
            _ if entry.is_false() => false,
            // An entry with no status is a line of a log: its type is what happened.
            "" => true,
            other => {
                let is_positive = matches!(type_.tone, Tone::Good | Tone::Running | Tone::Interim);
                return match Phrase::read(other).tone {
                    Tone::Neutral if is_positive && reason().is_failure() => Some(Says::Failure),
                    Tone::Neutral => (is_positive && reason() != Tone::Excused).then_some(Says::Undecided),
                    tone => self.phase_says(tone),
                };
            }
        };
        match (type_.tone, holds) {
            (Tone::Fatal, true) => Some(Says::Fatal),
            (Tone::Failure, true) if self.runs_to_completion() && type_.words == 1 => Some(Says::Fatal),
            (Tone::Failure, true) => Some(Says::Failure),
            (Tone::Paused, true) => Some(Says::Paused),
            (Tone::Working | Tone::Waiting | Tone::Leaving, true) => match reason() {
                tone if tone.is_failure() => Some(Says::Failure),
                // A Deployment's `Progressing` stays True once it is done, and many copy that.
                Tone::Good => None,
                _ => Some(Says::Working),
            },
            (Tone::Working | Tone::Waiting | Tone::Neutral, false) => {
                reason().is_failure().then_some(Says::Failure)
            }
            (Tone::Neutral, true) => self.phase_says(reason()).filter(|says| *says != Says::Paused),
            (Tone::Running, true) => self.phase_says(Tone::Running),
            (Tone::Good | Tone::Interim | Tone::Excused, true) => match reason() {
                Tone::Paused => Some(Says::Paused),
                _ => Some(Says::Good),
            },
            (Tone::Running, false) if self.runs_to_completion() => None,
            (Tone::Good | Tone::Interim | Tone::Running | Tone::Excused, false) | (Tone::Unmet, true) => {
                why_not(type_, entry, reason())
            }
            _ => None,
        }
    }

    fn phase_says(&self, tone: Tone) -> Option<Says> {
        Some(match tone {
            Tone::Neutral => return None,
            Tone::Running if self.runs_to_completion() => Says::Working,
            Tone::Good | Tone::Running | Tone::Excused => Says::Good,
            Tone::Working | Tone::Waiting | Tone::Leaving | Tone::Interim => Says::Working,
            Tone::Unmet | Tone::Caution => Says::Unmet,
            Tone::Paused => Says::Paused,
            Tone::Failure if self.runs_to_completion() => Says::Fatal,
            Tone::Failure => Says::Failure,
            Tone::Fatal => Says::Fatal,
        })
    }

    fn runs_to_completion(&self) -> bool {
        let kind = self.object.kind().unwrap_or_default();
        kind.ends_with("Job") || self.object.status().members().any(|field| RUN_KEYS.contains(&field.key()))
    }

    /// Reads the members of `status`, or of an object inside it.
    fn fields(&mut self, holder: Json<'a>, widest: Scope) {
        for field in holder.members() {
            let type_ = field.type_();
            if matches!(type_, Type::Null | Type::Number) {
                continue;
            }
            if field.key() == "conditions" {
                self.nested_conditions(field, widest);
                continue;
            }
            let key = Phrase::read(field.key());
            let scope = if key.names_a_part { Scope::Part } else { widest };
            match type_ {
                Type::String if key.ends_in_phase_key => self.phase(field, holder, scope),
                Type::String | Type::Array if key.tone == Tone::Failure => self.error(field, holder, widest),
                Type::Bool => self.flag(key, field, holder, widest),
                Type::Object if key.ends_in_phase_key => self.fields(field, scope),
                Type::Object => self.fields(field, Scope::Part),
                Type::Array => field.items().for_each(|item| self.fields(item, Scope::Part)),
                _ => {}
            }
        }
    }

    fn nested_conditions(&mut self, list: Json<'a>, widest: Scope) {
        let is_top_level = list.text().as_ptr() == self.object.status().get("conditions").text().as_ptr();
        if list.type_() == Type::Object {
            let named = |member: Json<'a>| match member.type_() {
                Type::Object => ConditionView { type_: member.key(), ..ConditionView::read(member) },
                _ => ConditionView { type_: member.key(), status: member.text(), ..Default::default() },
            };
            self.conditions(list.members().map(named).collect(), widest);
        } else if !is_top_level {
            self.conditions(ConditionView::all(list).collect(), widest);
        }
    }

    fn phase(&mut self, field: Json<'a>, holder: Json<'a>, scope: Scope) {
        let value = field.str();
        let says = match Phrase::read(value).tone {
            Tone::Neutral if value.eq_ignore_ascii_case("unknown") => Some(Says::Undecided),
            Tone::Neutral if value.ends_with("ing") => Some(Says::Working),
            tone => self.phase_says(tone),
        };
        let entry = ConditionView { type_: field.key(), status: value, reason: value, ..Default::default() };
        self.push_field(says, scope, entry, holder);
    }

    fn flag(&mut self, key: Phrase, field: Json<'a>, holder: Json<'a>, widest: Scope) {
        let says = match (key.tone, field.is_true()) {
            (Tone::Good, true) => Some(Says::Good),
            (Tone::Good, false) if key.ends_overall || key.is_required => Some(Says::Unmet),
            (Tone::Failure | Tone::Fatal, true) => Some(Says::Failure),
            (Tone::Paused, true) => Some(Says::Paused),
            (Tone::Working | Tone::Waiting, true) => Some(Says::Working),
            _ => None,
        };
        let entry = ConditionView { type_: field.key(), status: field.text(), ..Default::default() };
        self.push_field(says, scope_of(key).min(widest), entry, holder);
    }

    fn error(&mut self, field: Json<'a>, holder: Json<'a>, widest: Scope) {
        let text_of = |item: Json<'a>| item.as_str().unwrap_or_else(|| explanation(item));
        let message = field.as_str().or_else(|| field.items().map(text_of).max()).unwrap_or_default();
        // `lastFailureTime` outlives the failure.
        let is_time = || message.starts_with(|first: char| first.is_ascii_digit());
        let says = (!message.is_empty() && !is_time()).then_some(Says::Failure);
        let entry = ConditionView { type_: field.key(), reason: "Error", message, ..Default::default() };
        let is_past = field.key().starts_with("last");
        self.push_field(says, if is_past { Scope::Part } else { widest.min(Scope::Aspect) }, entry, holder);
    }

    fn push_field(&mut self, says: Option<Says>, scope: Scope, entry: ConditionView<'a>, holder: Json<'a>) {
        self.signals.extend(says.map(|says| Signal { says, scope, entry, source: Source::Field(holder) }));
    }
}

fn scope_of(type_: Phrase) -> Scope {
    match type_ {
        Phrase { names_a_part: true, .. } => Scope::Part,
        Phrase { ends_overall: true, words: 1, .. } => Scope::Whole,
        _ => Scope::Aspect,
    }
}

/// Reads why something good is not so: from the severity, else the reason, else the message.
fn why_not(type_: Phrase, entry: &ConditionView<'_>, reason: Tone) -> Option<Says> {
    let by_tone = |tone| match tone {
        Tone::Fatal => Some(Says::Fatal),
        Tone::Failure => Some(Says::Failure),
        Tone::Paused => Some(Says::Paused),
        tone => Tone::is_unfinished(tone).then_some(Says::Working),
    };
    match entry.severity {
        "Error" => return Some(Says::Failure),
        "Info" if !reason.is_failure() => return Some(Says::Working),
        _ => {}
    }
    if reason == Tone::Excused && scope_of(type_) != Scope::Whole {
        return None;
    }
    // Prose is too loose to prove a pause or a lasting failure.
    let by_message = || match Phrase::read(entry.message).tone {
        Tone::Paused => None,
        tone => by_tone(tone.min(Tone::Failure)),
    };
    by_tone(reason).or_else(by_message).or(Some(if type_.is_required { Says::Failure } else { Says::Unmet }))
}
