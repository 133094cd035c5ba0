//! One workspace's folder: OpenTofu's state, and a journal of what it was made from.

use super::state::State;
use crate::workspace::WorkspaceSpec;
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::{
    collections::BTreeMap,
    fs::{self, DirBuilder, File},
    io::{ErrorKind, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

const JOURNAL: &str = "journal.json";

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Journal {
    /// Some apply has run to its end.
    pub(super) provisioned: bool,
    /// The last spec that OpenTofu was given.
    pub(super) attempted: Option<WorkspaceSpec>,
    /// The last one that got past its plan.
    pub(super) applied: Option<WorkspaceSpec>,
    /// The object's spec when its clean-up began.
    pub(super) at_deletion: Option<WorkspaceSpec>,
    /// What each Secret held when OpenTofu was last given it. The state beside it has such values too.
    pub(super) variables: BTreeMap<String, BTreeMap<String, String>>,
}

impl Journal {
    /// What was applied, since the present spec may be broken. An edit after the deletion counts
    /// though: it is the only way to mend a destroy that fails.
    pub(super) fn spec_to_destroy<'a>(&'a self, present: &'a WorkspaceSpec) -> &'a WorkspaceSpec {
        let edited = self.at_deletion.as_ref().is_some_and(|then| then != present);
        self.applied.as_ref().or(self.attempted.as_ref()).filter(|_| !edited).unwrap_or(present)
    }
}

pub(super) struct Folder(pub(super) PathBuf);

impl Folder {
    /// Makes the folder, for its owner alone since the state holds secrets, and opens its lock file.
    pub(super) fn lock_file(&self) -> Result<File> {
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&self.0);
        made.and_then(|()| File::options().read(true).append(true).create(true).open(self.0.join("lock")))
            .with_context(|| failed_to("open", &self.0))
    }

    pub(super) fn journal(&self) -> Result<Journal> {
        self.read(JOURNAL)
    }

    pub(super) fn note(&self, change: impl FnOnce(&mut Journal)) -> Result<()> {
        let mut journal = self.journal()?;
        change(&mut journal);
        self.write(JOURNAL, &serde_json::to_string(&journal)?)
    }

    pub(super) fn state(&self) -> Result<State> {
        self.read("terraform.tfstate")
    }

    /// A crash leaves the old text or the new.
    pub(super) fn write(&self, name: &str, text: &str) -> Result<()> {
        let path = self.0.join(name);
        let write = || -> Result<File> {
            let mut file = tempfile::NamedTempFile::new_in(&self.0)?;
            file.write_all(text.as_bytes())?;
            Ok(file.persist(&path)?)
        };
        write().map(drop).with_context(|| failed_to("write", &path))
    }

    pub(super) fn remove(&self) -> Result<()> {
        fs::remove_dir_all(&self.0).with_context(|| failed_to("remove", &self.0))
    }

    fn read<T: DeserializeOwned + Default>(&self, name: &str) -> Result<T> {
        let path = self.0.join(name);
        match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(T::default()),
            // OpenTofu makes the state file when it takes its lock, and fills it later.
            Ok(bytes) if bytes.is_empty() => Ok(T::default()),
            read => read.and_then(|bytes| Ok(serde_json::from_slice(&bytes)?)),
        }
        .with_context(|| failed_to("read", &path))
    }
}

fn failed_to(verb: &str, path: &Path) -> String {
    format!("failed to {verb} {}", path.display())
}
