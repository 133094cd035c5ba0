//! Objects from files, streamed.

mod error;
mod json;
mod list;
mod objects;
mod scalar;
pub(crate) mod settings;
mod text;
mod yaml;

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, anyhow, bail};
use walkdir::WalkDir;

pub(crate) use self::objects::{Entry, Take};
use self::{
    error::{InputError, LineError},
    objects::Picker,
    text::Text,
};
use crate::terminal::{self, count};

const EXTENSIONS: [&str; 5] = ["json", "jsonl", "ndjson", "yaml", "yml"];
/// Each format's name, with where its mark is in a file and what that is.
const PACKED: [(&str, usize, &[u8]); 6] = [
    ("gzip", 0, b"\x1f\x8b"),
    ("xz", 0, b"\xfd7zXZ"),
    ("zstd", 0, b"\x28\xb5\x2f\xfd"),
    ("bzip2", 4, b"1AY&SY"),
    ("zip", 0, b"PK\x03\x04"),
    ("tar", 256, b"\0ustar"),
];
/// The warning about files without objects names this many.
const MAX_NAMED: usize = 3;

pub(crate) enum Source {
    /// With what [`buffer`](Self::buffer) has taken from it, and whether that is all.
    Stdin {
        head: Vec<u8>,
        is_whole: bool,
    },
    File(PathBuf),
    /// A file that was found in a folder, and so may be about something else.
    InFolder(PathBuf),
    /// What `kubectl kustomize` printed.
    Built(Vec<u8>),
}

/// How many files of folders could not be read whole. Each was named in a warning.
#[derive(Clone, Copy, Default)]
#[must_use]
pub(crate) struct Unread(usize);

impl Unread {
    /// For a command whose result vouches for all objects: a broken file may be a list of failing Pods.
    pub(crate) fn forbid(self) -> Result<()> {
        if self.0 > 0 {
            bail!("{} could not be read, so the result would not cover all objects", count(self.0, "file"));
        }
        Ok(())
    }
}

/// The files that the values of `-f` stand for, in order.
pub(crate) fn sources(paths: &[PathBuf], recursive: bool) -> Result<Vec<Source>> {
    let mut sources = Vec::new();
    for path in paths.iter().flat_map(|list| split_at_commas(list)) {
        if path == Path::new("-") {
            sources.push(Source::Stdin { head: Vec::new(), is_whole: false });
        } else if path.starts_with("http:") || path.starts_with("https:") {
            bail!("-f doesn't fetch addresses: pipe the file into `-f -`");
        } else if path.is_dir() {
            sources.extend(folder(path, recursive)?.into_iter().map(Source::InFolder));
        } else {
            sources.push(Source::File(path.to_owned()));
        }
    }
    Ok(sources)
}

/// `-f a,b` is two files, as with kubectl, unless one has that very name.
pub(crate) fn split_at_commas(list: &Path) -> Vec<&Path> {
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

/// Passes on each object with the index of its source. A file that the user named must be right. In a folder, the
/// others are read all the same.
pub(crate) fn read(
    sources: &[Source],
    mut take: impl FnMut(usize, Entry<'_>) -> Result<()>,
) -> Result<Unread> {
    let (mut unread, mut without_objects) = (0, Vec::new());
    for (index, source) in sources.iter().enumerate() {
        let Err(error) = source.read(&mut |entry| take(index, entry)) else { continue };
        match source {
            Source::InFolder(path) if matches!(error.downcast_ref(), Some(InputError::NoObjects)) => {
                without_objects.push(path.file_name().unwrap_or_default().to_string_lossy());
            }
            Source::InFolder(_) if is_in_input(&error) => {
                unread += 1;
                terminal::warn(format_args!("skipped a file: {error:#}"));
            }
            _ => return Err(error),
        }
    }
    if !without_objects.is_empty() {
        let files = count(without_objects.len(), "file");
        let names = without_objects[..without_objects.len().min(MAX_NAMED)].join(", ");
        let more = if without_objects.len() > MAX_NAMED { ", …" } else { "" };
        terminal::warn(format_args!("skipped {files} with no Kubernetes object: {names}{more}"));
    }
    if unread + without_objects.len() == sources.len() {
        bail!("no file could be read as Kubernetes objects");
    }
    Ok(Unread(unread))
}

/// Whether the error is a file's, and not that of whoever takes its objects.
fn is_in_input(error: &anyhow::Error) -> bool {
    error.is::<LineError>() || error.is::<InputError>()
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

    /// Takes up to `limit` bytes from standard input, so that less than that can be read twice.
    pub(crate) fn buffer(&mut self, limit: u64) -> Result<()> {
        if let Self::Stdin { head, is_whole } = self {
            let size = io::stdin().take(limit).read_to_end(head).context("can't read standard input")?;
            *is_whole = (size as u64) < limit;
        }
        Ok(())
    }

    /// The size of a plain file. A pipe has none, and can be read only once.
    pub(crate) fn size(&self) -> Option<u64> {
        match self {
            // Opening /dev/stdin again may share its position with the first reading.
            Self::File(path) | Self::InFolder(path) if !path.starts_with("/dev") => {
                path.metadata().ok().filter(|m| m.is_file()).map(|m| m.len())
            }
            Self::Built(text) | Self::Stdin { head: text, is_whole: true } => Some(text.len() as u64),
            _ => None,
        }
    }

    pub(crate) fn read(&self, take: &mut Take<'_>) -> Result<()> {
        let picker = Picker::new(matches!(self, Self::InFolder(_)));
        let (name, result) = match self {
            Self::Stdin { head, is_whole } => {
                let rest = io::stdin().lock().take(if *is_whole { 0 } else { u64::MAX });
                ("standard input".to_owned(), read_one(head.chain(rest), picker, take))
            }
            Self::Built(text) => ("the output of kustomize".to_owned(), read_one(&text[..], picker, take)),
            Self::File(path) | Self::InFolder(path) => {
                let file = File::open(path).map_err(InputError::Io);
                let file = file.with_context(|| format!("can't read {}", path.display()))?;
                (path.display().to_string(), read_one(file, picker, take))
            }
        };
        result.map_err(|error| if is_in_input(&error) { error.context(name) } else { error })
    }
}

fn read_one(reader: impl Read, mut picker: Picker, take: &mut Take<'_>) -> Result<()> {
    let mut reader = BufReader::new(reader);
    let head = reader.fill_buf().map_err(InputError::Io)?;
    let has_mark = |start: usize, mark| head.get(start..).is_some_and(|rest| rest.starts_with(mark));
    if let Some((format, ..)) = PACKED.iter().find(|(_, start, mark)| has_mark(*start, mark)) {
        bail!(InputError::Packed(format));
    }
    let mut text = Text::new(reader);
    if text.is_blank()? {
        bail!(InputError::Empty);
    }
    if let Err(error) = parse(&mut text, &mut |part| picker.push(part, take)) {
        // Some syntax errors have a better explanation close by.
        let signs = [
            ("==== START logs for", InputError::ClusterInfoDump),
            (". Happy Helming!", InputError::HelmRelease),
            (":\u{a0}", InputError::NoBreakSpace),
        ];
        let known = signs.into_iter().find(|(sign, _)| error.is::<LineError>() && text.is_near(sign));
        return Err(known.map_or(error, |(_, problem)| problem.into()));
    }
    Ok(picker.finish()?)
}

fn parse(text: &mut Text<'_>, sink: &mut list::Sink<'_>) -> Result<()> {
    if json::comes_next(text)? {
        json::read(text, sink)?;
    }
    yaml::read(text, sink)
}
