//! `why`: the root causes of trouble, the worst first.

use std::io::{self, Write};

use anyhow::{Result, bail};
use console::style;

use crate::{
    Exit,
    cause::{Advice, Cause, Diagnosis},
    cluster::{Connection, Gatherer},
    select::{NOTHING_FOUND, Objects, Remote, Selection, switch},
    survey::{Survey, warn_of_gaps},
    terminal::{self, Format, Records, because, count, paragraph},
};

/// `-o json` has them all.
const MAX_AFFECTED: usize = 6;
const MAX_MESSAGE_WIDTH: usize = 1500;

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
    /// Exit 1 if there is a cause
    #[arg(long)]
    exit_code: bool,
    /// The form of the output
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

pub(crate) async fn run(args: &Args, connection: &Connection) -> Result<Exit> {
    let (survey, read) = survey(&args.objects, connection).await?;
    let diagnosis = survey.diagnose();
    warn_of_gaps(&diagnosis);
    let exit = if args.exit_code && !diagnosis.causes.is_empty() { Exit::Failed } else { Exit::Done };
    let printed = match args.output {
        Format::Text => print_text(&diagnosis, connection),
        format => {
            let mut records = Records::new(terminal::stdout(), format == Format::Json);
            diagnosis
                .causes
                .iter()
                .try_for_each(|cause| records.push(&diagnosis.record(cause)))
                .and_then(|()| records.finish())
        }
    };
    // A cause that was found counts, though nobody reads on.
    printed.or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })?;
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
async fn survey(objects: &Objects, connection: &Connection) -> Result<(Survey, Result<()>)> {
    if objects.local {
        let mut survey = Survey::of_files(objects, connection, |_, _| {})?;
        match connection.namespace().filter(|_| !objects.all_namespaces) {
            _ if survey.roots.is_empty() && !objects.words.is_empty() => bail!(NOTHING_FOUND),
            // As in a cluster, a namespace has only itself of all that has no namespace.
            Some(namespace) if objects.words.is_empty() => survey.roots.retain(|root| {
                let id = &survey.snapshot.objects[root.position].id;
                id.namespace() == namespace || (id.is("", "Namespace") && id.name() == namespace)
            }),
            _ => {}
        }
        return Ok((survey, Ok(())));
    }
    let remote = Remote::open(&Selection::or_every_kind(objects, connection)?, connection).await?.whole()?;
    if objects.are_unnamed() && objects.selector().or(objects.field_selector()).is_none() {
        return Ok((Survey::of_namespace(&remote, objects.all_namespaces).await?, Ok(())));
    }
    match Survey::of_queries(&remote, |_, _, _| {}).await {
        (survey, Err(error)) if survey.roots.is_empty() => Err(error),
        (mut survey, read) => {
            survey.follow_links(&mut Gatherer::new(&remote.cluster, &remote.discovery), &[]).await?;
            Ok((survey, read))
        }
    }
}

fn print_text(diagnosis: &Diagnosis<'_>, connection: &Connection) -> io::Result<()> {
    let mut out = terminal::stdout();
    for (index, cause) in diagnosis.causes.iter().enumerate() {
        write!(out, "{}{}", if index == 0 { "" } else { "\n" }, block(diagnosis, cause, connection))?;
    }
    out.flush()
}

fn block(diagnosis: &Diagnosis<'_>, cause: &Cause, connection: &Connection) -> String {
    const INDENT: &str = "           ";
    let (id, trouble) = (diagnosis.id(cause.node), &cause.trouble);
    let title = format!("{} is {}{}", style(id.label()).bold(), trouble.state.paint(), cause.likeness());
    let evidence = because(&trouble.reason, &trouble.message);
    let mut block = paragraph(&title, "", "");
    block += &paragraph(&console::truncate_str(&evidence, MAX_MESSAGE_WIDTH, "…"), "  ", "  ");

    // People know the outermost objects, so those come first.
    let affected = cause.affects[cause.equals.len()..].iter().rev().map(|node| diagnosis.id(*node));
    let mut labels: Vec<_> = affected
        .clone()
        .take(MAX_AFFECTED)
        .map(|other| if other.namespace() == id.namespace() { other.short_label() } else { other.label() })
        .collect();
    labels.extend(
        (affected.len() > MAX_AFFECTED).then(|| format!("and {} more", affected.len() - MAX_AFFECTED)),
    );
    if !labels.is_empty() {
        block += &paragraph(&labels.join(", "), "  Affects  ", INDENT);
    }
    let Advice { text, command } = Advice::new(diagnosis, cause, connection);
    // The command is not wrapped, so that it can be copied whole.
    block + &paragraph(&text, "  Next     ", INDENT) + &format!("{INDENT}{}\n", style(command).cyan())
}
