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
mod support;
mod tree;
mod wait;
mod wait_selection;
mod watch;
