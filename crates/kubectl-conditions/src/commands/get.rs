//! `get`: a row for each object.

use std::io;

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use kube_conditions::health::{Health, Kstatus, ObjectView, Verdict};
use serde::Serialize;

use crate::{
    Exit,
    cluster::Connection,
    item::{Names, short_label},
    select::{Files, Objects, each_item},
    terminal::{self, Format, Records, Row, Stdout, age, clean, count, health_cell},
};

/// The columns are aligned anew after this many rows, so that memory doesn't grow with the list.
const ROWS_AT_ONCE: usize = 2000;

/// Show the health of objects, one row each
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  kubectl conditions get deploy,sts -n shop
  kubectl conditions get -A --unhealthy
  kubectl conditions get --local -f dump.json -o jsonl")]
pub(crate) struct Args {
    #[command(flatten)]
    objects: Objects,
    /// Hide the healthy objects
    #[arg(long)]
    unhealthy: bool,
    /// The form of the output
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

/// The fields of `-o json`, which are a compatibility promise.
#[derive(Serialize)]
struct Record<'a> {
    #[serde(flatten)]
    names: Names<'a>,
    health: Health,
    kstatus: Kstatus,
    reason: &'a str,
    message: &'a str,
}

pub(crate) async fn run(args: &Args, connection: &Connection) -> Result<Exit> {
    let objects = &args.objects;
    let now = Timestamp::now();
    let mut output = match args.output {
        Format::Text => Output::Table(Table {
            rows: Vec::new(),
            has_namespaces: objects.all_namespaces || !objects.files.is_empty(),
            has_begun: false,
        }),
        format => Output::Records(Records::new(terminal::stdout(), format == Format::Json)),
    };
    let (mut seen, mut shown) = (0, 0);
    let mut show = |object: &ObjectView<'_>, verdict: &Verdict| -> Result<()> {
        seen += 1;
        if args.unhealthy && verdict.health() == Health::Healthy {
            return Ok(());
        }
        shown += 1;
        Ok(output.push(object, verdict, now)?)
    };
    let read = if objects.local {
        Files::new(objects, connection)?
            .read(|object, info| show(object, &object.health_with(info.map(AsRef::as_ref))))
    } else {
        each_item(objects, connection, |item| show(&item.object, &item.verdict)).await
    };
    if read.is_ok() || shown > 0 {
        output.finish()?;
    }
    read?;
    match (args.output, seen, shown) {
        (Format::Text, 0, _) => terminal::note("No objects found."),
        (Format::Text, _, 0) => terminal::note(format_args!("All healthy: {}.", count(seen, "object"))),
        _ => {}
    }
    Ok(Exit::Done)
}

enum Output {
    Table(Table),
    Records(Records<Stdout>),
}

impl Output {
    fn push(&mut self, object: &ObjectView<'_>, verdict: &Verdict, now: Timestamp) -> io::Result<()> {
        match self {
            Self::Table(table) => table.push(object, verdict, now),
            Self::Records(records) => records.push(&Record {
                names: Names::of(object),
                health: verdict.health(),
                kstatus: object.kstatus(now),
                reason: verdict.reason(),
                message: verdict.message(),
            }),
        }
    }

    fn finish(self) -> io::Result<()> {
        match self {
            Self::Table(mut table) => table.flush(),
            Self::Records(records) => records.finish(),
        }
    }
}

struct Table {
    rows: Vec<Row>,
    has_namespaces: bool,
    has_begun: bool,
}

impl Table {
    fn push(&mut self, object: &ObjectView<'_>, verdict: &Verdict, now: Timestamp) -> io::Result<()> {
        let namespace = self.has_namespaces.then(|| clean(object.namespace().unwrap_or("-")).into_owned());
        let since = verdict.since().map_or("-".to_owned(), |since| age(since, now));
        let cells = [short_label(object), health_cell(verdict), clean(verdict.reason()).into_owned(), since];
        let message = clean(verdict.message()).into_owned();
        self.rows.push(Row {
            cells: namespace.into_iter().chain(cells).collect(),
            message,
            ..Row::default()
        });
        if self.rows.len() < ROWS_AT_ONCE { Ok(()) } else { self.flush() }
    }

    fn flush(&mut self) -> io::Result<()> {
        if self.rows.is_empty() {
            return Ok(());
        }
        let header = ["NAMESPACE", "NAME", "HEALTH", "REASON", "SINCE", "MESSAGE"];
        let table =
            terminal::render(&header[usize::from(!self.has_namespaces)..], &self.rows, terminal::width())?;
        let table = table.split_once('\n').filter(|_| self.has_begun).map_or(&*table, |(_header, rows)| rows);
        self.rows.clear();
        self.has_begun = true;
        terminal::print(table)
    }
}
