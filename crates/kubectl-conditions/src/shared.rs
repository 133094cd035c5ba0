//! What `status-audit` takes from the plugin, so that both read the same files and flags in the same way.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::Value;

use crate::input;
pub use crate::{
    duration::parse as parse_duration,
    rules::{Flags as RuleFlags, Rules},
    terminal::text::clean,
};

/// The objects in a file, or in all files of a folder at any depth.
pub fn read_objects(path: PathBuf) -> Result<Vec<Value>> {
    let mut objects = Vec::new();
    let unread = input::read(&input::sources(&[path], true)?, |_, entry| {
        objects.push(serde_json::from_str(entry.object.json())?);
        Ok(())
    })?;
    unread.forbid()?;
    Ok(objects)
}
