//! `kubectl conditions`: see, wait for, lint and export the status of anything in a cluster.
//!
//! This library is the program's body, and has no stable API. `status-audit` uses a part of it.

mod args;
mod cause;
mod cluster;
mod commands;
mod duration;
mod input;
mod item;
mod json;
mod logs;
mod persistence;
mod rules;
mod select;
pub mod shared;
mod survey;
mod terminal;

use std::{env, path::Path, process::ExitCode};

use anyhow::Result;
use clap::{CommandFactory, Parser};

use crate::{
    args::{Cli, Command},
    commands::complete,
};

/// The exit codes, which are a compatibility promise.
#[derive(Clone, Copy)]
enum Exit {
    Done = 0,
    Failed = 1,
    Error = 2,
    TimedOut = 3,
}

/// Runs the plugin with this process's arguments.
pub fn main() -> ExitCode {
    terminal::choose_colours();
    let exit = run().unwrap_or_else(|error| {
        if terminal::is_closed_pipe(&error) {
            return Exit::Done;
        }
        terminal::error(format_args!("{error:#}"));
        Exit::Error
    });
    ExitCode::from(exit as u8)
}

fn run() -> Result<Exit> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let exit = tokio::task::LocalSet::new().block_on(&runtime, dispatch());
    // A name look-up or a credential plugin that hangs must not outlast `--timeout`.
    runtime.shutdown_background();
    exit
}

async fn dispatch() -> Result<Exit> {
    let mut words = env::args_os();
    if words.next().is_some_and(|program| Path::new(&program).file_stem() == Some(complete::PROGRAM.as_ref()))
    {
        let words = words.map(|word| word.to_string_lossy().into_owned()).collect();
        return complete::for_kubectl(Cli::command(), words).await;
    }
    let Cli { command, rules, connection } = Cli::parse();
    if !matches!(command, Command::Completion(_) | Command::Export(_)) {
        rules::load(&rules)?;
    }
    match command {
        Command::Get(args) => commands::get::run(&args, &connection).await,
        Command::Why(args) => commands::why::run(&args, &connection).await,
        Command::Explain(args) => commands::explain::run(&args, &connection).await,
        Command::Tree(args) => commands::tree::run(&args, &connection).await,
        Command::Wait(args) => commands::wait::run(&args, &connection).await,
        Command::Watch(args) => commands::watch::run(&args, &connection).await,
        Command::Lint(args) => commands::lint::run(&args, &connection).await,
        Command::Export(args) => commands::export::run(&args, &connection).await,
        Command::Annotate(action) => commands::annotate::run(&action, &connection).await,
        Command::Completion(args) => complete::script(&args, Cli::command()),
    }
}
