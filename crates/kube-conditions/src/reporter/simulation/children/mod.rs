//! The model of children: two parents that want the same names, strangers, a garbage collector, a rival
//! writer, a defaulting webhook, restores from a backup, watches that lag or break, and crashes.

mod author;
mod cluster;
mod fields;
mod judge;
mod process;
mod requests;
mod world;

pub(super) async fn play(seed: u64) -> Vec<&'static str> {
    let mut world = world::World::new(seed);
    for _ in 0..40 {
        world.do_anything().await;
    }
    world.settle().await
}
