//! Reads the rest of a status: phases, flags, error fields, and the lists of conditions nested in it.

use super::evidence::Evidence;
use super::signal::{Says, Scope, Signal, explanation};
use super::vocabulary::{FAILURE_ALONE, GOOD_ALONE};
use super::words::{Mark, Phrase, Tone};
use crate::health::ConditionView;
use crate::health::json::{Json, Type};

/// A member of `status`, or of an object inside it.
#[derive(Clone, Copy)]
struct Field<'a> {
    value: Json<'a>,
    key: Phrase,
    /// The message beside it.
    explanation: &'a str,
    /// The most that the object around it speaks for.
    widest: Scope,
}

impl<'a> Evidence<'a> {
    /// Reads all of `status` but its own list of conditions.
    pub(super) fn read_status(&mut self) {
        let (value, widest) = (self.status, Scope::Whole);
        match value.type_() {
            Type::String => self.phase(Field { value, explanation: "", key: Phrase::default(), widest }),
            _ => self.members(value, widest, true),
        }
    }

    /// For a status that has said nothing so far: reads as a phase any text that is made of known words alone,
    /// whatever its key.
    pub(super) fn read_loose_phases(&mut self) {
        let explanation = explanation(self.status);
        for value in self.status.members().filter(|value| value.type_() == Type::String) {
            let (key, phrase) = (Phrase::read(value.key()), Phrase::read(value.str()));
            let is_present = !(key.has(Mark::Wish) || key.has(Mark::Past) || key.ends_in(Mark::SettingKey));
            let is_name = value.str().contains(|c: char| !c.is_ascii_alphabetic() && c != '_');
            if is_present && !is_name && !phrase.names_a_part && phrase.tone != Tone::Neutral {
                self.phase(Field { value, key, explanation, widest: Scope::Whole });
            }
        }
    }

    fn members(&mut self, holder: Json<'a>, widest: Scope, is_top: bool) {
        let inner = if is_top { Scope::Part } else { Scope::Detail };
        let explanation = explanation(holder);
        for value in holder.members() {
            match (value.type_(), value.key()) {
                (Type::Null, _) => {}
                (Type::Number, _) if !is_top => {}
                // Times, addresses and versions, which are most of a status, are told apart without reading their keys.
                (Type::String, _) if is_plain_data(value.text()) => {}
                (Type::Array, "conditions") if is_top => {}
                (Type::Array, "conditions") => {
                    self.read_conditions(ConditionView::all(value).collect(), widest)
                }
                (Type::Object, "conditions") => {
                    self.read_conditions(value.members().map(named).collect(), widest)
                }
                (_, key) => self.field(Field { value, explanation, key: Phrase::read(key), widest }, inner),
            }
        }
    }

    fn field(&mut self, mut field: Field<'a>, mut inner: Scope) {
        let Field { value, key, .. } = field;
        if key.has(Mark::Past) {
            // `lastOperation` is the latest news of the object itself.
            let is_news = !key.names_a_part && !key.tone.is_failure() && value.type_() != Type::Array;
            inner = if is_news { inner } else { Scope::Detail };
            field.widest = inner;
        }
        let is_own = inner == Scope::Part && !key.has(Mark::Past);
        let is_phase = key.ends_in(Mark::PhaseKey);
        match value.type_() {
            _ if key.has(Mark::Wish) => {}
            Type::String if is_phase => self.phase(field),
            Type::Number if is_phase && key.words == 1 => self.coded_phase(field),
            Type::Bool => self.flag(field, value.is_true()),
            // `failurePolicy` is a setting.
            Type::String if key.is_plain_error() && key.names_a_part && !key.ends_in(Mark::Error) => {}
            _ if key.is_plain_error() => self.error(field),
            Type::String if key.tone == Tone::Good || value.key().ends_with("Replicas") => self.answer(field),
            Type::String if is_own && !key.ends_in(Mark::SettingKey) => self.failed_state(field),
            Type::Object
                if self.container_state(value, if is_own { Scope::Aspect } else { Scope::Detail }) => {}
            Type::Object if is_phase && !key.names_a_part => self.members(value, field.widest, false),
            Type::Object => self.members(value, inner, false),
            Type::Array => {
                for item in value.items() {
                    if !self.is_about_former_parent(item) {
                        self.members(item, inner, false);
                    }
                }
            }
            _ => {}
        }
    }

    fn phase(&mut self, field: Field<'a>) {
        let text = field.value.str();
        let phrase @ Phrase { tone, .. } = Phrase::read_state(text);
        let is_one_of = |list: &[&str]| list.iter().any(|word| word.eq_ignore_ascii_case(text));
        let says = match tone {
            _ if text.is_empty() => return,
            Tone::Neutral if text.eq_ignore_ascii_case("unknown") => Says::Undecided,
            // Something has begun.
            _ if text.eq_ignore_ascii_case("created") => Says::Step,
            _ if is_one_of(&GOOD_ALONE) => Says::Good,
            _ if is_one_of(&FAILURE_ALONE) => Says::Failure,
            Tone::Neutral if phrase.has(Mark::Negation) => Says::Failure,
            Tone::Neutral | Tone::Unmet if Phrase::read(field.explanation).tone.is_failure() => Says::Failure,
            Tone::Failure => self.failure_says(),
            _ => self.phase_says(tone),
        };
        let scope =
            if field.key.names_a_part || field.key.has(Mark::Activity) { Scope::Part } else { Scope::Whole };
        self.push(field, says, scope, ConditionView { status: text, reason: text, ..Default::default() });
    }

