//! All that is written to the user.

mod format;
mod json;
mod table;
pub(crate) mod text;

use std::{
    env,
    fmt::Display,
    io::{self, BufWriter, IsTerminal, StdoutLock, Write},
};

use console::{Style, Term, style};
use kube_conditions::health::{Health, Verdict};

pub(crate) use self::{
    format::Format,
    json::{Records, quote},
    table::{Row, render},
    text::{age, because, clean, count, parenthetical, redact, shell_word},
};

pub(crate) type Stdout = BufWriter<StdoutLock<'static>>;

pub(crate) fn stdout() -> Stdout {
    BufWriter::with_capacity(64 * 1024, io::stdout().lock())
}

/// Unlike `print!`, returns the error of a closed pipe.
pub(crate) fn print(text: &str) -> io::Result<()> {
    let mut out = io::stdout().lock();
    out.write_all(text.as_bytes()).and_then(|()| out.flush())
}

pub(crate) fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

pub(crate) fn choose_colours() {
    let wanted = env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
        && env::var("TERM").as_deref() != Ok("dumb");
    console::set_colors_enabled(wanted && io::stdout().is_terminal());
    console::set_colors_enabled_stderr(wanted && io::stderr().is_terminal());
}

/// The width of standard output, if it is a terminal.
pub(crate) fn width() -> Option<usize> {
    Term::stdout().size_checked().map(|(_, columns)| usize::from(columns))
}

/// How many rows `text` takes on a terminal with this many columns.
pub(crate) fn rows_of(text: &str, columns: usize) -> usize {
    text.lines().map(|line| console::measure_text_width(line).div_ceil(columns.max(1)).max(1)).sum()
}

/// Lines of at most `width`, each after its indent. With no width there is one line.
pub(crate) fn wrap(text: &str, first: &str, rest: &str, width: Option<usize>) -> Vec<String> {
    let Some(width) = width else { return vec![format!("{first}{text}")] };
    let options = textwrap::Options::new(width).initial_indent(first).subsequent_indent(rest);
    let options = options.word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::wrap(text, options).into_iter().map(String::from).collect()
}

/// `text` wrapped to the terminal, with a line break at its end.
pub(crate) fn paragraph(text: &str, first: &str, rest: &str) -> String {
    wrap(text, first, rest, width()).join("\n") + "\n"
}

pub(crate) fn paint(health: Health) -> String {
    let colour = match health {
        Health::Healthy => Style::new().green(),
        Health::Progressing | Health::Terminating => Style::new().cyan(),
        Health::Degraded => Style::new().yellow(),
        Health::Failed => Style::new().red().bold(),
        _ => Style::new().magenta(),
    };
    colour.apply_to(health).to_string()
}

/// The health, marked if the status is of another generation.
pub(crate) fn health_cell(verdict: &Verdict) -> String {
    paint(verdict.health()) + if verdict.is_stale() { " (stale)" } else { "" }
}

/// A line on standard error. There is nobody to tell if that fails.
pub(crate) fn note(message: impl Display) {
    _ = writeln!(io::stderr(), "{}", clean(&message.to_string()));
}

pub(crate) fn warn(message: impl Display) {
    _ = writeln!(io::stderr(), "{} {}", style("warning:").for_stderr().yellow(), clean(&message.to_string()));
}

pub(crate) fn error(message: impl Display) {
    _ = writeln!(
        io::stderr(),
        "{} {}",
        style("error:").for_stderr().red().bold(),
        clean(&message.to_string())
    );
}
