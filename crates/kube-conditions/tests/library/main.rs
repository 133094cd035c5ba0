//! The library through its public API. What touches the API server runs against a real one.

mod children;
mod declaration;
mod deleting;
mod dependencies;
mod failures;
mod layers;
mod operations;
mod other_writers;
mod passes;
mod puppet;
mod refusals;
mod stored;
mod watches;
mod widget;
mod writer;
