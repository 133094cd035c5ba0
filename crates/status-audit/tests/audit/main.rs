//! Audits of a small operator with switches, on a real control plane.

mod checks;
mod inputs;
mod program;
mod support;
mod widgets;
