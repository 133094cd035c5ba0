//! Tests of `health` and `lint`. None needs a server.

mod labelled;
mod scores;
