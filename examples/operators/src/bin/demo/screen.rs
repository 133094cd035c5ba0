//! All that the demo prints. It has colour only on a terminal.

use crate::changes::Change;
use console::{Style, Term, style};
use std::{
    io::{self, Write},
    time::Duration,
};

/// The time of a write, and the room around it.
const MARGIN: usize = 8;
const CONDITION: usize = 25;
const WIDEST: usize = 110;

fn print(text: impl std::fmt::Display) -> io::Result<()> {
    writeln!(io::stdout(), "{text}")
}

fn width() -> usize {
    Term::stdout().size_checked().map_or(WIDEST, |(_, columns)| usize::from(columns).clamp(60, WIDEST))
}

pub fn title(text: &str) -> io::Result<()> {
    print(format_args!("\n{}", style(format!("== {text}")).bold().cyan()))
}

pub fn step(text: &str) -> io::Result<()> {
    print(format_args!("\n{}", style(textwrap::fill(text, width())).bold()))
}

pub fn note(text: &str) -> io::Result<()> {
    print(textwrap::fill(text, width()))
}

pub fn command(line: &str) -> io::Result<()> {
    print(format_args!("\n  {}", style(format!("$ {line}")).cyan()))
}

/// A table whose rows wrapped would be unreadable, so they are cut.
pub fn table(text: &str) -> io::Result<()> {
    for row in text.lines() {
        let cut = console::truncate_str(row, width() - 2, "…");
        print(format_args!("  {}", cut.strip_suffix("  …").unwrap_or(&cut).trim_end()))?;
    }
    Ok(())
}

/// One write of status, with its time on the first line.
pub fn write(at: Duration, changes: &[Change]) -> io::Result<()> {
    let mut time = format!("{:.1}s", at.as_secs_f32());
    for change in changes {
        let (head, colour, rest) = columns(change);
        let rest = textwrap::wrap(&rest, width() - MARGIN - CONDITION - 1);
        let rest = rest.join(&format!("\n{:1$}", "", MARGIN + CONDITION + 1));
        let time = style(std::mem::take(&mut time)).dim();
        print(format_args!("{time:>0$}  {1:CONDITION$} {rest}", MARGIN - 2, colour.apply_to(head)))?;
    }
    Ok(())
}

fn columns(change: &Change) -> (String, Style, String) {
    match change {
        Change::Condition { type_, status, reason, message } => {
            let rest = if message.is_empty() { reason.clone() } else { format!("{reason}: {message}") };
            (format!("{type_}={status}"), colour(type_, status), rest)
        }
        Change::ReadyMoved { status, generation } => {
            (format!("Ready={status}"), colour("Ready", status), format!("now for generation {generation}"))
        }
        Change::Removed(type_) => (type_.clone(), Style::new().dim(), "removed".into()),
        Change::Field(name, value) => (name.clone(), Style::new(), value.clone()),
    }
}

fn colour(type_: &str, status: &str) -> Style {
    match (type_, status) {
        ("Reconciling", _) | ("AsyncOperation", "False") | (_, "Unknown") => Style::new().yellow(),
        ("Stalled" | "BuildFailing", "True") => Style::new().red(),
        ("BuildFailing", _) | (_, "True") => Style::new().green(),
        _ => Style::new().red(),
    }
}
