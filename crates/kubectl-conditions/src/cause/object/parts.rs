//! The parts of an object that may be read, each still as text. Most are never parsed.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use crate::json::field;

#[derive(Deserialize, Default)]
#[serde(default)]
pub(super) struct Parts<'a> {
    #[serde(borrow)]
    pub(super) metadata: Metadata<'a>,
    pub(super) spec: Part<'a>,
    pub(super) status: Part<'a>,
    /// A webhook configuration has this list where others have a spec.
    pub(super) webhooks: Part<'a>,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Metadata<'a> {
    #[serde(borrow)]
    pub(super) creation_timestamp: Part<'a>,
    pub(super) labels: Part<'a>,
    pub(super) annotations: Part<'a>,
    pub(super) owner_references: Part<'a>,
    pub(super) finalizers: Part<'a>,
    pub(super) managed_fields: Part<'a>,
}

#[derive(Deserialize, Default, Clone, Copy)]
pub(super) struct Part<'a>(#[serde(borrow)] Option<&'a RawValue>);

impl<'a> Part<'a> {
    /// Empty if the part is absent.
    pub(super) fn json(self) -> &'a str {
        self.0.map_or("", RawValue::get)
    }

    /// The default if the part is absent or of another type.
    pub(super) fn read<T: Deserialize<'a> + Default>(self) -> T {
        self.0.and_then(|raw| serde_json::from_str(raw.get()).ok()).unwrap_or_default()
    }

    /// A string, copied only if it has escapes. It is empty for anything else.
    pub(super) fn text(self) -> Cow<'a, str> {
        self.read::<Option<&str>>().map_or_else(|| Cow::Owned(self.read()), Cow::Borrowed)
    }

    pub(super) fn value(self) -> Value {
        self.read()
    }

    /// The value at `path`, without building the rest.
    pub(super) fn at(self, path: &[&str]) -> Value {
        self.0.map(|raw| field(raw.get(), path)).unwrap_or_default()
    }

    pub(super) fn contains(self, word: &str) -> bool {
        self.json().contains(word)
    }
}
