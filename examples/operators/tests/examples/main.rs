//! The example operators, as real processes against a real API server.

mod adoption;
mod audit;
mod broker;
mod bundle;
mod chaos;
mod database;
mod demo;
mod election;
mod gate;
mod image;
mod metrics;
mod migration;
mod operations;
mod operator;
mod races;
mod readers;
mod replicas;
mod route;
mod scene;
mod site;
mod without_a_server;
mod workspace;
