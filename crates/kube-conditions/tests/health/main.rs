//! Tests of `health` and `lint`. None needs a server.

mod labelled;
mod library;
mod lint_histories;
mod lint_objects;
mod objects;
mod scores;