    /// Reads a word such as `degraded` under a key that says nothing. A setting would be `Fail` or `Deny`, and only a
    /// participle tells of what has happened.
    fn failed_state(&mut self, field: Field<'a>) {
        let text = field.value.str();
        let is_failure = |phrase: Phrase| phrase.words == 1 && phrase.tone.is_failure();
        if text.ends_with("ed") && is_failure(Phrase::read(text)) {
            let entry = ConditionView { status: text, reason: text, ..Default::default() };
            self.push(field, Says::Failure, Scope::Part, entry);
        }
    }

    /// Reads a phase that is the number of an enum's variant. Zero is unset, and trouble comes with an explanation.
    fn coded_phase(&mut self, field: Field<'a>) {
        let says = match field.explanation {
            "" if field.value.int() == 0 => Says::Undecided,
            "" => Says::NoComplaint,
            text => match Phrase::read(text).tone {
                Tone::Neutral => Says::Failure,
                tone => Says::of_phase(tone),
            },
        };
        self.push(
            field,
            says,
            Scope::Whole,
            ConditionView { status: field.value.text(), ..Default::default() },
        );
    }

    /// Reads text under a key such as `ready`: `"True"`, `"2/3"`, or a phase.
    fn answer(&mut self, field: Field<'a>) {
        let text = field.value.str();
        let count = |text: &str| text.trim().parse::<u32>().ok();
        if let "true" | "True" | "false" | "False" = text {
            self.flag(field, text.eq_ignore_ascii_case("true"));
        } else if let Some((have, want)) = text.split_once('/').and_then(|(a, b)| count(a).zip(count(b))) {
            let says = if have >= want { Says::Good } else { Says::Unmet };
            self.push(
                field,
                says,
                Scope::of(field.key),
                ConditionView { status: text, ..Default::default() },
            );
        } else if field.key.words == 1 && (field.key.has(Mark::Required) || field.key.has(Mark::Overall)) {
            self.phase(field);
        }
    }

    fn flag(&mut self, field: Field<'a>, holds: bool) {
        let key = field.key;
        let says = match (key.tone, holds) {
            (Tone::Good, true) => Says::Good,
            (Tone::Good, false) if key.has(Mark::Required) && !key.names_a_part => Says::Failure,
            (Tone::Good, false)
                if key.has(Mark::Overall) || key.has(Mark::Outcome) || field.value.key() == "available" =>
            {
                Says::Unmet
            }
            (Tone::Good, false) if key.words == 1 => Says::Unfamiliar,
            (Tone::Failure | Tone::Fatal, true) => Says::Failure,
            (Tone::Paused, true) => Says::Paused,
            (Tone::Working | Tone::Waiting, true) => Says::Working,
            _ => return,
        };
        self.push(
            field,
            says,
            Scope::of(key),
            ConditionView { status: field.value.text(), ..Default::default() },
        );
    }

    fn error(&mut self, field: Field<'a>) {
        let value = field.value;
        let text_of = |item: Json<'a>| item.as_str().unwrap_or_else(|| explanation(item));
        let message = value.items().map(text_of).max().unwrap_or_else(|| text_of(value));
        // A count of failures may be of past ones.
        if value.int() > 0 {
            let entry = ConditionView { status: value.text(), reason: "Error", ..Default::default() };
            self.push(field, Says::Failure, Scope::Detail, entry);
        } else if message.is_empty() || message.eq_ignore_ascii_case("none") {
            self.push(field, Says::NoComplaint, Scope::Detail, ConditionView::default());
        } else {
            let entry = ConditionView { reason: "Error", message, ..Default::default() };
            self.push(field, Says::Failure, Scope::Aspect, entry);
        }
    }

    fn push(&mut self, field: Field<'a>, says: Says, scope: Scope, entry: ConditionView<'a>) {
        let message = if entry.message.is_empty() { field.explanation } else { entry.message };
        let entry = ConditionView { type_: field.value.key(), message, ..entry };
        self.signals.push(Signal { says, scope: scope.min(field.widest), entry, is_condition: false });
    }
}

fn is_plain_data(text: &str) -> bool {
    text.as_bytes().first().is_some_and(u8::is_ascii_digit)
        && memchr::memchr2(b' ', b'/', text.as_bytes()).is_none()
}

/// An entry of conditions that are kept as a map.
fn named(member: Json<'_>) -> ConditionView<'_> {
    match member.type_() {
        Type::Object => ConditionView { type_: member.key(), ..ConditionView::read(member) },
        Type::Array => ConditionView::default(),
        _ => ConditionView { type_: member.key(), status: member.text(), ..Default::default() },
    }
}
