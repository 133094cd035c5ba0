//! The manual's table of lint rules against the rules themselves.

#[test]
fn the_manual_lists_every_lint_rule_with_its_severity() {
    let manual = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/lint.md")).unwrap();
    for rule in kube_conditions::lint::rules() {
        assert!(manual.contains(&format!("| `{}` | {} |", rule.id(), rule.severity())), "{}", rule.id());
    }
}
