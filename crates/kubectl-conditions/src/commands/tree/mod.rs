//! `tree`: an object with all that it owns and the links that lead to its trouble.

mod draw;
mod layout;
mod live;

use std::collections::BTreeSet;

use anyhow::{Result, bail};

use self::draw::Trees;
use crate::{
    Exit,
    cause::{Need, Scope},
    cluster::{Connection, Gatherer},
    logs,
    select::{NOTHING_FOUND, Objects, Remote, Selection, warn_of_groups_down},
    survey::{Survey, warn_of_gaps},
    terminal::{self, Format},
};

/// Show an object with all that it owns and needs, and mark the causes of trouble
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  kubectl conditions tree deploy/web
  kubectl conditions tree broker/events --watch")]
pub(crate) struct Args {
    #[command(flatten)]
    objects: Objects,
    /// Keep the tree live, until its root is gone
    #[arg(short, long, conflicts_with = "local")]
    watch: bool,
    /// The form of the output
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

pub(crate) async fn run(args: &Args, connection: &Connection) -> Result<Exit> {
    if args.watch && args.output != Format::Text {
        bail!("--watch draws text: leave -o out, or use `watch -o jsonl`");
    }
    if args.objects.local {
        let mut survey = Survey::of_files(&args.objects, connection, |_, _| {})?;
        survey.read_log_files(&args.objects, &logs::Flags::default());
        return print(&survey, args.output);
    }
    let remote = Remote::open(&Selection::new(&args.objects, connection)?, connection).await?.whole()?;
    let mut watched = live::Objects::default();
    let (mut survey, read) = Survey::of_queries(&remote, |query, item, _| {
        if args.watch {
            watched.add_root(&item, !query.names.is_empty());
        }
    })
    .await;
    read?;
    if survey.roots.is_empty() {
        bail!(NOTHING_FOUND);
    }
    warn_of_groups_down(&remote.discovery);
    let scopes = where_children_are(&remote);
    if args.watch {
        return live::watch(&remote, watched, &scopes).await;
    }
    let everything: Vec<_> = scopes.into_iter().map(Need::Everything).collect();
    survey.follow_links(&mut Gatherer::new(&remote.cluster, &remote.discovery), &everything).await?;
    print(&survey, args.output)
}

/// Owners don't list their children, so every kind is read: in the roots' namespaces, or everywhere for a root
/// that has none.
fn where_children_are(remote: &Remote) -> Vec<Scope> {
    let namespaces = remote.queries.iter().map(|query| query.namespace.clone());
    match namespaces.collect::<Option<BTreeSet<_>>>() {
        Some(namespaces) => namespaces.into_iter().map(Scope::Namespace).collect(),
        None => vec![Scope::WholeCluster],
    }
}

fn print(survey: &Survey, format: Format) -> Result<Exit> {
    if survey.roots.is_empty() {
        bail!(NOTHING_FOUND);
    }
    let trees = Trees::new(survey);
    warn_of_gaps(&trees.diagnosis);
    match format {
        Format::Text => terminal::print(&trees.text()?)?,
        format => trees.print_json(format == Format::Json)?,
    }
    Ok(Exit::Done)
}
