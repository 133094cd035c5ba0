//! Users' own rules, which take the place of the library's for their kinds.
//!
//! [`file`] reads the entries, [`expression`] compiles and runs their CEL, and [`rule`] turns the results into a
//! verdict. They are loaded once, before a command starts, and [`crate::item::judge`] applies them.

mod expression;
mod file;
mod rule;

use std::{env, path::PathBuf, sync::OnceLock};

use anyhow::{Context, Result, bail};

pub(crate) use self::rule::Rule;
use crate::terminal;

const VARIABLE: &str = "KUBECTL_CONDITIONS_RULES";

static RULES: OnceLock<Vec<Rule>> = OnceLock::new();

#[derive(clap::Args)]
#[command(next_help_heading = "Verdicts")]
pub(crate) struct Flags {
    /// A file of your own health rules, in the form of Flux's healthCheckExprs (repeatable). By default,
    /// $KUBECTL_CONDITIONS_RULES or ~/.kube/conditions.yaml
    #[arg(long, global = true, value_name = "FILE")]
    rules: Vec<String>,
}

impl Flags {
    fn paths(&self) -> Vec<PathBuf> {
        let paths: Vec<_> = match env::var_os(VARIABLE).filter(|value| !value.is_empty()) {
            _ if !self.rules.is_empty() => self.rules.iter().map(PathBuf::from).collect(),
            Some(list) => env::split_paths(&list).collect(),
            None => {
                let default = env::home_dir().map(|home| home.join(".kube").join("conditions.yaml"));
                default.into_iter().filter(|path| path.exists()).collect()
            }
        };
        // `--rules ""` turns the default off.
        paths.into_iter().filter(|path| !path.as_os_str().is_empty()).collect()
    }
}

/// Reads and compiles the rules of this process.
pub(crate) fn load(flags: &Flags) -> Result<()> {
    let mut rules: Vec<Rule> = Vec::new();
    for path in flags.paths() {
        let in_file = || format!("the rules file {}", path.display());
        let entries = file::read(&path).with_context(in_file)?;
        // That is what a failed `export flux > FILE` leaves.
        if path.metadata().is_ok_and(|file| file.is_file() && file.len() == 0) {
            terminal::warn(format_args!("{} is empty", in_file()));
        }
        for entry in entries {
            let rule = Rule::compile(entry, &path).with_context(in_file)?;
            match rules.iter().find(|other| other.entry.is_for_same_kind(&rule.entry)) {
                // Several Kustomizations often repeat one rule.
                Some(other) if other.entry.expressions == rule.entry.expressions => {}
                Some(other) => bail!(
                    "the rule for {} differs from that for {}: keep one rule for a kind",
                    rule.name,
                    other.name
                ),
                None => rules.push(rule),
            }
        }
    }
    _ = RULES.set(rules);
    Ok(())
}

/// The user's rule for a kind: its own, or else that of its whole group.
pub(crate) fn find(group: &str, kind: &str) -> Option<&'static Rule> {
    let applicable = RULES.get()?.iter().filter(|rule| rule.entry.applies_to(group, kind));
    applicable.max_by_key(|rule| rule.entry.kind.is_some())
}

/// Whether the user has any rule.
pub(crate) fn exist() -> bool {
    RULES.get().is_some_and(|rules| !rules.is_empty())
}
