//! Objects from files, streamed.

mod error;
mod json;
mod list;
mod scalar;
pub(crate) mod settings;
mod text;
mod yaml;

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, anyhow, bail};
use kube_conditions::health::ObjectView;
use walkdir::WalkDir;

use self::{error::Fault, text::Text};
use crate::terminal::{self, count};

const EXTENSIONS: [&str; 5] = ["json", "jsonl", "ndjson", "yaml", "yml"];

/// Takes each object as it is read.
pub(crate) type Sink<'s> = dyn FnMut(&ObjectView<'_>) -> Result<()> + 's;

pub(crate) enum Source {
    Stdin,
    File(PathBuf),
    /// What `kubectl kustomize` printed.
    Built(Vec<u8>),
}

/// The files that the values of `-f` stand for, in order.
pub(crate) fn sources(paths: &[PathBuf], recursive: bool) -> Result<Vec<Source>> {
    let mut sources = Vec::new();
    for path in paths.iter().flat_map(|list| split_at_commas(list)) {
        if path == Path::new("-") {
            sources.push(Source::Stdin);
        } else if path.starts_with("http:") || path.starts_with("https:") {
            bail!("-f doesn't fetch addresses: pipe the file into `-f -`");
        } else if path.is_dir() {
            sources.extend(folder(path, recursive)?.into_iter().map(Source::File));
        } else {
            sources.push(Source::File(path.to_owned()));
        }
    }
    Ok(sources)
}

/// `-f a,b` is two files, as with kubectl, unless one has that very name.
fn split_at_commas(list: &Path) -> Vec<&Path> {
    match list.to_str() {
        Some(text) if !list.exists() => text.split(',').map(Path::new).collect(),
        _ => vec![list],
    }
}

fn is_input(file: &Path) -> bool {
    let extension = file.extension().unwrap_or_default();
    EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known)) && !file.is_dir()
}

fn folder(path: &Path, recursive: bool) -> Result<Vec<PathBuf>> {
    let (mut files, mut skipped) = (Vec::new(), 0);
    let walk = WalkDir::new(path).min_depth(1).max_depth(if recursive { usize::MAX } else { 1 });
    for entry in walk.sort_by_file_name() {
        let entry = entry.map_err(|error| anyhow!("can't read {}: {error}", path.display()))?;
        let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
        if is_input(entry.path()) {
            files.push(entry.into_path());
        } else if !recursive && !is_hidden && entry.file_type().is_dir() {
            let mut below = WalkDir::new(entry.path()).into_iter().flatten();
            skipped += usize::from(below.any(|entry| is_input(entry.path())));
        }
    }
    if files.is_empty() {
        let hint = if recursive { "" } else { ": add -R to look in its subfolders" };
        bail!("{} has no .{} file{hint}", path.display(), EXTENSIONS.join(", ."));
    }
    if skipped > 0 {
        let subfolders = count(skipped, "subfolder");
        terminal::warn(format_args!("skipped {subfolders} of {}: add -R to read all", path.display()));
    }
    Ok(files)
}

impl Source {
    /// Has kubectl build the kustomization in `folder`.
    pub(crate) fn kustomization(folder: &Path) -> Result<Self> {
        let built =
            Command::new("kubectl").args(["kustomize", "--"]).arg(folder).stdin(Stdio::null()).output();
        let built = built.context("-k needs kubectl on the PATH, to run `kubectl kustomize`")?;
        if !built.status.success() {
            let complaint = String::from_utf8_lossy(&built.stderr);
            bail!("`kubectl kustomize {}` failed: {}", folder.display(), complaint.trim());
        }
        Ok(Self::Built(built.stdout))
    }

    /// The size of a plain file. A pipe has none, and can be read only once.
    pub(crate) fn size(&self) -> Option<u64> {
        match self {
            // Opening /dev/stdin again may share its position with the first reading.
            Self::File(path) if !path.starts_with("/dev") => {
                path.metadata().ok().filter(|m| m.is_file()).map(|m| m.len())
            }
            Self::Built(text) => Some(text.len() as u64),
            _ => None,
        }
    }

    pub(crate) fn read(&self, sink: &mut Sink<'_>) -> Result<()> {
        let (name, result) = match self {
            Self::Stdin => ("standard input".to_owned(), read(io::stdin().lock(), sink)),
            Self::Built(text) => ("the output of kustomize".to_owned(), read(&text[..], sink)),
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
