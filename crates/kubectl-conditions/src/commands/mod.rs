//! A module for each command.

pub(crate) mod annotate;
pub(crate) mod complete;
pub(crate) mod explain;
pub(crate) mod export;
pub(crate) mod get;
pub(crate) mod lint;
pub(crate) mod tree;
pub(crate) mod wait;
pub(crate) mod watch;
pub(crate) mod why;
