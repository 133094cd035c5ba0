//! Reads conditions: the type gives the polarity, and the reason tells a failure from work under way.

use super::evidence::Evidence;
use super::signal::{Says, Scope, Signal};
use super::vocabulary::SUMMARY_TYPES;
use super::words::{Mark, Phrase, Tone};
use crate::health::ConditionView;
use crate::model::names;

impl<'a> Evidence<'a> {
    /// Reads a list of conditions, none of which speaks for more than `widest`.
    pub(super) fn read_conditions(&mut self, mut list: Vec<ConditionView<'a>>, widest: Scope) {
        // Some controllers append instead of replacing, and then only the newest of a type holds.
        list.sort_unstable_by(|a, b| a.type_.cmp(b.type_).then_with(|| b.cmp_age(a)));
        list.dedup_by_key(|entry| entry.type_);
        let ready = list.iter().find(|entry| entry.type_ == names::READY && entry.is_true());
        // An entry with no status is a line of a log, and only the last line is about the present.
        let last_line = list.iter().filter(|entry| entry.status.is_empty()).map(time_of).max();
        let is_past = |entry: &ConditionView<'_>| {
            (entry.status.is_empty() && Some(time_of(entry)) < last_line)
                || ready.is_some_and(|ready| is_left_over(entry, ready))
                || has_run_to_its_end(entry, &list)
        };
        for entry in list.iter().filter(|entry| !is_past(entry)) {
            let type_ = read_type(self.without_prefix(entry.type_));
            if let Some(says) = self.condition_says(type_, entry) {
                self.signals.push(Signal {
                    says,
                    scope: Scope::of(type_).min(widest),
                    entry: *entry,
                    is_condition: true,
                });
            }
        }
    }

    /// `WidgetReady` on a Widget is `Ready`, and so are `example.com/Ready` and `ABC.Ready`.
    fn without_prefix(&self, type_: &'a str) -> &'a str {
        let type_ = &type_
            [type_.bytes().rposition(|byte| matches!(byte, b'/' | b'.' | b':')).map_or(0, |end| end + 1)..];
        type_.strip_prefix(self.kind).filter(|rest| rest.starts_with(char::is_uppercase)).unwrap_or(type_)
    }

    fn condition_says(&self, type_: Phrase, entry: &ConditionView<'_>) -> Option<Says> {
        // The type of a log's line is what happened.
        if entry.is_true() || entry.status.is_empty() {
            return self.when_true(type_, entry);
        }
        let reason = || Phrase::read(entry.reason);
        let is_positive = match type_.tone {
            Tone::Good | Tone::Running | Tone::Interim => true,
            // `NoErrors=False` complains. `Disabled=False` doesn't, and `NoWarnings=False` only warns.
            Tone::Excused => type_.has(Mark::Negation) && !type_.has(Mark::Caution),
            _ => false,
        };
        if entry.is_false() {
            return match type_.tone {
                Tone::Running if self.is_task() || reason().tone == Tone::Good => None,
                _ if is_positive => why_not(type_, entry),
                Tone::Failure | Tone::Fatal | Tone::Unmet => Some(Says::NoComplaint),
                Tone::Paused | Tone::Leaving | Tone::Caution | Tone::Excused => None,
                _ if reason().tone.is_failure() => Some(Says::Failure),
                Tone::Neutral if reason().tone.is_unfinished() => Some(Says::Working),
                Tone::Neutral => Some(Says::Unfamiliar),
                _ => Some(Says::NoComplaint),
            };
        }
        match Phrase::read(entry.status).tone {
            Tone::Neutral if !is_positive => None,
            // A part may not be due. The summary always is.
            Tone::Neutral if reason().tone == Tone::Excused && Scope::of(type_) < Scope::Whole => None,
            Tone::Neutral if reason().is_plain_error() => Some(Says::Failure),
            Tone::Neutral => Some(Says::Undecided),
            // The status is a phase of its own, as in `Available=Degraded`.
            tone => Some(self.phase_says(tone)),
        }
    }

    fn when_true(&self, type_: Phrase, entry: &ConditionView<'_>) -> Option<Says> {
        let reason = Phrase::read(entry.reason);
        Some(match type_.tone {
            Tone::Fatal => Says::Fatal,
            Tone::Failure if type_.words == 1 => self.failure_says(),
            Tone::Failure => Says::Failure,
            // Nobody chose to stop a part that a fault has stopped.
            Tone::Paused if type_.names_a_part && reason.tone.is_failure() => Says::Failure,
            Tone::Paused => Says::Paused,
            Tone::Caution => return None,
            Tone::Unmet => return why_not(type_, entry),
            // `Complete=True` may only mean that it is over.
            _ if reason.is_plain_error() => Says::Failure,
            Tone::Working | Tone::Waiting | Tone::Leaving => match reason.tone {
                // A Deployment's `Progressing` stays True once it is done, and many copy that.
                Tone::Good if entry.type_ != names::RECONCILING => Says::NoComplaint,
                Tone::Running if entry.type_ == "Progressing" => Says::Step,
                _ => Says::Working,
            },
            _ if reason.tone == Tone::Paused => Says::Paused,
            // A type that names no work, for a reason in the past tense, is a notice and may stay for ever.
            Tone::Neutral
                if reason.tone == Tone::Working
                    && entry.reason.ends_with("ed")
                    && !type_.has(Mark::Activity) =>
            {
                Says::Unfamiliar
            }
            // In `WantedByPublishingPolicy` nothing is being published.
            Tone::Neutral
                if reason.tone == Tone::Working && reason.names_a_part && !type_.ends_in(Mark::Activity) =>
            {
                if is_adjective(entry.type_) {
                    Says::Good
                } else {
                    Says::Unfamiliar
                }
            }
            Tone::Neutral | Tone::Running if reason.tone.is_unfinished() => Says::Working,
            Tone::Neutral | Tone::Running if reason.tone == Tone::Good => Says::Good,
            Tone::Running if Phrase::read(entry.message).tone.is_unfinished() => Says::Working,
            Tone::Good if entry.type_ == "Created" && self.runs_to_completion() => Says::Step,
            Tone::Neutral if is_adjective(entry.type_) => Says::Good,
            tone => self.phase_says(tone),
        })
    }
}

