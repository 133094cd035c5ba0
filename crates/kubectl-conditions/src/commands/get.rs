//! `get`: a row for each object.

use std::io::{self, Write};

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use kube_conditions::health::{Health, ObjectView, Verdict};

use crate::{
    Exit,
    cause::Id,
    cluster::Connection,
    item::judge,
    select::{Files, Objects, Selection, Versions, each_selected, switch},
    terminal::{self, Records, Row, Stdout, age, clean, count, health_cell, quote},
};

/// The columns are aligned anew after this many rows, so that memory doesn't grow with the list.
const ROWS_AT_ONCE: usize = 2000;

/// Show the health of objects, one row each; with no type, of every kind in the namespace
#[derive(clap::Args)]
#[command(mut_arg("no_headers", switch))]
#[command(after_help = "\
Examples:
  kubectl conditions get deploy,sts -n shop
  kubectl conditions get -A --unhealthy --exit-code
  kubectl conditions get --local -f dump.json -o jsonl")]
pub(crate) struct Args {
    #[command(flatten)]
    objects: Objects,
    /// Hide the healthy objects
    #[arg(long)]
    unhealthy: bool,
    /// Exit 1 if any object is not Healthy
    #[arg(long)]
    exit_code: bool,
    /// The form of the output
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    /// Leave out the titles of the columns
    #[arg(long)]
    no_headers: bool,
}

#[derive(clap::ValueEnum, Clone, Copy, PartialEq, Eq)]
enum Format {
    Text,
    Wide,
    Name,
    Json,
    Jsonl,
    Yaml,
}

/// The fields of `-o json`, which are a compatibility promise. What an object lacks is empty.
fn record<'a>(
    object: &'a ObjectView<'_>,
    verdict: &'a Verdict,
    now: Timestamp,
) -> [(&'static str, &'a str); 8] {
    [
        ("apiVersion", object.api_version().unwrap_or_default()),
        ("kind", object.kind().unwrap_or_default()),
        ("namespace", object.namespace().unwrap_or_default()),
        ("name", object.name().unwrap_or_default()),
        ("health", verdict.health().as_str()),
        ("kstatus", object.kstatus(now).as_str()),
        ("reason", verdict.reason()),
        ("message", verdict.message()),
    ]
}

pub(crate) async fn run(args: &Args, connection: &Connection) -> Result<Exit> {
    let objects = &args.objects;
    let now = Timestamp::now();
    // `None` once the pipe is closed.
    let mut output = Some(Output::new(args));
    let (mut seen, mut unhealthy) = (0, 0);
    let mut show = |object: &ObjectView<'_>, verdict: &Verdict| -> Result<()> {
        let is_healthy = verdict.health() == Health::Healthy;
        seen += 1;
        unhealthy += usize::from(!is_healthy);
        match output
            .as_mut()
            .filter(|_| !(args.unhealthy && is_healthy))
            .map(|out| out.push(object, verdict, now))
        {
            // The exit code is about all the objects, however few of them `head` takes.
            Some(Err(error)) if args.exit_code && error.kind() == io::ErrorKind::BrokenPipe => output = None,
            written => written.unwrap_or(Ok(()))?,
        }
        Ok(())
    };
    let read = if objects.local {
        Files::new(objects, connection)?.read(Versions::OfOneRecording, |entry, info| {
            show(entry.object, &judge(entry.object, info.map(AsRef::as_ref)))
        })
    } else {
        let selection = Selection::or_every_kind(objects, connection)?;
        each_selected(&selection, connection, |item| show(&item.object, &item.verdict)).await
    };
    let read = read.and_then(|gaps| gaps.check(args.exit_code));
    let shown = if args.unhealthy { unhealthy } else { seen };
    match output.filter(|_| read.is_ok() || shown > 0).map(Output::finish) {
        Some(Err(error)) if error.kind() != io::ErrorKind::BrokenPipe => return Err(error.into()),
        _ => read?,
    }
    match (args.output, seen, shown) {
        (Format::Text | Format::Wide, 0, _) => terminal::note("No objects found."),
        (Format::Text | Format::Wide, _, 0) => {
            terminal::note(format_args!("All healthy: {}.", count(seen, "object")))
        }
        _ => {}
    }
    Ok(if args.exit_code && unhealthy > 0 { Exit::Failed } else { Exit::Done })
}

