//! Seeded runs of the Database and Migration operators under every fault at once. docs/reliability.md has the method.

mod checks;
mod evidence;
mod found;
mod migrations;
mod run;
mod sabotage;
mod script;
mod users;

use crate::scene::{Mode, Test};
use anyhow::{Context, ensure};
use kube_conditions_testkit::ControlPlane;
use script::Size;

const SHORT: Size = Size { objects: 40, actions: 260, kills: 1 };
const LONG: Size = Size { objects: 200, actions: 400, kills: 3 };

#[tokio::test]
async fn short_operator() -> Test {
    run::play(&ControlPlane::start().await?, 102, Mode::Operator, SHORT).await.map(drop)
}

#[tokio::test]
async fn short_plain() -> Test {
    run::play(&ControlPlane::start().await?, 100, Mode::Plain, SHORT).await.map(drop)
}

#[tokio::test]
async fn short_streams() -> Test {
    run::play(&ControlPlane::start().await?, 101, Mode::Streams, SHORT).await.map(drop)
}

#[tokio::test]
#[ignore = "takes about a minute for each seed in CHAOS_SEEDS, which is 1-24 by default"]
async fn long() -> Test {
    let text = std::env::var("CHAOS_SEEDS").unwrap_or_else(|_| "1-24".into());
    let seeds = seeds(&text).with_context(|| format!("CHAOS_SEEDS is {text:?}, not such as 7 or 1-5,9"))?;
    let (plane, mut failed) = (ControlPlane::start().await?, Vec::new());
    for seed in seeds {
        // Seeds 1 to 20 are on `Operator`. Those after that take turns at the two wirings of a `Controller`.
        let mode = match seed {
            ..=20 => Mode::Operator,
            _ if seed % 2 == 1 => Mode::Streams,
            _ => Mode::Plain,
        };
        match run::play(&plane, seed, mode, LONG).await {
            Ok(tally) => println!("{tally}"),
            Err(error) => {
                println!("{error:#}");
                failed.push(seed);
            }
        }
    }
    ensure!(failed.is_empty(), "these seeds failed: {failed:?}");
    Ok(())
}

fn seeds(text: &str) -> Option<Vec<u64>> {
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(first.trim().parse::<u64>().ok()?..=last.trim().parse().ok()?).filter(|range| !range.is_empty())
    };
    Some(text.split(',').map(range).collect::<Option<Vec<_>>>()?.into_iter().flatten().collect())
}

#[test]
fn seeds_are_numbers_and_ranges_and_never_none() {
    assert_eq!(seeds("1-3, 9"), Some(vec![1, 2, 3, 9]));
    assert_eq!(["", "3-1", "x"].map(seeds), [None, None, None]);
}
