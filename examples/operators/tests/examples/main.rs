//! The example operators, as real processes against a real API server.

mod broker;
mod database;
mod demo;
mod gate;
mod image;
mod operations;
mod readers;
mod scene;
mod workspace;
