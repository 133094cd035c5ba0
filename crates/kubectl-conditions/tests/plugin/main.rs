//! The plugin's binary, driven as a user would drive it: on files, and on a real API server.

mod annotate;
mod completion;
mod connection;
mod examples;
mod explain;
mod export;
mod get;
mod habits;
mod input;
mod interpreters;
mod kubeconfigs;
mod lint;
mod output;
mod rules;
mod secrets;
mod support;
mod tree;
mod wait;
mod wait_causes;
mod wait_flags;
mod wait_outages;
mod wait_selection;
mod watch;
mod why;
mod why_cluster;
mod workloads;
