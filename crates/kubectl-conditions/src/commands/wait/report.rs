//! What a wait says at its end.

use serde::Serialize;

use super::{
    judge::Outcome,
    tracker::{Entry, Tracker},
};
use crate::{
    Exit,
    cause::{CauseRecord, Fields},
    terminal::{self, Format, Records},
};

/// The fields of `-o json`, which are a compatibility promise.
#[derive(Serialize)]
struct Record<'a> {
    #[serde(flatten)]
    fields: &'a Fields,
    outcome: Outcome,
    summary: String,
    causes: Vec<&'a CauseRecord>,
}

/// `obstacles` are what blocks beside the objects. `time_is_up` says why the wait can't go on.
pub(super) fn report(tracker: &Tracker<'_>, obstacles: &[String], time_is_up: &str, format: Format) -> Exit {
    let exit = if tracker.failed().len() > 0 {
        tracker.failed().map(Entry::sentence).for_each(terminal::error);
        Exit::Failed
    } else if tracker.blocked().len() > 0 || !obstacles.is_empty() {
        terminal::error(format_args!("{time_is_up}. What blocks:"));
        let blockers = tracker.blocked().map(Entry::sentence).chain(obstacles.iter().cloned());
        blockers.for_each(|blocker| terminal::note(format_args!("  {blocker}")));
        Exit::TimedOut
    } else {
        Exit::Done
    };
    // The exit code is the result, whether or not anybody still reads this.
    _ = match (format, exit) {
        (Format::Text, Exit::Done) => {
            terminal::print(&String::from_iter(tracker.entries().map(|it| it.sentence() + "\n")))
        }
        (Format::Text, _) => Ok(()),
        (format, _) => {
            let mut records = Records::new(terminal::stdout(), format == Format::Json);
            tracker
                .entries()
                .try_for_each(|entry| records.push(&record(entry)))
                .and_then(|()| records.finish())
        }
    };
    exit
}

fn record(entry: &Entry) -> Record<'_> {
    let Entry { fields, standing, finding, .. } = entry;
    Record {
        fields,
        outcome: standing.outcome,
        summary: entry.sentence(),
        causes: finding.causes.iter().map(AsRef::as_ref).collect(),
    }
}
