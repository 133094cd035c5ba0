//! The model of status and operations.

mod author;
mod judge;
mod process;
mod server;
mod world;

pub(super) async fn play(seed: u64) -> Vec<&'static str> {
    let mut world = world::World::new(seed);
    for _ in 0..50 {
        world.do_anything().await;
    }
    world.settle().await
}
