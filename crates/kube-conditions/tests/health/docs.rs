//! The manual's tables against the rules themselves.

use std::collections::BTreeSet;

use kube_conditions::{health, lint};

fn manual(page: &str) -> String {
    std::fs::read_to_string(format!("{}/../../docs/{page}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

#[test]
fn the_manual_lists_every_lint_rule_with_its_severity() {
    let manual = manual("lint.md");
    for rule in lint::rules() {
        assert!(manual.contains(&format!("| `{}` | {} |", rule.id(), rule.severity())), "{}", rule.id());
    }
}

#[test]
fn the_manual_names_each_rule_that_a_verdict_reports() {
    let (manual, samples) =
        (manual("health.md"), crate::properties::samples(&mut fastrand::Rng::with_seed(4)));
    let rules: BTreeSet<_> = samples.iter().map(|object| health::of(object).rule()).collect();
    assert!(rules.len() > 25, "{rules:?}");
    for rule in rules {
        assert!(manual.contains(&format!("`{rule}`")), "{rule}");
    }
}
