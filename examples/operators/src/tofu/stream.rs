//! Reads OpenTofu's `-json` stream. No I/O.
//!
//! The fields that quote the configuration or its values are not even parsed: `snippet.code`,
//! `snippet.values`, a provisioner's running output, and a resource's id.

use serde::Deserialize;
use std::collections::VecDeque;

const MOST_ERRORS: usize = 3;
/// Of a long text: tools give the cause first or last.
const FIRST_LINES: usize = 2;
const LAST_LINES: usize = 4;
/// The actions that only an accepted plan has. A data source's `read` is an `apply_start` too, even while planning.
const CHANGES: [&str; 4] = ["create", "update", "replace", "delete"];

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Line {
    ApplyStart {
        hook: Hook,
    },
    ApplyComplete {
        hook: Hook,
    },
    Diagnostic {
        diagnostic: Diagnostic,
    },
    #[serde(other)]
    Other,
}

#[derive(Deserialize, PartialEq)]
struct Hook {
    resource: Resource,
    action: String,
}

#[derive(Deserialize, PartialEq)]
struct Resource {
    addr: String,
}

#[derive(Deserialize)]
struct Diagnostic {
    severity: String,
    summary: String,
    #[serde(default)]
    detail: String,
    address: Option<String>,
    snippet: Option<Snippet>,
}

#[derive(Deserialize)]
struct Snippet {
    context: Option<String>,
}

impl Diagnostic {
    fn describe(self) -> String {
        let place = self.address.or(self.snippet.and_then(|snippet| snippet.context));
        let detail = abridge(&without_command(&self.detail));
        let parts = place.into_iter().chain([self.summary, detail]).filter(|part| !part.is_empty());
        parts.collect::<Vec<_>>().join(": ")
    }
}

/// A failed provisioner's command is shown in clear, even where it holds a `sensitive` variable.
fn without_command(detail: &str) -> String {
    let Some(quoted) = detail.strip_prefix("Error running command '") else { return detail.to_owned() };
    // From the end, since the command may hold these marks too.
    let ending = quoted.rsplit_once(". Output: ").and_then(|(before, output)| {
        let (_, exit) = before.rsplit_once("': ")?;
        Some(if output.trim().is_empty() { exit.to_owned() } else { format!("{exit}: {output}") })
    });
    ending.unwrap_or_else(|| "the command failed".to_owned())
}

fn abridge(text: &str) -> String {
    let mut lines: Vec<_> = text.lines().filter(|line| !line.trim().is_empty()).collect();
    if lines.len() > FIRST_LINES + 1 + LAST_LINES {
        lines.splice(FIRST_LINES..lines.len() - LAST_LINES, ["…"]);
    }
    lines.join("\n")
}

/// What one run has said so far.
#[derive(Default)]
pub(super) struct Transcript {
    running: Vec<Hook>,
    done: usize,
    has_begun: bool,
    errors: Vec<String>,
    /// The last lines that were not JSON, which is how a crash speaks.
    stray: VecDeque<String>,
}

impl Transcript {
    pub(super) fn read(&mut self, line: &str) {
        match serde_json::from_str(line) {
            Ok(Line::ApplyStart { hook }) => {
                self.has_begun |= CHANGES.contains(&hook.action.as_str());
                self.running.push(hook);
            }
            Ok(Line::ApplyComplete { hook }) => {
                self.running.retain(|running| running.resource != hook.resource);
                self.done += 1;
            }
            Ok(Line::Diagnostic { diagnostic }) if diagnostic.severity == "error" => {
                self.errors.push(diagnostic.describe());
            }
            // Half a line of JSON may hold half the configuration.
            Err(_) if !line.contains('{') && !line.trim().is_empty() => {
                self.stray.push_back(line.trim_end().to_owned());
                self.stray.drain(..self.stray.len().saturating_sub(LAST_LINES));
            }
            _ => {}
        }
    }

    /// Whether the plan was accepted, so that resources may have changed.
    pub(super) fn has_begun(&self) -> bool {
        self.has_begun
    }

    pub(super) fn progress(&self) -> Option<String> {
        let Hook { resource, action } = self.running.first()?;
        Some(format!("{action} {} ({} running, {} done)", resource.addr, self.running.len(), self.done))
    }

    /// Why the run failed. `ending` says how the process ended.
    pub(super) fn failure(mut self, ending: &str) -> String {
        if self.errors.is_empty() {
            self.stray.push_front(ending.to_owned());
            return Vec::from(self.stray).join("\n");
        }
        // Resources fail side by side, and a message in their order would never hold still.
        self.errors.sort();
        self.errors.dedup();
        if let Some(more @ 1..) = self.errors.len().checked_sub(MOST_ERRORS) {
            self.errors.splice(MOST_ERRORS.., [format!("and {more} more")]);
        }
        self.errors.join("\n")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn read(stream: &str) -> Transcript {
        let mut transcript = Transcript::default();
        stream.lines().for_each(|line| transcript.read(line));
        transcript
    }

    fn error(summary: &str, detail: &str) -> String {
        let diagnostic = json!({"severity": "error", "summary": summary, "detail": detail});
        format!("{}\n", json!({"type": "diagnostic", "diagnostic": diagnostic}))
    }

    #[test]
    fn a_failure_names_the_place_and_the_cause_and_quotes_no_configuration() {
        assert_eq!(
            read(include_str!("samples/output.jsonl")).failure(""),
            "terraform_data.db: local-exec provisioner error: exit status 1: DBParameterGroupNotFound"
        );
        assert_eq!(
            read(include_str!("samples/command.jsonl")).failure(""),
            "terraform_data.db: local-exec provisioner error: exit status 1"
        );
        assert_eq!(
            read(include_str!("samples/precondition.jsonl")).failure(""),
            "resource.terraform_data.db.lifecycle.precondition[0]: Resource precondition failed: size must exceed 10"
        );
    }

    #[test]
    fn progress_begins_with_the_first_resource() {
        let begun = read(include_str!("samples/command.jsonl"));
        assert!(begun.has_begun() && !read(include_str!("samples/precondition.jsonl")).has_begun());
        assert_eq!(begun.progress().as_deref(), Some("create terraform_data.db (1 running, 0 done)"));
    }

    #[test]
    fn reading_a_data_source_is_progress_but_no_change() {
        let hook = json!({"resource": {"addr": "data.http.a"}, "action": "read"});
        let mut transcript = read(&json!({"type": "apply_start", "hook": hook}).to_string());
        assert_eq!(transcript.progress().as_deref(), Some("read data.http.a (1 running, 0 done)"));
        transcript.read(&json!({"type": "apply_complete", "hook": hook}).to_string());
        assert!(!transcript.has_begun());
    }

    #[test]
    fn many_errors_give_a_few_sorted_lines() {
        let stream = ["e", "b", "a", "b", "d", "c"].map(|summary| error(summary, "")).concat();
        assert_eq!(read(&stream).failure(""), "a\nb\nc\nand 2 more");
    }

    #[test]
    fn long_output_loses_its_middle() {
        let long = error("failed", &format!("{}the cause", "x\n".repeat(25_000)));
        assert_eq!(read(&long).failure(""), "failed: x\nx\n…\nx\nx\nx\nthe cause");
    }

    #[test]
    fn a_crash_shows_its_last_words_but_no_broken_json() {
        let crashed = read("out of memory\n{\"type\":\"diagnostic\",\"code\":\"hunter2");
        assert_eq!(crashed.failure("exit status: 2"), "exit status: 2\nout of memory");
    }
}
