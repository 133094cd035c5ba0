//! The example operators, as real processes against a real API server.

mod database;
mod gate;
mod operations;
mod readers;
mod scene;
