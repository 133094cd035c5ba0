//! The arguments that name objects, which nearly every command has.

use std::path::{Path, PathBuf};

use clap::{Arg, ArgAction, Args, builder::BoolishValueParser};

use crate::input::split_at_commas;

const SWITCHES: [&str; 3] = ["recursive", "local", "all_namespaces"];

/// Which objects a command is about.
#[derive(Args, Default)]
#[command(mut_args = |flag| if SWITCHES.contains(&flag.get_id().as_str()) { switch(flag) } else { flag })]
pub(crate) struct Objects {
    /// TYPE, TYPE/NAME, TYPE NAME… or TYPE,TYPE, as with kubectl
    #[arg(value_name = "OBJECTS")]
    pub(crate) words: Vec<String>,
    /// A file or folder that names the objects, or - for standard input (repeatable, or a,b)
    #[arg(short, long = "filename", value_name = "FILE", value_hint = clap::ValueHint::AnyPath)]
    pub(super) files: Vec<PathBuf>,
    /// A folder whose kustomization names the objects; `kubectl kustomize` builds it
    #[arg(short, long, value_name = "DIR", value_hint = clap::ValueHint::AnyPath, conflicts_with = "files")]
    pub(super) kustomize: Option<PathBuf>,
    /// Read the folders of -f recursively
    #[arg(short = 'R', long)]
    pub(crate) recursive: bool,
    /// Read the objects in the files themselves, without a cluster
    #[arg(long)]
    pub(crate) local: bool,
    /// Only objects with these labels, such as app=web,tier!=cache
    #[arg(short = 'l', long)]
    selector: Option<String>,
    /// Only objects with these fields, such as status.phase!=Running
    #[arg(long, value_name = "SELECTOR")]
    field_selector: Option<String>,
    /// Look in every namespace
    #[arg(short = 'A', long)]
    pub(crate) all_namespaces: bool,
}

/// Lets a flag take `=true` or `=false`, as each of kubectl's does. Scripts write `--all-namespaces=$EVERYWHERE`.
pub(crate) fn switch(flag: Arg) -> Arg {
    flag.action(ArgAction::Set)
        .value_parser(BoolishValueParser::new())
        .value_name("BOOL")
        .num_args(0..=1)
        .require_equals(true)
        .required(false)
        .default_value("false")
        .default_missing_value("true")
        .hide_default_value(true)
        .hide_possible_values(true)
}

impl Objects {
    /// All objects of one type that the selectors match.
    pub(crate) fn with_type(&self, type_: &str) -> Self {
        Self {
            words: vec![type_.to_owned()],
            selector: self.selector.clone(),
            field_selector: self.field_selector.clone(),
            ..Self::default()
        }
    }

    /// Whether `-f` or `-k` is given.
    pub(crate) fn has_files(&self) -> bool {
        !self.files.is_empty() || self.kustomize.is_some()
    }

    /// The folders among the values of `-f`.
    pub(crate) fn folders(&self) -> Vec<&Path> {
        self.files.iter().flat_map(|list| split_at_commas(list)).filter(|path| path.is_dir()).collect()
    }

    /// Whether neither a type nor a file is given.
    pub(crate) fn are_unnamed(&self) -> bool {
        self.words.is_empty() && !self.has_files()
    }

    /// Whether the words name objects, and not only types.
    pub(crate) fn has_names(&self) -> bool {
        self.words.len() > 1 || self.words.iter().any(|word| word.contains('/'))
    }

    pub(crate) fn selector(&self) -> Option<&str> {
        self.selector.as_deref().filter(|selector| !selector.trim().is_empty())
    }

    pub(crate) fn field_selector(&self) -> Option<&str> {
        self.field_selector.as_deref().filter(|selector| !selector.trim().is_empty())
    }
}
