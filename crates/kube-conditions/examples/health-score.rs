//! Scores the health reader against labelled objects, and lists its misses. See docs/health.md.
//!
//! ```sh
//! cargo run --example health-score -- FILE
//! ```

#[path = "../tests/health/labelled.rs"]
mod labelled;

use std::collections::BTreeSet;

use anyhow::Context;
use labelled::{Class, Row, Score, by_health};

fn main() -> anyhow::Result<()> {
    let path = std::env::args().nth(1).context("usage: health-score FILE")?;
    let text = std::fs::read_to_string(&path).with_context(|| format!("failed to read {path}"))?;
    let rows = labelled::rows(&text);

    for row in &rows {
        if row.label().is_some_and(|label| by_health(row) != Some(label)) {
            let (verdict, label) = (row.view().health(), row.argocd.unwrap_or_default());
            println!("{}: labelled {label}, read {} by {}", row.id, verdict.health(), verdict.rule());
        }
    }

    println!("\n{:<14}{:>7}{:>20}{:>20}{:>20}", "", "groups", "agreement", "false green", "false alarm");
    print_score("health", rows.iter(), by_health);
    print_score("kstatus", rows.iter(), by_kstatus);
    Ok(())
}

fn by_kstatus(row: &Row<'_>) -> Option<Class> {
    match row.kstatus {
        "Current" => Some(Class::Well),
        "InProgress" | "Terminating" => Some(Class::Unfinished),
        "Failed" => Some(Class::Unwell),
        _ => None,
    }
}

fn print_score<'a>(
    name: &str,
    rows: impl Iterator<Item = &'a Row<'a>> + Clone,
    read: fn(&Row<'_>) -> Option<Class>,
) {
    let groups: BTreeSet<_> = rows.clone().map(|row| row.view().group().to_owned()).collect();
    let Score { agreement, false_green, false_alarm } = Score::of(rows, read);
    println!("{name:<14}{:>7}{agreement:>20}{false_green:>20}{false_alarm:>20}", groups.len());
}
