//! Causes as text. An overview on a terminal fits one screen, so that the worst doesn't scroll away.

use std::collections::HashSet;

use console::{style, truncate_str};

use crate::{
    cause::{Advice, Cause, Diagnosis, Id},
    cluster::Connection,
    terminal::{age, because, clean, count, paragraph, rows_of},
};

/// `-o json` has them all.
const MAX_AFFECTED: usize = 6;
const MAX_MESSAGE_WIDTH: usize = 1500;
const INDENT: &str = "           ";

pub(super) struct Text<'a> {
    pub(super) diagnosis: &'a Diagnosis<'a>,
    pub(super) connection: &'a Connection,
}

impl Text<'_> {
    /// Every cause in full.
    pub(super) fn blocks(&self) -> impl Iterator<Item = String> {
        self.diagnosis.causes.iter().map(|cause| self.block(cause))
    }

    /// How many causes there are, and how much they affect.
    pub(super) fn headline(&self) -> String {
        let causes = &self.diagnosis.causes;
        let nodes: HashSet<_> =
            causes.iter().flat_map(|cause| cause.affects.iter().chain([&cause.node])).collect();
        let ids = || nodes.iter().map(|node| self.diagnosis.id(**node)).filter(|id| is_worth_naming(id));
        let namespaces: HashSet<_> = ids().map(Id::namespace).filter(|name| !name.is_empty()).collect();
        let place =
            if namespaces.len() > 1 { format!(" in {} namespaces", namespaces.len()) } else { String::new() };
        let objects = count(ids().count().max(1), "object");
        paragraph(&format!("{}, affecting {objects}{place}.", count(causes.len(), "cause")), "", "")
    }

    /// The worst causes in full, and then a line for each of the others, as far as there is room.
    pub(super) fn screen(&self, rows: usize, columns: usize) -> String {
        const FOOTER: &str = "To see each in full, pipe this to a pager.";
        let causes = &self.diagnosis.causes;
        let height = |text: &str| rows_of(text, columns);
        let mut screen = self.headline();
        // The command line and the next prompt take a row each, and so does a warning.
        let mut room = rows.saturating_sub(3 + height(&screen));
        let mut shown = 0;
        for block in self.blocks().map(|block| format!("\n{block}")) {
            let kept_for_others = match causes.len() - shown - 1 {
                0 => 0,
                others => (others + 2).min(rows / 2),
            };
            if shown > 0 && height(&block) + kept_for_others > room {
                break;
            }
            (room, shown) = (room.saturating_sub(height(&block)), shown + 1);
            screen += &block;
        }
        let others = &causes[shown..];
        if !others.is_empty() {
            let listed = &others[..others.len().min(room.saturating_sub(2))];
            screen.push('\n');
            screen.extend(
                listed.iter().map(|cause| format!("{}\n", truncate_str(&self.line(cause), columns, "…"))),
            );
            screen += &match others.len() - listed.len() {
                0 => paragraph(FOOTER, "", ""),
                more => paragraph(&format!("And {more} more. {FOOTER}"), "", ""),
            };
        }
        screen
    }

    fn line(&self, cause: &Cause) -> String {
        let more = match cause.equals.len() {
            0 => String::new(),
            others => format!(" +{others}"),
        };
        let words = because(&cause.trouble.reason, &cause.trouble.message);
        let age = self.age(cause).map(|age| format!(", {age}")).unwrap_or_default();
        format!("{}{more}{age}: {words}", style(self.diagnosis.id(cause.node).label()).bold())
    }

    fn age(&self, cause: &Cause) -> Option<String> {
        let now = self.diagnosis.now();
        cause.since().map(|since| age(since.min(now), now))
    }

    /// People know the outermost objects, so those come first.
    fn affected(&self, cause: &Cause) -> Option<String> {
        let affected = cause.affects[cause.equals.len()..].iter().rev().map(|node| self.diagnosis.id(*node));
        let mut affected = affected.filter(|other| is_worth_naming(other));
        let shown: Vec<_> = affected.by_ref().take(MAX_AFFECTED).collect();
        let (home, last) = (self.diagnosis.id(cause.node).namespace(), shown.len().checked_sub(1)?);
        // A namespace that they all share is named once.
        let is_shared = shown.iter().all(|other| other.namespace() == shown[last].namespace());
        let label = |(index, other): (usize, &&Id)| {
            if other.namespace() == home || (is_shared && index < last) {
                other.short_label()
            } else {
                other.label()
            }
        };
        let mut labels: Vec<_> = shown.iter().enumerate().map(label).collect();
        if let more @ 1.. = affected.count() {
            labels.push(format!("and {more} more"));
        }
        Some(labels.join(", "))
    }

    fn block(&self, cause: &Cause) -> String {
        let Self { diagnosis, connection } = self;
        let (id, trouble) = (diagnosis.id(cause.node), &cause.trouble);
        let age = self.age(cause).map(|age| format!(" for {age}")).unwrap_or_default();
        let title = format!(
            "{} is {}{age}{}",
            style(id.label()).bold(),
            trouble.state.paint(),
            diagnosis.likeness(cause)
        );
        let evidence = because(&trouble.reason, &trouble.message);
        let mut block = paragraph(&title, "", "");
        block += &paragraph(&truncate_str(&evidence, MAX_MESSAGE_WIDTH, "…"), "  ", "  ");

        block.extend(self.affected(cause).map(|affected| paragraph(&affected, "  Affects  ", INDENT)));
        // A command is not wrapped, so that it can be copied whole.
        let rollout = diagnosis.rollout(cause);
        if let Some(rollout) = &rollout {
            block += &paragraph(
                &truncate_str(&clean(&rollout.changes), MAX_MESSAGE_WIDTH, "…"),
                "  Changed  ",
                INDENT,
            );
        }
        if let Some(Advice { text, command }) = Advice::new(diagnosis, cause, connection) {
            block +=
                &(paragraph(&text, "  Next     ", INDENT) + &format!("{INDENT}{}\n", style(command).cyan()));
        }
        if let Some(workload) = rollout.and_then(|rollout| rollout.to_undo) {
            block += &format!("  Undo     {}\n", style(Advice::undo(workload, connection)).cyan());
        }
        block
    }
}

/// A ReplicaSet only stands between a Deployment and its Pods.
fn is_worth_naming(id: &Id) -> bool {
    !id.is("apps", "ReplicaSet")
}
