//! The text of the health checks. Both mirror, step for step, how the library's `health` reads its own objects.

use std::fmt::Write as _;

use crate::terminal::quote;

/// What the checks need to know of a CRD.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Kind {
    pub(super) group: String,
    pub(super) kind: String,
    pub(super) version: String,
    /// The name in use for `Synced`.
    pub(super) synced: String,
}

/// A ConfigMap that can be merged into Argo CD's own.
pub(super) fn argocd(kinds: &[Kind]) -> String {
    let mut yaml = String::from("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: argocd-cm\ndata:\n");
    for Kind { group, kind, synced, .. } in kinds {
        let script = format!("local synced = {}\n{}", lua_string(synced), include_str!("health.lua"));
        let key = yaml_string(&format!("resource.customizations.health.{group}_{kind}"));
        _ = write!(yaml, "  {key}: |\n{}", textwrap::indent(&script, "    "));
    }
    yaml
}

/// Flux tries `inProgress`, `failed` and `current` in this order, and is in progress if none holds.
pub(super) fn flux(kinds: &[Kind]) -> String {
    let mut yaml = String::from("healthCheckExprs:\n");
    for Kind { group, kind, version, synced } in kinds {
        let in_progress = [
            "has(metadata.deletionTimestamp)".to_owned(),
            "!has(status.conditions)".to_owned(),
            "(has(status.observedGeneration) && status.observedGeneration != metadata.generation)".to_owned(),
            exists("Paused", "True", ""),
        ];
        let current = [
            format!("!{}", exists(synced, "False", IS_CURRENT)),
            format!("!{}", exists("Reconciling", "True", "")),
            exists("Ready", "True", IS_CURRENT),
        ];
        _ = writeln!(
            yaml,
            "  - apiVersion: {}\n    kind: {}",
            yaml_string(&format!("{group}/{version}")),
            yaml_string(kind)
        );
        for (field, expression) in [
            ("inProgress", in_progress.join("\n|| ")),
            ("failed", exists("Stalled", "True", "")),
            ("current", current.join("\n&& ")),
        ] {
            _ = writeln!(yaml, "    {field}: |-\n{}", textwrap::indent(&expression, "      "));
        }
    }
    yaml
}

const IS_CURRENT: &str = "\n  && (!has(c.observedGeneration) || c.observedGeneration == 0 || c.observedGeneration >= metadata.generation)";

fn exists(type_: &str, status: &str, and: &str) -> String {
    format!("status.conditions.exists(c, c.type == {} && c.status == \"{status}\"{and})", cel_string(type_))
}

/// Whether `c` means itself in a string of Lua, of CEL and of YAML. `$` doesn't: Flux substitutes variables.
fn is_plain(c: char) -> bool {
    c.is_ascii_alphanumeric() || "-_./".contains(c)
}

fn lua_string(text: &str) -> String {
    let escape =
        |byte: u8| if is_plain(byte.into()) { char::from(byte).to_string() } else { format!("\\{byte:03}") };
    format!("\"{}\"", text.bytes().map(escape).collect::<String>())
}

fn cel_string(text: &str) -> String {
    let escape = |c: char| if is_plain(c) { c.to_string() } else { format!("\\U{:08x}", u32::from(c)) };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

fn yaml_string(text: &str) -> String {
    // Short words include YAML's booleans and null: a kind may be called `No`.
    let is_safe = text.len() > "false".len()
        && text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(is_plain);
    if is_safe { text.to_owned() } else { quote(text) }
}
