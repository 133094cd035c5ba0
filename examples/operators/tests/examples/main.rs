//! The example operators, as real processes against a real API server.

mod broker;
mod chaos;
mod database;
mod demo;
mod gate;
mod image;
mod metrics;
mod migration;
mod operations;
mod races;
mod readers;
mod replicas;
mod scene;
mod workspace;
