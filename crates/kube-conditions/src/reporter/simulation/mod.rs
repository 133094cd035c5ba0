//! A seeded model test. The real reporter runs under kube's real `applier`, on a paused clock,
//! against an API server in memory. Users, faults and other writers act at random, and a judge
//! checks every write and every run of an operation.
//!
//! `MODEL_SEEDS=5000` runs more seeds, and `MODEL_SEED=17` one.

mod author;
mod judge;
mod process;
mod server;
mod world;

use std::collections::BTreeMap;
use world::World;

fn play(seed: u64) -> Vec<&'static str> {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    runtime.block_on(async {
        let mut world = World::new(seed);
        for _ in 0..50 {
            world.do_anything().await;
        }
        world.settle().await
    })
}

#[test]
fn any_interleaving_keeps_the_promises_and_ends_done_or_stalled() {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    if let Some(seed) = number("MODEL_SEED") {
        return drop(play(seed));
    }
    let mut ends = BTreeMap::new();
    for end in (0..number("MODEL_SEEDS").unwrap_or(80)).flat_map(play) {
        *ends.entry(end).or_insert(0) += 1;
    }
    assert_eq!(Vec::from_iter(ends.keys().copied()), ["done", "gone", "stalled"]);
    assert!(ends.values().all(|count| *count >= 5), "too few runs reach each end: {ends:?}");
}