enum Output {
    Table(Table),
    Names(Stdout),
    Records(Records<Stdout>),
    Yaml { out: Stdout, is_empty: bool },
}

impl Output {
    fn new(args: &Args) -> Self {
        match args.output {
            Format::Text | Format::Wide => Self::Table(Table {
                rows: Vec::new(),
                has_namespaces: args.objects.all_namespaces || args.objects.has_files(),
                is_wide: args.output == Format::Wide,
                needs_header: !args.no_headers,
            }),
            Format::Name => Self::Names(terminal::stdout()),
            Format::Json | Format::Jsonl => {
                Self::Records(Records::new(terminal::stdout(), args.output == Format::Json))
            }
            Format::Yaml => Self::Yaml { out: terminal::stdout(), is_empty: true },
        }
    }

    fn push(&mut self, object: &ObjectView<'_>, verdict: &Verdict, now: Timestamp) -> io::Result<()> {
        match self {
            Self::Table(table) => table.push(object, verdict, now),
            Self::Names(out) => {
                let type_ = [&object.kind().unwrap_or_default().to_lowercase(), object.group()].join(".");
                writeln!(
                    out,
                    "{}/{}",
                    clean(type_.trim_end_matches('.')),
                    clean(object.name().unwrap_or_default())
                )
            }
            Self::Records(records) => records.push_texts(&record(object, verdict, now)),
            Self::Yaml { out, is_empty } => {
                *is_empty = false;
                record(object, verdict, now).iter().enumerate().try_for_each(|(index, (key, text))| {
                    writeln!(out, "{} {key}: {}", if index == 0 { '-' } else { ' ' }, quote(text))
                })
            }
        }
    }

    fn finish(self) -> io::Result<()> {
        match self {
            Self::Table(mut table) => table.flush(),
            Self::Records(records) => records.finish(),
            Self::Yaml { mut out, is_empty: true } => writeln!(out, "[]").and_then(|()| out.flush()),
            Self::Names(mut out) | Self::Yaml { mut out, .. } => out.flush(),
        }
    }
}

struct Table {
    rows: Vec<Row>,
    has_namespaces: bool,
    is_wide: bool,
    needs_header: bool,
}

impl Table {
    fn push(&mut self, object: &ObjectView<'_>, verdict: &Verdict, now: Timestamp) -> io::Result<()> {
        let mut cells = Vec::new();
        if self.has_namespaces {
            cells.push(clean(object.namespace().unwrap_or("-")).into_owned());
        }
        let since = verdict.since().map_or("-".to_owned(), |since| age(since, now));
        cells.extend([
            Id::of(object).short_label(),
            health_cell(verdict),
            clean(verdict.reason()).into_owned(),
            since,
        ]);
        if self.is_wide {
            cells.extend([object.kstatus(now).to_string(), clean(verdict.rule()).into_owned()]);
        }
        let message = clean(verdict.message()).into_owned();
        self.rows.push(Row { cells, message, is_whole: self.is_wide, ..Row::default() });
        if self.rows.len() < ROWS_AT_ONCE { Ok(()) } else { self.flush() }
    }

    fn flush(&mut self) -> io::Result<()> {
        if self.rows.is_empty() {
            return Ok(());
        }
        let mut header = Vec::from_iter(self.has_namespaces.then_some("NAMESPACE"));
        header.extend(["NAME", "HEALTH", "REASON", "SINCE"]);
        if self.is_wide {
            header.extend(["KSTATUS", "RULE"]);
        }
        header.push("MESSAGE");
        let table = terminal::render(&header, &self.rows, terminal::width())?;
        let table =
            table.split_once('\n').filter(|_| !self.needs_header).map_or(&*table, |(_header, rows)| rows);
        self.rows.clear();
        self.needs_header = false;
        terminal::print(table)
    }
}
