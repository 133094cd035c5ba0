//! `watch`: a line for each transition.

use std::{collections::HashMap, rc::Rc};

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use kube_conditions::health::{ConditionView, ObjectView};

use crate::{
    Exit,
    cluster::{Batch, Change, Connection, Live},
    item::{Identity, Item, label, short_label},
    select::{Files, Objects, Remote, Selection},
    terminal::{self, clean, paint, why},
};

/// Print a line for each transition, until interrupted
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  kubectl conditions watch database/orders
  kubectl conditions watch deploy,pods -l app=web")]
pub(crate) struct Args {
    #[command(flatten)]
    objects: Objects,
}

pub(crate) async fn run(Args { objects }: &Args, connection: &Connection) -> Result<Exit> {
    let mut log =
        Log { last: HashMap::new(), has_namespaces: objects.all_namespaces || !objects.files.is_empty() };
    if objects.local {
        // The files hold versions of objects, such as those of `kubectl get --watch -o json`.
        Files::new(objects, connection)?.read_items(|item| {
            let time =
                item.object.conditions().filter_map(|condition| condition.last_transition_time()).max();
            log.applied(Rc::new(item), time, "")
        })?;
        return Ok(Exit::Done);
    }
    let remote = Remote::open(&Selection::new(objects, connection)?.merged(), connection).await?.whole()?;
    if remote.queries.is_empty() {
        anyhow::bail!("the files name no object to watch");
    }
    let mut live = Live::new(&remote.cluster, remote.queries);
    loop {
        let Batch { changes, is_first, .. } = live.next().await?;
        let now = Some(Timestamp::now());
        for change in changes {
            match change {
                Change::Applied(item) => log.applied(item, now, if is_first { "" } else { "created, " })?,
                Change::Gone(item) => log.gone(&item, now)?,
            }
        }
        if is_first && live.has_started() && log.last.is_empty() {
            terminal::note("No objects found yet. Watching for them.");
        }
    }
}

struct Log {
    last: HashMap<Identity, Rc<Item>>,
    has_namespaces: bool,
}

impl Log {
    fn applied(&mut self, item: Rc<Item>, time: Option<Timestamp>, if_new: &str) -> Result<()> {
        let lines = match self.last.insert(item.identity(), item.clone()) {
            Some(before) => transitions(&before, &item),
            None => vec![format!(
                "{if_new}{}{}",
                paint(item.verdict.health()),
                why(item.verdict.reason(), item.verdict.message())
            )],
        };
        lines.iter().try_for_each(|line| self.print(&item.object, time, line))
    }

    fn gone(&mut self, item: &Item, time: Option<Timestamp>) -> Result<()> {
        self.last.remove(&item.identity());
        self.print(&item.object, time, "deleted")
    }

    fn print(&self, object: &ObjectView<'_>, time: Option<Timestamp>, line: &str) -> Result<()> {
        let time = time.map_or("-".to_owned(), |time| format!("{time:.0}"));
        let name = if self.has_namespaces { label(object) } else { short_label(object) };
        let generation = object.generation().map_or("-".to_owned(), |generation| generation.to_string());
        Ok(terminal::print(&format!("{time}  {name}  generation {generation}  {line}\n"))?)
    }
}

/// What changed its status or its reason. A new message alone is no transition.
fn transitions(before: &Item, after: &Item) -> Vec<String> {
    let (old, new) = (&before.object, &after.object);
    let mut lines = Vec::new();
    if old.generation() != new.generation() && !new.is_deleting() {
        lines.push("spec changed".to_owned());
    }
    for condition in new.conditions().filter(|condition| new.condition(condition.type_()) == Some(*condition))
    {
        let previous = old.condition(condition.type_());
        if previous.is_none_or(|previous| {
            (previous.status(), previous.reason()) != (condition.status(), condition.reason())
        }) {
            let from = previous.map(|previous| clean(previous.status()).into_owned());
            let change = arrow(from, clean(condition.status()).into_owned());
            lines.push(format!(
                "{}: {change}{}",
                clean(condition.type_()),
                why(condition.reason(), condition.message())
            ));
        }
    }
    let is_removed = |condition: &ConditionView<'_>| new.condition(condition.type_()).is_none();
    lines.extend(
        old.conditions()
            .filter(is_removed)
            .map(|c| format!("{}: {} → absent", clean(c.type_()), clean(c.status()))),
    );

    let (was, is) = (&before.verdict, &after.verdict);
    // A condition's line has already given a new reason.
    if was.health() != is.health() || (was.reason() != is.reason() && lines.is_empty()) {
        lines.push(arrow(Some(paint(was.health())), paint(is.health())) + &why(is.reason(), is.message()));
    }
    lines
}

fn arrow(from: Option<String>, to: String) -> String {
    match from {
        Some(from) if from != to => format!("{from} → {to}"),
        _ => to,
    }
}
