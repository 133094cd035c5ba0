//! `why`: the root causes of trouble, the worst first.

mod text;

use std::io::{self, Write};

use anyhow::{Result, bail};
use console::Term;

use self::text::Text;
use crate::{
    Exit,
    cause::{Diagnosis, Root},
    cluster::{Connection, Gatherer},
    logs,
    select::{NOTHING_FOUND, Objects, Remote, Selection, switch},
    survey::{Survey, warn_of_gaps},
    terminal::{self, Format, Records, count},
};

/// Find the root causes of trouble, and say what to do next
#[derive(clap::Args)]
#[command(after_help = "\
With no objects, it looks at the whole namespace, or with -A at the whole cluster.

Examples:
  kubectl conditions why deploy/web
  kubectl conditions why -n shop
  kubectl conditions why -A --exit-code -o json
  kubectl conditions why ingress/shop --local -f dump.json")]
#[command(mut_arg("exit_code", switch))]
pub(crate) struct Args {
    #[command(flatten)]
    objects: Objects,
    #[command(flatten)]
    logs: logs::Flags,
    /// Exit 1 if there is a cause
    #[arg(long)]
    exit_code: bool,
    /// The form of the output
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

pub(crate) async fn run(args: &Args, connection: &Connection) -> Result<Exit> {
    let (survey, read) = survey(args, connection).await?;
    let is_named = |root: &Root| root.is_named && !survey.root_id(root).is("", "Namespace");
    let is_overview = !survey.roots.iter().any(is_named);
    let diagnosis =
        if is_overview { Diagnosis::overview(&survey.snapshot, &survey.roots) } else { survey.diagnose() };
    warn_of_gaps(&diagnosis);
    let exit = if args.exit_code && !diagnosis.causes.is_empty() { Exit::Failed } else { Exit::Done };
    let printed = match args.output {
        Format::Text => print_text(&Text { diagnosis: &diagnosis, connection }, is_overview),
        format => {
            let mut records = Records::new(terminal::stdout(), format == Format::Json);
            diagnosis
                .causes
                .iter()
                .try_for_each(|cause| records.push(&diagnosis.record(cause)))
                .and_then(|()| records.finish())
        }
    };
    // A closed pipe doesn't change the exit code.
    printed.or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })?;
    args.logs.suggest(&args.objects, &diagnosis);
    read?;
    survey.gaps.check(args.exit_code)?;
    if diagnosis.causes.is_empty() && args.output == Format::Text {
        terminal::note(match &survey.roots[..] {
            [] => "No objects found.".to_owned(),
            [root] => {
                let object = &survey.snapshot.objects[root.position];
                format!("No cause of trouble found: {} is {}.", object.id.label(), object.health())
            }
            roots => format!("No cause of trouble found in {}.", count(roots.len(), "object")),
        });
    }
    Ok(exit)
}

/// The error beside the survey is for after the causes have been shown.
async fn survey(Args { objects, logs, .. }: &Args, connection: &Connection) -> Result<(Survey, Result<()>)> {
    if objects.local {
        let mut survey = Survey::of_files(objects, connection, |_, _| {})?;
        match connection.namespace().filter(|_| !objects.all_namespaces) {
            _ if survey.roots.is_empty() && !objects.words.is_empty() => bail!(NOTHING_FOUND),
            // Of the cluster-scoped objects, only the Namespace itself is a root, as with a live cluster.
            Some(namespace) if objects.words.is_empty() => survey.roots.retain(|root| {
                let id = &survey.snapshot.objects[root.position].id;
                id.namespace() == namespace || (id.is("", "Namespace") && id.name() == namespace)
            }),
            _ => {}
        }
        survey.read_log_files(objects, logs);
        return Ok((survey, Ok(())));
    }
    let remote = Remote::open(&Selection::or_every_kind(objects, connection)?, connection).await?.whole()?;
    let mut gatherer =
        Gatherer::new(&remote.cluster, &remote.discovery).with_logs(logs.reads_live_on_terminal());
    if objects.are_unnamed() && objects.selector().or(objects.field_selector()).is_none() {
        return Ok((Survey::of_namespace(&remote, gatherer, objects.all_namespaces).await?, Ok(())));
    }
    match Survey::of_queries(&remote, |_, _, _| {}).await {
        (survey, Err(error)) if survey.roots.is_empty() => Err(error),
        (mut survey, read) => {
            survey.follow_links(&mut gatherer, &[]).await?;
            Ok((survey, read))
        }
    }
}

fn print_text(text: &Text<'_>, is_overview: bool) -> io::Result<()> {
    let has_headline = is_overview && !text.diagnosis.causes.is_empty();
    let mut out = terminal::stdout();
    if let Some((rows, columns)) = Term::stdout().size_checked().filter(|_| has_headline) {
        write!(out, "{}", text.screen(rows.into(), columns.into()))?;
    } else {
        for (index, part) in
            has_headline.then(|| text.headline()).into_iter().chain(text.blocks()).enumerate()
        {
            write!(out, "{}{part}", if index == 0 { "" } else { "\n" })?;
        }
    }
    out.flush()
}
