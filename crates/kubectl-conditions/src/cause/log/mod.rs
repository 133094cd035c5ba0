//! Finds the one or two lines of a crash's log that tell why.

mod json;
mod line;

use kube_conditions::{
    Redactor,
    health::{Aftermath, Crash},
};

use self::line::{Class, Line};
use super::{Ending, Object};

/// A longer line loses its middle.
const MAX_LINE: usize = 400;
/// An error that this many ordinary lines follow didn't end the program.
const MAX_LINES_AFTER: usize = 20;
/// Errors with more than this many ordinary lines between them are unrelated.
const MAX_GAP: usize = 4;

/// The run of a container that ended badly.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct FailedRun {
    pub(crate) container: String,
    pub(crate) ending: Ending,
    pub(crate) aftermath: Aftermath,
    /// The same for the Pods of one controller that crash alike, so that one log serves them all.
    pub(crate) key: String,
    /// Its termination message and what its log says. It may be empty.
    pub(crate) last_words: String,
    /// Whether its log has told anything.
    pub(super) is_logged: bool,
}

impl FailedRun {
    pub(super) fn new(pod: &Object, crash: &Crash, ending: Ending) -> Self {
        let maker = pod.owners.first().unwrap_or(&pod.id);
        Self {
            container: crash.container.clone(),
            ending,
            aftermath: crash.aftermath,
            key: format!(
                "{}/{}/{}/{}/{}",
                pod.id.namespace(),
                maker.kind(),
                maker.name(),
                crash.container,
                crash.exit_code
            ),
            last_words: String::new(),
            is_logged: false,
        }
    }

    /// Whether the kubelet keeps its log as the previous one.
    pub(crate) fn is_previous(&self) -> bool {
        self.aftermath != Aftermath::Ended
    }
}

/// What a log tells, redacted.
#[derive(Clone)]
pub(crate) struct LogExcerpt {
    pub(super) text: String,
    /// Whether the text is an error. If not, it is only the log's last line.
    pub(super) is_error: bool,
}

impl LogExcerpt {
    pub(super) fn of(tail: &str) -> Option<Self> {
        let lines = line::read(tail);
        let (chosen, is_error) = match telling(without_shutdown(&lines)) {
            chosen if chosen.is_empty() => (vec![last_line(&lines)?], false),
            chosen => (chosen, true),
        };
        let redactor = Redactor::new().limit(MAX_LINE);
        let texts: Vec<_> = chosen.iter().map(|line| redactor.message(&line.text)).collect();
        Some(Self { text: texts.join(" | "), is_error })
    }
}

/// Cuts off what follows a failed start. A program may then fail to shut down too, and those errors would hide the
/// first.
fn without_shutdown(lines: &[Line]) -> &[Line] {
    const LAST_WORDS: [&str; 2] = ["Exception in thread \"main\"", "Application run failed"];
    let end = match lines.iter().rposition(|line| line.class == Class::Report) {
        Some(report) => Some(report + 1),
        None => lines
            .iter()
            .rposition(|line| LAST_WORDS.iter().any(|words| line.text.contains(words)))
            .and_then(|start| {
                let next = lines[start + 1..]
                    .iter()
                    .position(|line| matches!(line.class, Class::Info | Class::Warning))?;
                Some(start + 1 + next)
            }),
    };
    &lines[..end.unwrap_or(lines.len())]
}

/// The last line, for a program without log levels. A line of one word is left out, since it may be a piece of a
/// private key.
fn last_line(lines: &[Line]) -> Option<&Line> {
    lines.last().filter(|line| matches!(line.class, Class::Plain | Class::Warning) && line.text.contains(' '))
}

/// At most two lines, the more telling first.
fn telling(lines: &[Line]) -> Vec<&Line> {
    let ordinary = |lines: &[Line]| lines.iter().filter(|line| line.class.is_ordinary()).count();
    let last = lines.iter().rposition(|line| line.class >= Class::Error);
    let Some(last) = last.filter(|last| ordinary(&lines[*last..]) <= MAX_LINES_AFTER) else {
        let mut warnings = lines.iter().rev().take(MAX_GAP).filter(|line| line.class == Class::Warning);
        return Vec::from_iter(warnings.find(|line| line::tells_of_failure(&line.text)));
    };
    let trace = lines.iter().rposition(|line| line.class > Class::Error);
    let mut chosen = match trace.filter(|trace| ordinary(&lines[*trace..last]) <= MAX_GAP) {
        Some(trace) => {
            let mut chosen = of_trace(&lines[..=trace]);
            // An error after the trace is most often an epilogue, such as "worker failed to boot".
            let has_gone_on = lines[trace..last].iter().any(|line| line.class == Class::Info);
            chosen.insert(if has_gone_on { 1 } else { chosen.len() }, &lines[last]);
            chosen
        }
        None => of_errors(&lines[..=last]),
    };
    let mut index = 0;
    while index < chosen.len() {
        let is_repeat = chosen[..index].iter().any(|earlier| chosen[index].text.contains(&earlier.text));
        if is_repeat { _ = chosen.remove(index) } else { index += 1 }
    }
    chosen.truncate(2);
    chosen
}

/// The telling ones of the errors that end `lines`. The last often says only that the program gives up.
fn of_errors(lines: &[Line]) -> Vec<&Line> {
    let mut gap = 0;
    let episode = lines.iter().rev().take_while(|line| {
        gap += usize::from(line.class.is_ordinary());
        gap <= MAX_GAP
    });
    let cause = episode.filter(|line| !line.class.is_ordinary()).find(|line| line::names_a_cause(&line.text));
    let before = lines.iter().rev().nth(1).filter(|line| line.class == Class::Error);
    cause.or(before).into_iter().chain(lines.last()).collect()
}

/// The telling lines of the trace or report that ends `lines`.
fn of_trace(lines: &[Line]) -> Vec<&Line> {
    let mut heads = lines.iter().rev().filter(|line| line.class > Class::Error);
    let Some(last) = heads.next() else { return Vec::new() };
    match last.class {
        Class::Report => {
            let mut report: Vec<_> =
                lines.iter().rev().take_while(|line| line.class == Class::Report).collect();
            report.reverse();
            report
        }
        // The innermost cause, and then what wraps it.
        Class::Cause => {
            let wrappers = heads.clone().take_while(|line| line.class == Class::Cause).count();
            [last].into_iter().chain(heads.take(wrappers + 1)).collect()
        }
        // Python has the innermost first.
        Class::Consequence => {
            [last].into_iter().chain(heads.find(|line| line.class != Class::Consequence)).collect()
        }
        _ => vec![last],
    }
}
