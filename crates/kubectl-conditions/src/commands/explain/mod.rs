//! `explain`: one object in plain words.

mod answers;

use std::{cmp::Reverse, io};

use anyhow::{Result, bail};
use console::style;
use k8s_openapi::jiff::Timestamp;
use kube_conditions::health::Health;

use self::answers::Answer;
use crate::{
    Exit,
    cluster::{Connection, Query},
    item::{Item, label},
    select::{Files, NOTHING_FOUND, Objects, Remote, Selection},
    terminal::{self, Row, age, because, clean, health_cell, paragraph},
};

const MAX_EVENTS: usize = 5;
/// On a narrower terminal, an answer goes below its question.
const TWO_COLUMNS: usize = 60;

/// Say in plain words how an object is doing
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  kubectl conditions explain database/orders
  kubectl conditions explain --local -f orders.yaml")]
pub(crate) struct Args {
    #[command(flatten)]
    objects: Objects,
}

pub(crate) async fn run(Args { objects }: &Args, connection: &Connection) -> Result<Exit> {
    let mut is_first = true;
    let mut show = |item: &Item, events: Option<&[Item]>| {
        let separator = if std::mem::take(&mut is_first) { "" } else { "\n" };
        Ok(terminal::print(&format!("{separator}{}", page(item, events, connection, Timestamp::now())?))?)
    };
    if objects.local {
        Files::new(objects, connection)?.read_items(|item| show(&item, None))?;
    } else {
        let remote = Remote::open(&Selection::new(objects, connection)?, connection).await?.whole()?;
        let mut items = Vec::new();
        let take = |_: &Query, item| {
            items.push(item);
            Ok(())
        };
        let read = remote.cluster.read(&remote.queries, take).await;
        for item in &items {
            let events = warnings_about(item, &remote).await.inspect_err(|error| terminal::warn(error));
            show(item, events.as_deref().ok())?;
        }
        read?;
    }
    if is_first {
        bail!(NOTHING_FOUND);
    }
    Ok(Exit::Done)
}

async fn warnings_about(item: &Item, remote: &Remote) -> Result<Vec<Item>> {
    let Some(resource) = remote.discovery.by_kind("v1", "Event") else {
        bail!("the cluster serves no events")
    };
    let [_, kind, _, name] = item.identity();
    let query = Query::all(&resource, item.object.namespace())
        .with_field("type", "Warning")
        .with_field("involvedObject.kind", &kind)
        .with_field("involvedObject.name", &name);
    let mut events = Vec::new();
    let take = |_: &Query, event: Item| {
        // Another uid is an earlier object of this name. The kubelet gives a Node's name for its uid.
        let uid: String = event.field(&["involvedObject", "uid"]);
        events.extend(["", &name, item.object.uid().unwrap_or("")].contains(&uid.as_str()).then_some(event));
        Ok(())
    };
    remote.cluster.read(&[query], take).await?;
    events.sort_by_cached_key(|event| Reverse(last_seen(event)));
    events.truncate(MAX_EVENTS);
    Ok(events)
}

fn last_seen(event: &Item) -> Option<Timestamp> {
    let paths: [&[&str]; 4] = [
        &["series", "lastObservedTime"],
        &["lastTimestamp"],
        &["eventTime"],
        &["metadata", "creationTimestamp"],
    ];
    paths.iter().find_map(|path| event.field::<String>(path).parse().ok())
}

fn page(item: &Item, events: Option<&[Item]>, connection: &Connection, now: Timestamp) -> io::Result<String> {
    let (object, verdict) = (&item.object, &item.verdict);
    let ago = |time: Option<Timestamp>| time.map_or("-".to_owned(), |time| age(time, now));
    let since =
        verdict.since().filter(|since| *since <= now).map(|since| format!(" for {}", age(since, now)));
    let mut page =
        format!("{} is {}{}\n", style(label(object)).bold(), health_cell(verdict), since.unwrap_or_default());
    // The cause of a failure is one of the answers.
    if !matches!(verdict.health(), Health::Degraded | Health::Failed) {
        page += &paragraph(&because(verdict.reason(), verdict.message()), "  ", "  ");
    }
    page += "\n";
    page += &two_columns(&answers::questions(item, connection, now));

    let conditions = object.conditions().map(|condition| {
        let generation =
            condition.observed_generation().map_or("-".to_owned(), |generation| generation.to_string());
        let stale = if condition.is_stale(object.generation()) { " (stale)" } else { "" };
        let [type_, status, reason] =
            [condition.type_(), condition.status(), condition.reason()].map(|text| clean(text).into_owned());
        row(
            vec![type_, status, reason, generation + stale, ago(condition.last_transition_time())],
            condition.message(),
        )
    });
    page += &section(
        "Conditions",
        &["TYPE", "STATUS", "REASON", "GEN", "SINCE", "MESSAGE"],
        conditions.collect(),
    )?;
    if let Some(events) = events {
        let rows = events.iter().map(|event| {
            let times =
                event.field::<Option<u64>>(&["series", "count"]).or(event.field(&["count"])).unwrap_or(1);
            let reason = clean(&event.field::<String>(&["reason"])).into_owned();
            row(vec![ago(last_seen(event)), times.to_string(), reason], &event.field::<String>(&["message"]))
        });
        page += &section("Recent warning events", &["AGE", "TIMES", "REASON", "MESSAGE"], rows.collect())?;
    }
    page += &format!("\n{}\n", style("What other tools make of it").bold());
    Ok(page + &two_columns(&answers::other_tools(item, now)))
}

fn row(cells: Vec<String>, message: &str) -> Row {
    Row { cells, message: clean(message).into_owned(), is_whole: true, ..Row::default() }
}

fn section(title: &str, header: &[&str], rows: Vec<Row>) -> io::Result<String> {
    let body = if rows.is_empty() {
        "None.\n".to_owned()
    } else {
        terminal::render(header, &rows, terminal::width().map(|width| width.saturating_sub(2)))?
    };
    Ok(format!("\n{}\n{}", style(title).bold(), textwrap::indent(&body, "  ")))
}

fn two_columns(answers: &[Answer]) -> String {
    let longest = answers.iter().map(|(question, _)| question.len()).max().unwrap_or_default();
    let answer = |(question, answer): &Answer| match terminal::width() {
        Some(..TWO_COLUMNS) => format!("  {question}\n{}", paragraph(answer, "    ", "    ")),
        _ => paragraph(answer, &format!("  {question:longest$}  "), &" ".repeat(longest + 4)),
    };
    answers.iter().map(answer).collect()
}
