//! The status writer: one edit at a time, on any object.

mod conditions;
mod defaults;
mod edit;
mod fields;
mod keyed;
mod list;
mod object;
mod registry;
mod status_writer;

pub use keyed::{KeyedEntry, KeyedList};
pub use object::Written;
pub use status_writer::StatusWriter;
