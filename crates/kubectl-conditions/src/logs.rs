//! Whether to read the logs of crashes, and where a folder has them.

use std::{
    collections::HashMap,
    fs::File,
    io::{self, IsTerminal, Read, Seek, SeekFrom},
    path::{Path, PathBuf},
};

use walkdir::WalkDir;

use crate::{
    cause::{Cause, Diagnosis, Ending, FailedRun, Id},
    select::{Objects, switch},
    terminal,
};

/// How much of the end of a file is searched for the container's part, and how much of that part is read.
const MAX_FILE_BYTES: u64 = 16 * 1024 * 1024;
const MAX_TAIL_BYTES: usize = 1024 * 1024;
/// Files are read for this many crashes, the worst first.
const MAX_FILES: usize = 100;

pub(crate) const HINT: &str = "Add --logs to see what the log of the crash says.";

#[derive(clap::Args, Default)]
#[group(skip)]
#[command(mut_args = |flag| if flag.get_id().as_str().ends_with("logs") { switch(flag) } else { flag })]
pub(crate) struct Flags {
    /// Quote the telling line of a crash's log. Only patterns can redact it, so by default a cluster's logs are read only
    /// by why and explain on a terminal
    #[arg(long, overrides_with = "no_logs")]
    logs: bool,
    /// Read no log
    #[arg(long, overrides_with = "logs")]
    no_logs: bool,
}

impl Flags {
    /// Whether a cluster's logs are read, for a command that people read at a terminal.
    pub(crate) fn reads_live_on_terminal(&self) -> bool {
        self.logs || (!self.no_logs && io::stdout().is_terminal())
    }

    pub(crate) fn is_asked_for(&self) -> bool {
        self.logs
    }

    /// Whether the user has said nothing, and so may not know of the flags.
    pub(crate) fn are_unset(&self) -> bool {
        !self.logs && !self.no_logs
    }

    /// Names the flag where a log would have helped, and was left unread only because the output is no terminal.
    pub(crate) fn suggest(&self, objects: &Objects, diagnosis: &Diagnosis<'_>) {
        if self.are_unset()
            && !objects.local
            && !self.reads_live_on_terminal()
            && diagnosis.causes.iter().any(would_help)
        {
            terminal::note(HINT);
        }
    }

    pub(crate) fn reads_files(&self) -> bool {
        !self.no_logs
    }
}

/// Whether it is a crash of which only the exit code is known.
pub(crate) fn would_help(cause: &Cause) -> bool {
    cause.failed_run().is_some_and(|run| run.ending == Ending::Exited && run.last_words.is_empty())
}

/// The end of the log of each crash among the causes that has one in these folders.
pub(crate) fn in_folders(
    folders: &[&Path],
    is_recursive: bool,
    diagnosis: &Diagnosis<'_>,
) -> Vec<(FailedRun, String)> {
    let crashes = diagnosis.causes.iter().filter_map(|cause| Some((cause, cause.failed_run()?)));
    let files =
        if crashes.clone().next().is_some() { log_files(folders, is_recursive) } else { HashMap::new() };
    let tails = crashes.filter_map(|(cause, run)| {
        let mut pods = [&cause.node].into_iter().chain(&cause.equals).map(|node| diagnosis.id(*node));
        Some((run.clone(), pods.find_map(|pod| tail_of(&files, pod, run))?))
    });
    tails.take(MAX_FILES).collect()
}

/// The files that may be logs, by their last three parts: `NAMESPACE/POD/FILE`.
fn log_files(folders: &[&Path], is_recursive: bool) -> HashMap<PathBuf, PathBuf> {
    let folders = folders.iter().filter_map(|folder| folder.canonicalize().ok());
    let entries =
        folders.flat_map(|folder| WalkDir::new(folder).max_depth(if is_recursive { usize::MAX } else { 3 }));
    let files =
        entries.flatten().filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path);
    let logs = files.filter(|path| path.extension().is_some_and(|it| it == "txt" || it == "log"));
    logs.filter_map(|path| Some((path.strip_prefix(path.ancestors().nth(3)?).ok()?.to_owned(), path)))
        .collect()
}

/// `kubectl cluster-info dump` writes one file for a Pod, and a support bundle one for each run of a container.
fn tail_of(files: &HashMap<PathBuf, PathBuf>, pod: &Id, run: &FailedRun) -> Option<String> {
    let container = &run.container;
    let names = [format!("{container}-previous.log"), format!("{container}.log"), "logs.txt".to_owned()];
    let mut names = names.iter().skip(usize::from(!run.is_previous()));
    let path = names.find_map(|name| files.get(&Path::new(pod.namespace()).join(pod.name()).join(name)))?;
    let text = end_of(path).ok()?;
    let log = part_of(&text, container)?;
    let cut = log.ceil_char_boundary(log.len().saturating_sub(MAX_TAIL_BYTES));
    Some(if cut == 0 { log } else { without_first_line(&log[cut..]) }.to_owned())
}

fn end_of(path: &Path) -> io::Result<String> {
    let mut file = File::open(path)?;
    let start = file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(MAX_FILE_BYTES)))?;
    let mut bytes = Vec::new();
    encoding_rs_io::DecodeReaderBytes::new(file.take(MAX_FILE_BYTES)).read_to_end(&mut bytes)?;
    let text = String::from_utf8_lossy(&bytes);
    Ok(if start == 0 { &text } else { without_first_line(&text) }.to_owned())
}

/// A line that was cut may begin in the middle of a secret.
fn without_first_line(text: &str) -> &str {
    text.split_once('\n').map_or("", |(_, rest)| rest)
}

/// What stands between kubectl's marks for this container. A file without marks is one log.
fn part_of<'t>(text: &'t str, container: &str) -> Option<&'t str> {
    let [start, end] =
        ["START", "END"].map(|word| format!("==== {word} logs for container {container} of pod "));
    let log = match (text.rsplit_once(&start), text.split_once(&end)) {
        (Some((_, rest)), _) => without_first_line(rest).split(&end).next()?,
        (None, Some((log, _))) => log,
        (None, None) if text.contains(" logs for container ") => return None,
        (None, None) => text,
    };
    // kubectl's own complaint, where it could not get the log.
    (!log.starts_with("Request log error:")).then_some(log)
}
