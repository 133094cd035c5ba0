//! `lint`: the library's rules, over objects, CRDs and histories.

use std::{
    collections::{HashMap, HashSet},
    io,
    pin::pin,
    time::Duration,
};

use anyhow::{Result, bail};
use clap::builder::PossibleValuesParser;
use console::style;
use k8s_openapi::jiff::Timestamp;
use kube_conditions::{
    health::{KindInfo, ObjectView, Verdict},
    lint::{self, Finding, History, Rule, Severity},
};
use serde::Serialize;

use crate::{
    Exit,
    cause::Id,
    cluster::{Change, Connection, Live},
    duration,
    input::Entry,
    item::{Identity, Item, judge},
    select::{Files, Gaps, NOTHING_FOUND, Objects, Remote, Selection, Versions, each_selected},
    terminal::{self, Format, Records, Stdout, clean, count, paragraph},
};

/// Find faults in the status of objects, and in CRDs
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  kubectl conditions lint databases -A
  kubectl conditions lint databases --watch 1m
  kubectl conditions lint --local -f crds/

Exits 1 on a finding of severity error, or with --fail-on warning on any finding.")]
pub(crate) struct Args {
    #[command(flatten)]
    objects: Objects,
    /// Also record the objects for this long, such as 30s, and judge their histories
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
    watch: Option<Duration>,
    /// A rule whose findings are left out (repeatable, or a,b)
    #[arg(long, value_name = "RULE", value_delimiter = ',', hide_possible_values = true)]
    #[arg(value_parser = PossibleValuesParser::new(lint::rules().map(Rule::id)))]
    ignore: Vec<String>,
    /// The least severity that gives exit code 1
    #[arg(long, value_name = "SEVERITY", default_value = "error", ignore_case = true)]
    fail_on: FailOn,
    /// The form of the output
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

#[derive(clap::ValueEnum, Clone, Copy, PartialEq, Eq)]
enum FailOn {
    Error,
    Warning,
}

/// The fields of `-o json`, which are a compatibility promise.
#[derive(Serialize)]
struct Record<'a> {
    #[serde(flatten)]
    id: Id,
    rule: &'a str,
    severity: Severity,
    message: &'a str,
}

pub(crate) async fn run(args: &Args, connection: &Connection) -> Result<Exit> {
    if args.watch.is_some() && args.objects.local {
        bail!("--watch needs a cluster: leave --local out");
    }
    let records =
        (args.output != Format::Text).then(|| Records::new(terminal::stdout(), args.output == Format::Json));
    let ignored = args.ignore.clone();
    let mut report =
        Report { records, ignored, explained: HashSet::new(), objects: 0, errors: 0, warnings: 0 };
    let mut check = |object: &ObjectView<'_>, info: Option<&KindInfo>, verdict: &Verdict| {
        report.objects += 1;
        report.add(object, &lint::check_with_verdict(object, info, verdict, Timestamp::now()))
    };
    let read = match args.watch {
        Some(duration) => watch(args, connection, duration, &mut report).await,
        None if args.objects.local => Files::new(&args.objects, connection)?.read(
            Versions::OfOneRecording,
            |Entry { object, .. }, info| {
                let info = info.map(AsRef::as_ref);
                check(object, info, &judge(object, info))
            },
        ),
        None => {
            let take = |item: Item| check(&item.object, item.kind_info.as_deref(), &item.verdict);
            each_selected(&Selection::new(&args.objects, connection)?, connection, take).await
        }
    };
    let read = read.and_then(|gaps| gaps.check(true));
    let fails = report.errors > 0 || (args.fail_on == FailOn::Warning && report.warnings > 0);
    let exit = if fails { Exit::Failed } else { Exit::Done };
    let finished = if read.is_ok() || report.errors + report.warnings > 0 {
        report.finish(read.is_ok())
    } else {
        Ok(())
    };
    match read.and(finished) {
        // A closed pipe doesn't change the exit code.
        Err(error) if terminal::is_closed_pipe(&error) => Ok(exit),
        other => other.map(|()| exit),
    }
}

