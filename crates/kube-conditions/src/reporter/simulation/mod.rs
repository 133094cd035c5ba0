//! Seeded model tests. The real reporter runs under kube's real `applier`, on a paused clock, against an
//! API server in memory. Users, faults and other writers act at random, and a judge checks every write.
//!
//! `status` covers conditions and operations, and `children` covers ownership.
//! `MODEL_SEEDS=5000` runs more seeds, and `MODEL_SEED=17` one.

mod chance;
mod children;
mod status;

use std::collections::BTreeMap;

/// Plays the seeds. Each run says how its objects ended, and every one of `expected_ends` has to be common.
fn play_seeds(play: impl AsyncFn(u64) -> Vec<&'static str>, expected_ends: &[&str]) {
    let play = |seed| {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        runtime.enable_time().start_paused(true).build().unwrap().block_on(play(seed))
    };
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    if let Some(seed) = number("MODEL_SEED") {
        return drop(play(seed));
    }
    let mut ends = BTreeMap::new();
    for end in (0..number("MODEL_SEEDS").unwrap_or(60)).flat_map(play) {
        *ends.entry(end).or_insert(0) += 1;
    }
    assert_eq!(Vec::from_iter(ends.keys().copied()), expected_ends);
    assert!(ends.values().all(|count| *count >= 5), "too few runs reach each end: {ends:?}");
}

#[test]
fn status_and_operations_keep_their_guarantees_in_any_interleaving() {
    play_seeds(status::play, &["done", "gone", "stalled"]);
}

#[test]
fn children_keep_their_guarantees_in_any_interleaving() {
    play_seeds(children::play, &["done", "gone", "refused"]);
}
