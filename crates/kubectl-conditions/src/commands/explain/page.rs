//! All that `explain` says of one object, as text and as JSON.

use std::{collections::BTreeMap, io};

use console::style;
use k8s_openapi::jiff::Timestamp;
use kube_conditions::health::Health;
use serde::Serialize;

use super::{
    answers::{Answer, Subject},
    conditions::{self, Condition},
    tools,
};
use crate::{
    cause::{CauseRecord, Event, Fields, Id},
    terminal::{self, Row, age, because, clean, health_cell, paragraph},
};

const MAX_EVENTS: usize = 5;
/// On a narrower terminal, an answer goes below its question.
const TWO_COLUMNS: usize = 60;

pub(super) struct Page<'a> {
    subject: Subject<'a>,
    answers: [Answer; 5],
    conditions: Vec<Condition>,
    /// `None` if they could not be read.
    events: Option<Vec<&'a Event>>,
    tools: [Answer; 3],
}

/// The fields of `-o json`, which are a compatibility promise.
#[derive(Serialize)]
pub(super) struct Record<'a> {
    #[serde(flatten)]
    fields: Fields,
    rule: &'a str,
    answers: BTreeMap<&'a str, &'a str>,
    causes: Vec<CauseRecord>,
    conditions: &'a [Condition],
    events: Option<&'a [&'a Event]>,
    tools: BTreeMap<&'a str, &'a str>,
}

impl<'a> Page<'a> {
    pub(super) fn new(subject: Subject<'a>) -> Self {
        let index = &subject.diagnosis.walk.index;
        let position = subject.position.filter(|position| index.has_events_of(*position));
        Self {
            answers: subject.answers(),
            conditions: conditions::all(subject.item),
            events: position.map(|position| index.warnings(position).take(MAX_EVENTS).collect()),
            tools: tools::predictions(subject.item, Timestamp::now()),
            subject,
        }
    }

    pub(super) fn record(&self) -> Record<'_> {
        fn by_key(answers: &[Answer]) -> BTreeMap<&str, &str> {
            answers.iter().map(|answer| (answer.key, answer.text.as_str())).collect()
        }
        let Subject { item, diagnosis, causes, .. } = &self.subject;
        Record {
            fields: Fields::of(item, Timestamp::now()),
            rule: item.verdict.rule(),
            answers: by_key(&self.answers),
            causes: causes.iter().map(|cause| diagnosis.record(cause)).collect(),
            conditions: &self.conditions,
            events: self.events.as_deref(),
            tools: by_key(&self.tools),
        }
    }

    pub(super) fn text(&self) -> io::Result<String> {
        let Subject { item, now, .. } = self.subject;
        let verdict = &item.verdict;
        // In a file of one object, its own time is "now" and says nothing.
        let since = verdict.since().filter(|since| *since < now && conditions::is_real(since));
        let since = since.map(|since| format!(" for {}", age(since, now))).unwrap_or_default();
        let mut page =
            format!("{} is {}{since}\n", style(Id::of(&item.object).label()).bold(), health_cell(verdict));
        // The cause of a failure is one of the answers.
        if !matches!(verdict.health(), Health::Degraded | Health::Failed) {
            page += &paragraph(&because(verdict.reason(), verdict.message()), "  ", "  ");
        }
        page += "\n";
        page += &two_columns(&self.answers);
        page += &self.conditions_section()?;
        if let Some(events) = &self.events {
            let rows = events.iter().map(|event| {
                let cells = vec![
                    self.ago(event.last_seen),
                    event.times.to_string(),
                    clean(&event.reason).into_owned(),
                ];
                row(cells, &event.message)
            });
            page +=
                &section("Recent warning events", &["AGE", "TIMES", "REASON", "MESSAGE"], rows.collect())?;
        }
        page += &format!("\n{}\n", style("What other tools make of it").bold());
        page += &two_columns(&self.tools);
        Ok(page + "\n" + &paragraph(&format!("The verdict is by {}.", self.rule()), "", ""))
    }

    fn rule(&self) -> String {
        match clean(self.subject.item.verdict.rule()) {
            // A user's rule is called `KIND in FILE`, and none of ours has a space.
            rule if rule.contains(' ') => format!("your rule for {rule}"),
            rule => format!("the built-in rule \"{rule}\""),
        }
    }

    fn ago(&self, time: Option<Timestamp>) -> String {
        time.map_or("-".to_owned(), |time| age(time, self.subject.now))
    }

    fn conditions_section(&self) -> io::Result<String> {
        let rows = self.conditions.iter().map(|condition| {
            let generation =
                condition.observed_generation.map_or("-".to_owned(), |generation| generation.to_string());
            let stale = if condition.stale { " (stale)" } else { "" };
            let type_ = format!("{} {}", condition.scope, condition.type_);
            let [type_, status, reason] = [type_.trim_start(), &condition.status, &condition.reason]
                .map(|text| clean(text).into_owned());
            row(
                vec![type_, status, reason, generation + stale, self.ago(condition.last_transition_time)],
                &condition.message,
            )
        });
        section("Conditions", &["TYPE", "STATUS", "REASON", "GEN", "SINCE", "MESSAGE"], rows.collect())
    }
}

fn row(cells: Vec<String>, message: &str) -> Row {
    Row { cells, message: clean(message).into_owned(), is_whole: true, ..Row::default() }
}

fn section(title: &str, header: &[&str], rows: Vec<Row>) -> io::Result<String> {
    let body = if rows.is_empty() {
        "None.\n".to_owned()
    } else {
        terminal::render(header, &rows, terminal::width().map(|width| width.saturating_sub(2)))?
    };
    Ok(format!("\n{}\n{}", style(title).bold(), textwrap::indent(&body, "  ")))
}

fn two_columns(answers: &[Answer]) -> String {
    let longest = answers.iter().map(|answer| answer.question.len()).max().unwrap_or_default();
    let lines = |Answer { question, text, .. }: &Answer| match terminal::width() {
        Some(..TWO_COLUMNS) => format!("  {question}\n{}", paragraph(text, "    ", "    ")),
        _ => paragraph(text, &format!("  {question:longest$}  "), &" ".repeat(longest + 4)),
    };
    answers.iter().map(lines).collect()
}
