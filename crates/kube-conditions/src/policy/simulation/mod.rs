//! A seeded model test: thousands of interleavings of passes, edits, outcomes, lost writes, stale
//! reads, pauses, deletions and restarts, through the real state machine and outcome table.

mod author;
mod judge;
mod world;

use world::World;

#[test]
fn any_interleaving_keeps_the_promises_and_ends_done_or_stalled() {
    let mut ends = std::collections::BTreeMap::new();
    for seed in 0..3000 {
        let end = std::panic::catch_unwind(|| {
            let mut world = World::new(seed);
            (0..80).for_each(|_| world.do_anything());
            world.settle()
        });
        *ends.entry(end.unwrap_or_else(|_| panic!("with the seed {seed}"))).or_insert(0) += 1;
    }
    assert_eq!(Vec::from_iter(ends.keys().copied()), ["done", "gone", "stalled"]);
    assert!(ends.values().all(|count| *count >= 100), "too few runs reach each end: {ends:?}");
}