/// Reads a type. A long one names a part, in any words, and then says in its last word how that part is.
fn read_type(type_: &str) -> Phrase {
    let whole = Phrase::read(type_);
    let (subject, last) = type_.split_at(type_.rfind(char::is_uppercase).unwrap_or_default());
    let is_state = matches!(last, "Ready" | "Healthy" | "Progressing" | "Degraded") || last.ends_with("able");
    // `WaitingForPodsReady` and `FailedToBecomeReady` are sentences, and `PodsNotReady` denies its last word.
    let is_name =
        || !whole.has(Mark::Negation) && !["For", "To", "Until"].iter().any(|word| has_word(subject, word));
    if whole.words >= 3 && whole.names_a_part && whole.tone > Tone::Good && is_state && is_name() {
        whole.with_tone(Phrase::read(last).tone)
    } else {
        whole
    }
}

fn has_word(camel_case: &str, word: &str) -> bool {
    camel_case.split(word).skip(1).any(|rest| !rest.starts_with(char::is_lowercase))
}

/// Types are adjectives and participles, and one that is in no list is most likely good.
fn is_adjective(type_: &str) -> bool {
    type_.ends_with("ed") || type_.ends_with("able")
}

/// Whether the entry is `…Running=False` beside `…Completed=True`.
fn has_run_to_its_end(entry: &ConditionView<'_>, list: &[ConditionView<'_>]) -> bool {
    let Some(subject) = entry.type_.strip_suffix("Running").filter(|_| entry.is_false()) else {
        return false;
    };
    ["Completed", "Complete", "Succeeded", "Finished"].iter().any(|end| {
        let type_ = [subject, end].concat();
        list.binary_search_by(|other| other.type_.cmp(&type_)).is_ok_and(|found| list[found].is_true())
    })
}

/// Whether a message opens with work under way, as in "Issuing a certificate, as none exists". Go's errors open so
/// too, and then have a colon: "creating the bucket: denied".
fn tells_of_work(message: &str) -> bool {
    let (first, whole) = (message.split(' ').next().unwrap_or_default(), Phrase::read(message));
    first.ends_with("ing")
        && Phrase::read(first).tone == Tone::Working
        && !message.contains(": ")
        && (!whole.tone.is_failure() || whole.is_absence())
}

