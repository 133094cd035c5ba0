//! `watch`: a line for each transition.

mod transition;

use std::{collections::HashMap, io::Write, rc::Rc};

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use kube_conditions::health::Health;
use serde::Serialize;

use self::transition::Transition;
use crate::{
    Exit,
    cause::Id,
    cluster::{Batch, Change, Connection, Live},
    item::{Identity, Item},
    select::{Files, Objects, Remote, Selection, Versions},
    terminal::{self, Records},
};

/// Print a line for each transition, until interrupted
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  kubectl conditions watch database/orders
  kubectl conditions watch deploy,pods -l app=web -o jsonl")]
pub(crate) struct Args {
    #[command(flatten)]
    objects: Objects,
    /// The form of the output
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

#[derive(clap::ValueEnum, Clone, Copy)]
enum Format {
    Text,
    Jsonl,
}

/// The fields of `-o jsonl`, which are a compatibility promise.
#[derive(Serialize)]
struct Record<'a> {
    time: &'a str,
    #[serde(flatten)]
    id: Id,
    generation: &'a str,
    health: Health,
    #[serde(flatten)]
    transition: transition::Fields<'a>,
}

pub(crate) async fn run(Args { objects, output }: &Args, connection: &Connection) -> Result<Exit> {
    let has_namespaces = objects.all_namespaces || objects.has_files();
    let mut log = Log { last: HashMap::new(), has_namespaces, format: *output };
    if objects.local {
        // The files hold versions of objects, such as those of `kubectl get --watch -o json`.
        let gaps = Files::new(objects, connection)?.read(Versions::All, |entry, info| {
            let item = Rc::new(Item::new(entry.object.clone(), info.cloned()));
            let time =
                item.object.conditions().filter_map(|condition| condition.last_transition_time()).max();
            if entry.is_deleted { log.gone(&item, None) } else { log.applied(&item, time, Transition::Found) }
        })?;
        gaps.check(false)?;
        return Ok(Exit::Done);
    }
    let remote = Remote::open(&Selection::to_follow(objects, connection)?, connection).await?.whole()?;
    if remote.queries.is_empty() {
        anyhow::bail!("the files name no object to watch");
    }
    let mut live = Live::new(&remote.cluster, remote.queries);
    loop {
        let Batch { changes, is_first, .. } = live.next().await?;
        let now = Some(Timestamp::now());
        for change in changes {
            match change {
                Change::Applied(item) if is_first => log.applied(&item, now, Transition::Found)?,
                Change::Applied(item) => log.applied(&item, now, Transition::Created)?,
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
    format: Format,
}

impl Log {
    fn applied(&mut self, item: &Rc<Item>, time: Option<Timestamp>, if_new: Transition<'_>) -> Result<()> {
        match self.last.insert(item.identity(), item.clone()) {
            Some(before) => self.print(item, time, &transition::between(&before, item)),
            None => self.print(item, time, &[if_new]),
        }
    }

    fn gone(&mut self, item: &Item, time: Option<Timestamp>) -> Result<()> {
        self.last.remove(&item.identity());
        self.print(item, time, &[Transition::Deleted])
    }

    fn print(&self, item: &Item, time: Option<Timestamp>, transitions: &[Transition<'_>]) -> Result<()> {
        let Item { object, verdict, .. } = item;
        let time = time.map(|time| format!("{time:.0}"));
        let generation = object.generation().map(|generation| generation.to_string());
        let mut out = terminal::stdout();
        match self.format {
            Format::Text => {
                let name =
                    if self.has_namespaces { Id::of(object).label() } else { Id::of(object).short_label() };
                let [time, generation] = [&time, &generation].map(|cell| cell.as_deref().unwrap_or("-"));
                for transition in transitions {
                    writeln!(out, "{time}  {name}  generation {generation}  {}", transition.line(verdict))?;
                }
            }
            Format::Jsonl => {
                let mut records = Records::new(&mut out, false);
                for transition in transitions {
                    records.push(&Record {
                        time: time.as_deref().unwrap_or_default(),
                        id: Id::of(object),
                        generation: generation.as_deref().unwrap_or_default(),
                        health: verdict.health(),
                        transition: transition.fields(verdict),
                    })?;
                }
            }
        }
        Ok(out.flush()?)
    }
}
