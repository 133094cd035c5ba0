//! The report for people.

use console::Style;
use textwrap::{Options, WordSplitter};

use super::Report;
use crate::{Check, Grade, Outcome, record::Lane};

const WIDTH: usize = 120;

pub(super) fn report(report: &Report, in_colour: bool) -> String {
    let paint = |grade: Grade, text: &str| {
        let style = match grade {
            Grade::Pass => Style::new().green(),
            Grade::Warn | Grade::Inconclusive => Style::new().yellow(),
            Grade::Fail => Style::new().red().bold(),
            Grade::Skipped => Style::new().dim(),
        };
        style.force_styling(in_colour).apply_to(text).to_string()
    };
    let mut text = String::new();
    for (check, outcome) in &report.outcomes {
        let took = outcome.took.map(|time| format!("{:.1}s", time.as_secs_f64())).unwrap_or_default();
        let grade = paint(outcome.grade, &format!("{:<12}", outcome.grade));
        text += &hanging(&format!("{check:<13} {grade} {took:>5}  "), &outcome.message);
    }
    for (check, outcome) in report.outcomes.iter().filter(|(_, outcome)| outcome.grade == Grade::Fail) {
        text += &format!("\n{}\n{}", paint(Grade::Fail, &check.to_string()), evidence(*check, outcome));
    }
    let grades = [Grade::Fail, Grade::Warn, Grade::Pass, Grade::Inconclusive, Grade::Skipped];
    let present = grades.into_iter().filter(|grade| report.count(*grade) > 0);
    let counts: Vec<_> = present.map(|grade| format!("{} {grade}", report.count(grade))).collect();
    text + &format!("\n{}: {}\n", report.subject, counts.join(", "))
}

/// A failure's timeline, who is misled, and the usual cure.
pub(super) fn evidence(check: Check, outcome: &Outcome) -> String {
    let mut text = String::new();
    for moment in &outcome.timeline {
        let lane = match moment.lane {
            Lane::Audit => "audit",
            Lane::Fact => "fact",
            Lane::Status => "status",
            Lane::Log => "log",
        };
        text += &hanging(&format!("  {:>5.1}s  {lane:<7}", moment.after.as_secs_f64()), &moment.text);
    }
    let advice = check.advice();
    text + &hanging("  Misled  ", advice.misled) + &hanging("  Cure    ", advice.cure)
}

/// `text` after `head`, wrapped so that its lines begin in one column.
fn hanging(head: &str, text: &str) -> String {
    let indent = " ".repeat(console::measure_text_width(head));
    let options = Options::new(WIDTH).initial_indent(head).subsequent_indent(&indent);
    textwrap::fill(text, options.break_words(false).word_splitter(WordSplitter::NoHyphenation)) + "\n"
}
