//! The report for CI systems.

use super::{Report, text::evidence};
use crate::Grade;

pub(super) fn report(report: &Report) -> String {
    let (subject, tests, failures) =
        (escape(&report.subject), report.outcomes.len(), report.count(Grade::Fail));
    let skipped = report.count(Grade::Skipped) + report.count(Grade::Inconclusive);
    let mut xml = format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n  <testsuite name=\"status-audit\" \
         tests=\"{tests}\" failures=\"{failures}\" errors=\"0\" skipped=\"{skipped}\">\n"
    );
    for (check, outcome) in &report.outcomes {
        let (grade, message) = (outcome.grade, escape(&outcome.message));
        let body = match grade {
            Grade::Fail => {
                format!("<failure message=\"{message}\">{}</failure>", escape(&evidence(*check, outcome)))
            }
            Grade::Skipped | Grade::Inconclusive => format!("<skipped message=\"{grade}: {message}\"/>"),
            Grade::Pass | Grade::Warn => format!("<system-out>{grade}: {message}</system-out>"),
        };
        let seconds = outcome.took.unwrap_or_default().as_secs_f64();
        xml += &format!(
            "    <testcase classname=\"{subject}\" name=\"{check}\" time=\"{seconds:.3}\">{body}</testcase>\n"
        );
    }
    xml + "  </testsuite>\n</testsuites>\n"
}

/// The report has no control characters, which leaves two others that XML forbids.
fn escape(text: &str) -> String {
    let text = text.replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
