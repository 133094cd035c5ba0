//! The library through its public API. What touches the API server runs against a real one.

mod cache;
mod children;
mod children_unsettled;
mod contracts;
mod declaration;
mod deleting;
mod dependencies;
mod edits;
mod entries;
mod failures;
mod layers;
mod open;
mod operations;
mod other_writers;
mod ownership;
mod passes;
mod puppet;
mod refusals;
mod running;
mod secrets;
mod stored;
mod truth;
mod unsafe_work;
mod watches;
mod widget;
mod writer;
