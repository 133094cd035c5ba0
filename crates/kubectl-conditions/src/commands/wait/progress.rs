//! Shows what is waited for: live on a terminal, else as a line for each change.

use std::{collections::HashSet, time::Duration};

use console::Term;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::tracker::{Entry, Tracker};
use crate::terminal::{self, clean};

const MAX_LIVE_BLOCKERS: usize = 5;
const MAX_LINES_EACH: usize = 6;

pub(super) enum Progress {
    Live(ProgressBar),
    /// With the obstacles that hold now, and so are not printed again.
    Log(HashSet<String>),
}

impl Progress {
    pub(super) fn start() -> Self {
        let spinner = ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear);
        if spinner.is_hidden() {
            return Self::Log(HashSet::new());
        }
        if let Ok(style) = ProgressStyle::with_template("{spinner} Waiting, {elapsed} so far{msg}") {
            spinner.set_style(style);
        }
        spinner.enable_steady_tick(Duration::from_millis(200));
        Self::Live(spinner)
    }

    /// `obstacles` are what blocks beside the objects.
    pub(super) fn show(&mut self, tracker: &mut Tracker<'_>, obstacles: Vec<String>) {
        let changed = tracker.take_changed();
        match self {
            Self::Live(spinner) => {
                let width = Some(usize::from(Term::stderr().size().1));
                let wrap = |blocker: String| {
                    terminal::wrap(&clean(&blocker), "\n  ", "\n    ", width).into_iter().take(MAX_LINES_EACH)
                };
                let count = tracker.blocked().len() + obstacles.len();
                let blockers = tracker.blocked().map(Entry::sentence).chain(obstacles);
                let mut message: String = blockers.take(MAX_LIVE_BLOCKERS).flat_map(wrap).collect();
                if count > MAX_LIVE_BLOCKERS {
                    message += &format!("\n  and {} more", count - MAX_LIVE_BLOCKERS);
                }
                spinner.set_message(message);
            }
            Self::Log(shown) => {
                for blocker in
                    changed.iter().chain(obstacles.iter().filter(|obstacle| !shown.contains(*obstacle)))
                {
                    terminal::note(format_args!("waiting: {blocker}"));
                }
                *shown = obstacles.into_iter().collect();
            }
        }
    }
}
