//! Users' own rules, which take the place of the library's for their kinds.
//!
//! [`file`] reads the entries, [`expression`] compiles and runs their CEL, and [`rule`] turns the results into a
//! verdict. They are loaded once, before a command starts, and [`crate::item::judge`] applies them.

mod expression;
mod file;
mod flux;
mod rule;

use std::{env, path::PathBuf, sync::OnceLock};

use anyhow::{Context, Result, bail};
use kube_conditions::health::{KindInfo, ObjectView, Verdict};

pub(crate) use self::rule::Rule;
use crate::terminal;

const VARIABLE: &str = "KUBECTL_CONDITIONS_RULES";

static RULES: OnceLock<Rules> = OnceLock::new();

/// The flag `--rules`.
#[derive(clap::Args)]
#[command(next_help_heading = "Verdicts", about = None, long_about = None)]
pub struct Flags {
    /// A file of your own health rules, in the form of Flux's healthCheckExprs (repeatable). By default,
    /// $KUBECTL_CONDITIONS_RULES or ~/.kube/conditions.yaml
    #[arg(long, global = true, value_name = "FILE")]
    rules: Vec<String>,
}

impl Flags {
    /// The files that the flag names, or else the default ones.
    pub fn paths(&self) -> Vec<PathBuf> {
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

/// The compiled rules of some files.
pub struct Rules(Vec<Rule>);

impl Rules {
    /// Reads and compiles the files.
    pub fn read(paths: Vec<PathBuf>) -> Result<Self> {
        let mut rules: Vec<Rule> = Vec::new();
        for path in paths {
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
        Ok(Self(rules))
    }

    /// The verdict of the rule for the object's kind if there is one, else the library's.
    pub fn judge(&'static self, object: &ObjectView<'_>, kind_info: Option<&KindInfo>) -> Verdict {
        let verdict = object.health_with(kind_info);
        match object.kind().and_then(|kind| self.find(object.group(), kind)) {
            Some(rule) => rule.judge(object, verdict),
            None => verdict,
        }
    }

    fn find(&self, group: &str, kind: &str) -> Option<&Rule> {
        let applicable = self.0.iter().filter(|rule| rule.entry.applies_to(group, kind));
        applicable.max_by_key(|rule| rule.entry.kind.is_some())
    }
}

/// Reads and compiles the rules of this process.
pub(crate) fn load(flags: &Flags) -> Result<()> {
    _ = RULES.set(Rules::read(flags.paths())?);
    Ok(())
}

/// The user's rule for a kind: its own, or else that of its whole group.
pub(crate) fn find(group: &str, kind: &str) -> Option<&'static Rule> {
    RULES.get()?.find(group, kind)
}

/// Whether the user has any rule.
pub(crate) fn exist() -> bool {
    RULES.get().is_some_and(|rules| !rules.0.is_empty())
}
