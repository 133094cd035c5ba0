//! Completion: a script for each shell, and the protocol of `kubectl_complete-conditions`.

use std::time::Duration;

use anyhow::Result;
use clap::{Arg, Command, FromArgMatches, ValueHint};
use clap_complete::Shell;

use crate::{
    Exit,
    cluster::{Cluster, Connection, Query},
    item::Item,
    terminal::{self, clean},
};

/// kubectl completes `kubectl conditions` by running a program of this name: a link to this one.
pub(crate) const PROGRAM: &str = "kubectl_complete-conditions";
/// How long to wait for the cluster. The user's shell is blocked meanwhile.
const PATIENCE: Duration = Duration::from_secs(3);
const WITH_FILES: &str = ":0";
const WITHOUT_FILES: &str = ":4";

/// Print a shell's completion script for kubectl-conditions
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  source <(kubectl-conditions completion bash)

  # For `kubectl conditions <TAB>`, in any shell, put a link on your PATH:
  ln -s \"$(command -v kubectl-conditions)\" ~/.local/bin/kubectl_complete-conditions")]
pub(crate) struct Args {
    shell: Shell,
}

/// Prints the script for `root`, the whole command line.
pub(crate) fn script(args: &Args, mut root: Command) -> Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut root, "kubectl-conditions", &mut script);
    // For bash, clap_complete spells the dash of the program's name in two ways, and then completes nothing.
    terminal::print(
        &String::from_utf8_lossy(&script).replace("kubectl__subcmd__conditions", "kubectl__conditions"),
    )?;
    Ok(Exit::Done)
}

/// What the words before the cursor leave to be typed.
#[derive(Default)]
struct Position<'a> {
    /// The flag whose value is due.
    flag: Option<&'a Arg>,
    objects: Vec<&'a str>,
}

pub(crate) async fn for_kubectl(mut root: Command, mut words: Vec<String>) -> Result<Exit> {
    let typed = words.pop().unwrap_or_default();
    let connection = connection(root.clone(), &words);
    root.build();
    let (command, mut position) = walk(&root, &words);
    // Shells complete only what follows the `=` of `--flag=`.
    let mut prefix = typed.as_str();
    if let Some((flag, value)) =
        typed.split_once('=').filter(|_| position.flag.is_none() && typed.starts_with('-'))
    {
        (position.flag, prefix) = (find_flag(command, flag), value);
    }

    let mut directive = WITHOUT_FILES;
    let candidates: Vec<String> = match position.flag {
        Some(flag)
            if flag.get_value_hint() == ValueHint::AnyPath
                || flag.get_value_names().is_some_and(|names| names == ["FILE"]) =>
        {
            directive = WITH_FILES;
            Vec::new()
        }
        Some(flag) if flag.get_id() == "namespace" => ask_cluster(&connection, Some("namespaces")).await,
        Some(flag) if flag.get_id() == "context" => connection.contexts(),
        Some(flag) if flag.get_id() == "goal" => {
            ["healthy", "create", "delete", "condition=Ready"].map(String::from).into()
        }
        Some(flag) => values(flag).collect(),
        None if prefix.starts_with('-') => {
            command.get_arguments().filter_map(Arg::get_long).map(|long| format!("--{long}")).collect()
        }
        None if command.has_subcommands() => {
            command.get_subcommands().map(|sub| sub.get_name().to_owned()).collect()
        }
        None if command.get_positionals().all(|arg| arg.get_id() != "words") => {
            command.get_positionals().flat_map(values).collect()
        }
        None => match (prefix.split_once('/'), position.objects.first().filter(|first| !first.contains('/')))
        {
            (Some((type_, _)), _) => ask_cluster(&connection, Some(type_))
                .await
                .iter()
                .map(|name| format!("{type_}/{name}"))
                .collect(),
            (None, type_) => ask_cluster(&connection, type_.copied()).await,
        },
    };
    let matching = candidates.iter().filter(|candidate| candidate.starts_with(prefix));
    terminal::print(
        &(matching.map(|candidate| format!("{}\n", clean(candidate))).collect::<String>() + directive + "\n"),
    )?;
    Ok(Exit::Done)
}

fn walk<'a>(mut command: &'a Command, words: &'a [String]) -> (&'a Command, Position<'a>) {
    let mut position = Position::default();
    for word in words {
        if position.flag.take().is_some() {
            continue;
        }
        if word.starts_with('-') {
            position.flag = find_flag(command, word)
                .filter(|flag| flag.get_action().takes_values() && !flag.is_require_equals_set());
        } else if let Some(subcommand) = command.find_subcommand(word) {
            command = subcommand;
        } else {
            position.objects.push(word);
        }
    }
    (command, position)
}

fn find_flag<'a>(command: &'a Command, word: &str) -> Option<&'a Arg> {
    let is_spelled = |arg: &&Arg| {
        arg.get_long().is_some_and(|long| word.strip_prefix("--") == Some(long))
            || arg.get_short().is_some_and(|short| word == format!("-{short}"))
    };
    command.get_arguments().find(is_spelled)
}

fn values(arg: &Arg) -> impl Iterator<Item = String> {
    arg.get_possible_values().into_iter().map(|value| value.get_name().to_owned())
}

/// The connection flags among words that may not be a whole command yet.
fn connection(root: Command, words: &[String]) -> Connection {
    let words = std::iter::once(PROGRAM).chain(words.iter().map(String::as_str));
    let matches = root.ignore_errors(true).try_get_matches_from(words);
    matches.and_then(|matches| Connection::from_arg_matches(&matches)).unwrap_or_default()
}

/// The names of a type's objects or, with no type, the types. A cluster that fails offers nothing.
async fn ask_cluster(connection: &Connection, type_: Option<&str>) -> Vec<String> {
    let mut names = Vec::new();
    let ask = async {
        let cluster = Cluster::connect(connection)?;
        let discovery = cluster.discover().await?;
        match type_.map(|word| discovery.by_word(word)) {
            None => names.extend(discovery.listable().map(ToString::to_string)),
            Some(None) => {}
            Some(Some(resource)) => {
                let take = |_: &Query, item: Item| {
                    names.extend(item.object.name().map(str::to_owned));
                    Ok(())
                };
                cluster.read(&[Query::all(&resource, Some(cluster.namespace()))], take).await?;
            }
        }
        anyhow::Ok(())
    };
    _ = tokio::time::timeout(PATIENCE, ask).await;
    names
}