async fn watch(
    args: &Args,
    connection: &Connection,
    duration: Duration,
    report: &mut Report,
) -> Result<Gaps> {
    let remote =
        Remote::open(&Selection::new(&args.objects, connection)?.merged(), connection).await?.whole()?;
    let has_names = remote.queries.iter().any(|query| !query.names.is_empty());
    let mut live = Live::new(&remote.cluster, remote.queries.clone());
    let mut histories: HashMap<Identity, History> = HashMap::new();
    let (mut end, mut interrupt) = (pin!(tokio::time::sleep(duration)), pin!(tokio::signal::ctrl_c()));
    let mut has_gaps = false;
    terminal::note(format_args!("Watching for {duration:?}. Ctrl-C ends it early."));
    loop {
        let batch = tokio::select! {
            batch = live.next() => batch?,
            () = &mut end, if live.has_started() => break,
            Ok(()) = &mut interrupt => break,
        };
        for change in batch.changes {
            match change {
                Change::Gone(item) => _ = histories.remove(&item.identity()),
                Change::Applied(item) => {
                    let history = histories.entry(item.identity()).or_insert_with(|| {
                        report.objects += 1;
                        History::new()
                    });
                    if batch.is_listing {
                        has_gaps |= !batch.is_first;
                        history.gap();
                    }
                    let Item { object, kind_info, verdict } = &*item;
                    let findings =
                        history.observe_with_verdict(object, kind_info.as_deref(), verdict, Timestamp::now());
                    report.add(object, &findings)?;
                    report.records.iter_mut().try_for_each(Records::flush)?;
                }
            }
        }
    }
    if has_gaps || !live.is_current() {
        terminal::warn(
            "some versions were not seen, since a watch broke or is not allowed: a loop may have gone unnoticed",
        );
    }
    if has_names && report.objects == 0 {
        bail!(NOTHING_FOUND);
    }
    Ok(remote.gaps(report.objects > 0).await)
}

struct Report {
    records: Option<Records<Stdout>>,
    ignored: Vec<String>,
    /// The rules whose reason and fix have been shown.
    explained: HashSet<&'static str>,
    objects: usize,
    errors: usize,
    warnings: usize,
}

impl Report {
    fn add(&mut self, object: &ObjectView<'_>, findings: &[Finding]) -> Result<()> {
        for finding in findings {
            let (rule, severity) = (finding.rule(), finding.severity());
            if self.ignored.iter().any(|id| id == rule.id()) {
                continue;
            }
            *if severity == Severity::Error { &mut self.errors } else { &mut self.warnings } += 1;
            match &mut self.records {
                Some(records) => records.push(&Record {
                    id: Id::of(object),
                    rule: rule.id(),
                    severity,
                    message: finding.message(),
                })?,
                None => self.print(object, finding)?,
            }
        }
        Ok(())
    }

    fn print(&mut self, object: &ObjectView<'_>, finding: &Finding) -> io::Result<()> {
        let (rule, severity) = (finding.rule(), finding.severity());
        let tag = style(format!("{severity}[{}]", rule.id()));
        let tag = if severity == Severity::Error { tag.red().bold() } else { tag.yellow() };
        let mut text =
            paragraph(&format!("{tag} {}: {}", Id::of(object).label(), clean(finding.message())), "", "  ");
        if self.explained.insert(rule.id()) {
            text += &paragraph(rule.why(), "  why: ", "       ");
            text += &paragraph(rule.fix(), "  fix: ", "       ");
        }
        terminal::print(&text)
    }

    fn finish(self, is_complete: bool) -> Result<()> {
        let objects = count(self.objects, "object");
        match (self.records, self.errors, self.warnings) {
            (Some(records), ..) => records.finish()?,
            _ if !is_complete => {}
            (None, 0, 0) => terminal::note(format_args!("No findings in {objects}.")),
            (None, errors, warnings) => terminal::note(format_args!(
                "{} and {} in {objects}.",
                count(errors, "error"),
                count(warnings, "warning")
            )),
        }
        Ok(())
    }
}
