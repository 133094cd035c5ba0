//! `explain`: one object in plain words.

mod answers;
mod conditions;
mod page;
mod tools;

use anyhow::{Result, bail};

use self::{answers::Subject, page::Page};
use crate::{
    Exit,
    cause::{Diagnosis, Need},
    cluster::{Connection, Gatherer},
    item::Item,
    logs,
    select::{NOTHING_FOUND, Objects, Remote, Selection},
    survey::{Survey, warn_of_gaps},
    terminal::{self, Format, Records},
};

/// Say in plain words how an object is doing
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  kubectl conditions explain database/orders
  kubectl conditions explain --local -f orders.yaml")]
pub(crate) struct Args {
    #[command(flatten)]
    objects: Objects,
    #[command(flatten)]
    logs: logs::Flags,
    /// The form of the output
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

pub(crate) async fn run(Args { objects, logs, output }: &Args, connection: &Connection) -> Result<Exit> {
    let mut items = Vec::new();
    let (mut survey, read, remote) = if objects.local {
        (Survey::of_files(objects, connection, |item, position| items.push((item, position)))?, Ok(()), None)
    } else {
        let remote = Remote::open(&Selection::new(objects, connection)?, connection).await?.whole()?;
        let (survey, read) =
            Survey::of_queries(&remote, |_, item, position| items.push((item, position))).await;
        (survey, read, Some(remote))
    };
    if items.is_empty() {
        read?;
        bail!(NOTHING_FOUND);
    }
    // Each gets its page, so none is passed over as a leftover.
    survey.roots.iter_mut().for_each(|root| root.is_named = true);
    let mut has_gaps = false;
    if let Some(remote) = &remote {
        let events: Vec<_> =
            survey.roots.iter().map(|root| Need::Events(survey.root_id(root).clone())).collect();
        let mut gatherer =
            Gatherer::new(&remote.cluster, &remote.discovery).with_logs(logs.reads_live_on_terminal());
        survey.follow_links(&mut gatherer, &events).await?;
        has_gaps = !gatherer.unseen().is_empty();
    } else {
        survey.read_log_files(objects, logs);
    }
    let diagnosis = survey.diagnose();
    warn_of_gaps(&diagnosis);
    has_gaps |= !diagnosis.walk.not_in_dump.is_empty();
    print(&items, &diagnosis, has_gaps, *output, connection)?;
    logs.suggest(objects, &diagnosis);
    read.map(|()| Exit::Done)
}

fn print(
    items: &[(Item, Option<usize>)],
    diagnosis: &Diagnosis<'_>,
    has_gaps: bool,
    format: Format,
    connection: &Connection,
) -> Result<()> {
    let mut records =
        (format != Format::Text).then(|| Records::new(terminal::stdout(), format == Format::Json));
    for (index, (item, position)) in items.iter().enumerate() {
        // Files may hold several versions of an object, and the walk took only the first.
        let position = position.filter(|position| diagnosis.walk.index.canonical(*position) == *position);
        let causes = position.into_iter().flat_map(|position| diagnosis.causes_of(position)).collect();
        let has_gaps = has_gaps || position.is_none();
        let page = Page::new(Subject {
            item,
            position,
            diagnosis,
            causes,
            has_gaps,
            connection,
            now: diagnosis.now(),
        });
        match &mut records {
            Some(records) => records.push(&page.record())?,
            None => terminal::print(&format!("{}{}", if index == 0 { "" } else { "\n" }, page.text()?))?,
        }
    }
    Ok(records.map_or(Ok(()), Records::finish)?)
}
