//! Folders of installed programs, trusted only once they are complete.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
};

use super::finder::executable;
use crate::{Result, error::During};

/// A conda prefix can't be renamed into place, so a file written last marks it as complete.
const COMPLETE: &str = ".complete";

pub(super) struct Slot {
    folder: PathBuf,
}

impl Slot {
    pub(super) fn new(cache: &Path, name: &str) -> Self {
        let escape = |c: char| match c {
            '=' => "-".into(),
            ' ' => "_".into(),
            c if c.is_ascii_alphanumeric() || matches!(c, '.' | '-' | '_') => c.to_string(),
            c => format!("+{:x}", u32::from(c)),
        };
        // The prefix keeps a name such as `..` or an empty one from meaning another folder.
        Self { folder: cache.join(format!("of-{}", name.chars().map(escape).collect::<String>())) }
    }

    pub(super) fn program(&self, name: &str) -> Option<PathBuf> {
        executable(&self.folder.join("bin"), name).filter(|_| self.is_complete())
    }

    /// Has `install` make the folder, unless that has been done. Waits while another process is at it.
    pub(super) fn fill(&self, install: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        let action = format!("write {}: set XDG_CACHE_HOME to a writable folder", self.folder.display());
        self.folder.parent().map_or(Ok(()), fs::create_dir_all).during(&action)?;
        let lock = File::create(self.folder.with_added_extension("lock")).during(&action)?;
        lock.lock().during(&action)?;
        if self.is_complete() {
            return Ok(());
        }
        if self.folder.exists() {
            fs::remove_dir_all(&self.folder).during(&action)?;
        }
        install(&self.folder).inspect_err(|_| drop(fs::remove_dir_all(&self.folder)))?;
        fs::write(self.folder.join(COMPLETE), "").during(&action)
    }

    fn is_complete(&self) -> bool {
        self.folder.join(COMPLETE).exists()
    }
}
