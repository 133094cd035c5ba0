//! Objects from files, streamed.

mod error;
mod json;
mod list;
mod scalar;
mod text;
mod yaml;

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, bail};
use kube_conditions::health::ObjectView;
use walkdir::WalkDir;

use self::{error::Fault, text::Text};

const EXTENSIONS: [&str; 5] = ["json", "jsonl", "ndjson", "yaml", "yml"];

/// Takes each object as it is read.
pub(crate) type Sink<'s> = dyn FnMut(&ObjectView<'_>) -> Result<()> + 's;

pub(crate) enum Source {
    Stdin,
    File(PathBuf),
}

/// The files that the values of `-f` stand for, in order.
pub(crate) fn sources(paths: &[PathBuf], recursive: bool) -> Result<Vec<Source>> {
    let mut sources = Vec::new();
    for path in paths {
        if path == Path::new("-") {
            sources.push(Source::Stdin);
        } else if path.starts_with("http:") || path.starts_with("https:") {
            bail!("-f doesn't fetch addresses: pipe the file into `-f -`");
        } else if path.is_dir() {
            sources.extend(folder(path, recursive)?.into_iter().map(Source::File));
        } else {
            sources.push(Source::File(path.clone()));
        }
    }
    Ok(sources)
}

fn folder(path: &Path, recursive: bool) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in WalkDir::new(path).max_depth(if recursive { usize::MAX } else { 1 }).sort_by_file_name() {
        let file = entry.map_err(|error| anyhow!("can't read {}: {error}", path.display()))?.into_path();
        let extension = file.extension().unwrap_or_default();
        if EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known)) && !file.is_dir() {
            files.push(file);
        }
    }
    if files.is_empty() {
        let hint = if recursive { "" } else { ": add -R to look in its subfolders" };
        bail!("{} has no .{} file{hint}", path.display(), EXTENSIONS.join(", ."));
    }
    Ok(files)
}

impl Source {
    /// The size of a plain file. A pipe has none, and can be read only once.
    pub(crate) fn size(&self) -> Option<u64> {
        match self {
            // Opening /dev/stdin again may share its position with the first reading.
            Self::File(path) if !path.starts_with("/dev") => {
                path.metadata().ok().filter(|m| m.is_file()).map(|m| m.len())
            }
            _ => None,
        }
    }

    pub(crate) fn read(&self, sink: &mut Sink<'_>) -> Result<()> {
        let (name, result) = match self {
            Self::Stdin => ("standard input".to_owned(), read(io::stdin().lock(), sink)),
            Self::File(path) => {
                let file = File::open(path).with_context(|| format!("can't read {}", path.display()))?;
                (path.display().to_string(), read(file, sink))
            }
        };
        result.map_err(|error| if error.is::<Fault>() { error.context(name) } else { error })
    }
}

fn read(reader: impl Read, sink: &mut Sink<'_>) -> Result<()> {
    let mut text = Text::new(reader);
    if json::comes_next(&mut text)? {
        json::read(&mut text, sink)?;
    }
    yaml::read(&mut text, sink)
}
