//! Trees as text and as JSON.

use std::{collections::HashSet, io};

use console::style;
use kube_conditions::health::Health;
use serde::Serialize;

use super::layout::{Layout, Line};
use crate::{
    cause::{Diagnosis, Exploration, Fields, Role, Root, State},
    survey::Survey,
    terminal::{self, Records, Row, because, clean, health_cell},
};

/// Deeper lines give their depth as a number, or a long chain would take quadratic space.
const MAX_INDENT: usize = 30;

/// The fields of `-o json`, which are a compatibility promise.
#[derive(Serialize)]
struct Record {
    #[serde(flatten)]
    fields: Fields,
    depth: usize,
    /// What the nearest row above with a smaller depth is to this one.
    link: Option<Role>,
    cause: bool,
}

pub(super) struct Trees<'a> {
    pub(super) diagnosis: Diagnosis<'a>,
    lines: Vec<Line>,
    /// Each root with the node that stands for each of its causes.
    causes: HashSet<(usize, usize)>,
}

impl<'a> Trees<'a> {
    pub(super) fn new(survey: &'a Survey) -> Self {
        // Only the roots that head a tree are diagnosed, so that nothing is marked that isn't a cause for its root.
        let walk = Exploration::new(&survey.snapshot, &survey.roots);
        let candidates: Vec<_> =
            survey.roots.iter().map(|root| walk.index.canonical(root.position)).collect();
        let heads: HashSet<_> = Layout::new(&walk, &candidates).roots.into_iter().collect();
        let roots: Vec<Root> = survey
            .roots
            .iter()
            .filter(|root| heads.contains(&walk.index.canonical(root.position)))
            .copied()
            .collect();
        drop(walk);

        let diagnosis = Diagnosis::new(&survey.snapshot, &roots);
        let causes_of =
            |root: &usize| Vec::from_iter(diagnosis.causes_of(*root).map(|cause| (*root, cause.node)));
        let causes = heads.iter().flat_map(causes_of).collect();
        let lines = Layout::new(&diagnosis.walk, &candidates).lines();
        Self { diagnosis, lines, causes }
    }

    /// The node that stands for the cause that this line is, in its own tree.
    fn cause(&self, line: &Line) -> Option<usize> {
        self.diagnosis
            .cause_at(line.node)
            .map(|cause| cause.node)
            .filter(|node| self.causes.contains(&(line.root, *node)))
    }

    pub(super) fn print_json(&self, in_array: bool) -> io::Result<()> {
        let mut records = Records::new(terminal::stdout(), in_array);
        for line in &self.lines {
            let (fields, cause) = (self.diagnosis.fields(line.node), self.cause(line).is_some());
            records.push(&Record { fields, depth: line.depth, link: line.role, cause })?;
        }
        records.finish()
    }

    pub(super) fn text(&self) -> io::Result<String> {
        let namespaces = self.lines.iter().map(|line| self.diagnosis.id(line.node).namespace());
        let has_namespaces = namespaces.filter(|name| !name.is_empty()).collect::<HashSet<_>>().len() > 1;
        let bars = |flags: &[bool]| -> String {
            flags.iter().take(MAX_INDENT).map(|has_next| if *has_next { "│ " } else { "  " }).collect()
        };
        // For the line and each of its ancestors below the root, outermost first: whether a sibling follows.
        let mut has_next = Vec::new();
        let mut rows = Vec::new();
        for (index, line) in self.lines.iter().enumerate() {
            has_next.truncate(line.depth.saturating_sub(1));
            let mut name = bars(&has_next);
            if let Some(role) = line.role {
                has_next.push(line.has_next_sibling);
                name += if line.has_next_sibling { "├" } else { "└" };
                name += if role == Role::Owns { "─" } else { "→" };
            }
            if line.depth > MAX_INDENT {
                name += &format!("[{}] ", line.depth);
            }
            let id = self.diagnosis.id(line.node);
            name += &if has_namespaces { id.label() } else { id.short_label() };
            let has_child = self.lines.get(index + 1).is_some_and(|next| next.depth > line.depth);
            rows.push(Row { margin: bars(&has_next) + &bars(&[has_child]), ..self.row(line, name) });
        }
        terminal::render(&["NAME", "HEALTH", "WHY"], &rows, terminal::width())
    }

    fn row(&self, line: &Line, name: String) -> Row {
        let (walk, cause) = (&self.diagnosis.walk, self.cause(line));
        let (state, reason, message) = self.diagnosis.summary(line.node);
        let health = match walk.object(line.node) {
            Some(object) if state == State::Exists(object.health()) => health_cell(&object.verdict),
            _ => state.paint(),
        };
        let mark = match cause {
            None => "",
            Some(node) if node != line.node => " ◀ the same",
            Some(_) if walk.object(line.root).is_some_and(|root| root.is_deleting) => {
                " ◀ cause, blocks deletion"
            }
            Some(_) => " ◀ cause",
        };
        let mark = if mark.is_empty() { String::new() } else { style(mark).red().bold().to_string() };
        let message = match state {
            State::Exists(Health::Healthy) => clean(message).into_owned(),
            _ if cause.is_some_and(|node| node != line.node) => clean(reason).into_owned(),
            _ => because(reason, message),
        };
        Row { cells: vec![name, health + &mark], message, is_whole: cause.is_some(), ..Row::default() }
    }
}