fn time_of<'a>(entry: &ConditionView<'a>) -> &'a str {
    if entry.transition_time.is_empty() { entry.update_time } else { entry.transition_time }
}

/// Whether the entry is from before `Ready` became True, in a list that is kept as a log of past states.
fn is_left_over(entry: &ConditionView<'_>, ready: &ConditionView<'_>) -> bool {
    let is_older = !time_of(entry).is_empty() && time_of(entry) < time_of(ready);
    // Whoever writes these, or a generation, keeps them up to date.
    let is_kept_up = entry.generation.is_some()
        || [names::RECONCILING, names::STALLED, names::PAUSED, "Degraded"].contains(&entry.type_);
    is_older && !is_kept_up && !entry.is_false()
}

/// Reads why something good is not so: from the severity, else the reason, else the message, else the type.
fn why_not(type_: Phrase, entry: &ConditionView<'_>) -> Option<Says> {
    let phrase = Phrase::read_state(entry.reason);
    let reason = phrase.tone;
    let names_a_cause = match reason {
        Tone::Unmet => false,
        Tone::Neutral => !matches!(entry.reason, "" | "Unknown") && !phrase.ends_in(Mark::Activity),
        // `Ready=False` for the reason `Ready` or `Created` repeats the type, or names the last step that went well.
        Tone::Good => phrase.words > 1,
        _ => true,
    };
    let is_summary = Scope::of(type_) == Scope::Whole || SUMMARY_TYPES.contains(&entry.type_);
    Some(match (entry.severity, reason) {
        (_, Tone::Fatal) => Says::Fatal,
        ("", _) if (reason == Tone::Neutral || phrase.is_absence()) && tells_of_work(entry.message) => {
            Says::Working
        }
        ("Error", _) | (_, Tone::Failure) => Says::Failure,
        (_, Tone::Paused) => Says::Paused,
        ("Info", _) => Says::Working,
        // The reason may only name the step that failed.
        (_, Tone::Working | Tone::Waiting | Tone::Leaving | Tone::Running | Tone::Interim) => {
            if Phrase::read(entry.message).is_plain_error() { Says::Failure } else { Says::Working }
        }
        (_, Tone::Excused) if !is_summary => return None,
        // Prose is too loose to prove a pause or a lasting failure.
        _ => match Phrase::read(entry.message).tone {
            message if message.is_failure() => Says::Failure,
            message if message.is_unfinished() => Says::Working,
            _ if type_.has(Mark::Required) => Says::Failure,
            // An attempt that failed has something to say, and one that is under way may not.
            _ if type_.has(Mark::Outcome) && !(entry.reason.is_empty() && entry.message.is_empty()) => {
                Says::Failure
            }
            // Progress is told in few and common words, and each failure in its own.
            _ if names_a_cause && is_summary => Says::Failure,
            _ => Says::Unmet,
        },
    })
}

/// Whether a condition that some agent has added to a Node tells of a problem.
///
/// On a Node the habit is the reverse of that elsewhere: a type names a problem, such as `ReadonlyFilesystem`, and is
/// False while all is well. So a True one is trouble unless its words say otherwise.
pub(in crate::health::rules) fn is_node_problem(entry: &ConditionView<'_>) -> bool {
    let (type_, reason) = (Phrase::read(entry.type_), Phrase::read(entry.reason));
    match type_.tone {
        Tone::Good if entry.is_false() => {
            reason.tone != Tone::Excused && (type_.ends_in(Mark::Overall) || type_.ends_in(Mark::Required))
        }
        _ if !entry.is_true() => false,
        Tone::Failure | Tone::Fatal | Tone::Unmet => true,
        // A type such as `EtcdIsVoter` states a fact.
        Tone::Neutral if entry.type_.contains("Is") => reason.tone.is_failure(),
        Tone::Neutral => matches!(reason.tone, Tone::Neutral | Tone::Unmet | Tone::Failure | Tone::Fatal),
        _ => false,
    }
}
