//! `pause`, `resume` and `retry`, which each set or clear one annotation.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, bail};
use k8s_openapi::jiff::Timestamp;
use kube_conditions::names::{PAUSED_ANNOTATION, RETRY_ANNOTATION, TYPES_ANNOTATION};
use serde_json::{Value, json};

use super::export::annotation;
use crate::{
    Exit,
    cause::Id,
    cluster::{Connection, Query},
    item::Item,
    select::{NOTHING_FOUND, Objects, Remote, Selection},
    terminal,
};

#[derive(clap::Subcommand)]
pub(crate) enum Action {
    /// Make the operator leave objects alone
    #[command(after_help = "Example:\n  kubectl conditions pause database/orders")]
    Pause(Args),

    /// Undo a pause
    #[command(after_help = "Example:\n  kubectl conditions resume database/orders")]
    Resume(Args),

    /// Ask the operator for an attempt now
    #[command(after_help = "Example:\n  kubectl conditions retry database/orders")]
    Retry(Args),
}

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    objects: Objects,
    /// Change nothing. With server, the API server checks the change too
    #[arg(long, value_name = "WHERE", default_value = "none", hide_default_value = true)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "client")]
    dry_run: DryRun,
}

#[derive(clap::ValueEnum, Clone, Copy, PartialEq, Eq)]
enum DryRun {
    #[value(alias = "false")]
    None,
    #[value(alias = "true")]
    Client,
    Server,
}

pub(crate) async fn run(action: &Action, connection: &Connection) -> Result<Exit> {
    let (Action::Pause(args) | Action::Resume(args) | Action::Retry(args)) = action;
    let objects = &args.objects;
    if objects.local {
        bail!("this changes objects in a cluster: leave --local out");
    }
    if objects.are_unnamed() {
        bail!("name the objects, such as `database/orders`, `databases -l team=shop` or `-f FILE`");
    }
    let (key, value, done) = match action {
        Action::Pause(_) => (PAUSED_ANNOTATION, json!("true"), "paused"),
        Action::Resume(_) => (PAUSED_ANNOTATION, Value::Null, "resumed"),
        Action::Retry(_) => (RETRY_ANNOTATION, json!(format!("{:.9}", Timestamp::now())), "asked to retry"),
    };
    let remote = Remote::open(&Selection::new(objects, connection)?, connection).await?.whole()?;

    // All is checked before anything is changed.
    let mut hidden_crds = HashMap::new();
    for resource in remote.queries.iter().map(|query| &query.resource).collect::<HashSet<_>>() {
        match remote.cluster.crd(resource).await {
            Ok(Some(crd)) if annotation(&crd).is_some() => {}
            Ok(_) => bail!(
                "{resource} has no CRD with the annotation {TYPES_ANNOTATION}: its controller is not built on kube-conditions, and would ignore {key}"
            ),
            Err(error) if error.code() == Some(403) => _ = hidden_crds.insert(resource, error),
            Err(error) => return Err(error.into()),
        }
    }
    let mut found = Vec::new();
    let take = |query: &Query, item: Item| {
        // Few users may read CRDs. A status that the library wrote also shows that the operator heeds the annotation.
        if let Some(error) = hidden_crds.get(&query.resource).filter(|_| !item.is_of_library()) {
            bail!(
                "{error}, so it is not known whether the operator heeds {key}. If it does, use `kubectl annotate`"
            );
        }
        found.push((Query::all(&query.resource, item.object.namespace()), item));
        Ok(())
    };
    remote.cluster.read(&remote.queries, take).await?;
    if found.is_empty() {
        bail!(NOTHING_FOUND);
    }

    let patch = json!({"metadata": {"annotations": {key: value}}});
    let mark = match args.dry_run {
        DryRun::None => "",
        DryRun::Client => " (dry run)",
        DryRun::Server => " (server dry run)",
    };
    let mut exit = Exit::Done;
    for (query, item) in found {
        if args.dry_run != DryRun::Client {
            let name = item.object.name().unwrap_or_default();
            remote.cluster.patch(&query, name, &patch, args.dry_run == DryRun::Server).await?;
        }
        let pause_by_field = item.pause_by_field();
        if let (Action::Resume(_), Some(message)) = (action, pause_by_field) {
            terminal::error(format_args!(
                "{} stays paused until its spec is edited: {message}",
                Id::of(&item.object).label()
            ));
            exit = Exit::Failed;
            continue;
        }
        // A closed pipe must not leave half of the objects as they were.
        _ = terminal::print(&format!("{} {done}{mark}\n", Id::of(&item.object).label()));
        if let Some(message) = pause_by_field.filter(|_| matches!(action, Action::Retry(_))) {
            terminal::warn(format_args!("it stays paused until it is edited: {message}"));
        }
        if matches!(action, Action::Retry(_)) && item.is_paused() {
            terminal::warn(format_args!(
                "it is paused, so nothing starts until `{}`",
                item.command("resume", connection)
            ));
        }
    }
    Ok(exit)
}
