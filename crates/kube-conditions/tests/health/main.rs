//! Tests of `health` and `lint`. None needs a server.

mod builtin;
mod conventions;
mod crashes;
mod docs;
mod labelled;
mod library;
mod lint_histories;
mod lint_objects;
mod objects;
mod parsing;
mod properties;
mod scores;
mod typed;
