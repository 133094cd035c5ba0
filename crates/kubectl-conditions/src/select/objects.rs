//! The arguments that name objects, which nearly every command has.

use std::path::PathBuf;

use clap::Args;

/// Which objects a command is about.
#[derive(Args, Default)]
pub(crate) struct Objects {
    /// TYPE, TYPE/NAME, TYPE NAME… or TYPE,TYPE, as with kubectl
    #[arg(value_name = "OBJECTS")]
    pub(crate) words: Vec<String>,
    /// A file or folder that names the objects, or - for standard input (repeatable)
    #[arg(short, long = "filename", value_name = "FILE", value_hint = clap::ValueHint::AnyPath)]
    pub(crate) files: Vec<PathBuf>,
    /// Read the folders of -f recursively
    #[arg(short = 'R', long)]
    pub(crate) recursive: bool,
    /// Read the objects in the files themselves, without a cluster
    #[arg(long, requires = "files")]
    pub(crate) local: bool,
    /// Only objects with these labels, such as app=web,tier!=cache
    #[arg(short = 'l', long)]
    selector: Option<String>,
    /// Look in every namespace
    #[arg(short = 'A', long)]
    pub(crate) all_namespaces: bool,
}

impl Objects {
    /// All objects of one type that the selector matches.
    pub(crate) fn with_type(&self, type_: &str) -> Self {
        Self { words: vec![type_.to_owned()], selector: self.selector.clone(), ..Self::default() }
    }

    pub(crate) fn selector(&self) -> Option<&str> {
        self.selector.as_deref().filter(|selector| !selector.trim().is_empty())
    }
}
