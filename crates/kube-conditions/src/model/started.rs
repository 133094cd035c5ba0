//! The annotation that says which work that is unsafe to repeat has started for an object.

use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

/// As in `{"object":"orders","operations":["Migrate"]}`. It has the object's name, so it means nothing on a copy.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Started {
    object: String,
    pub(crate) operations: BTreeSet<String>,
}

impl Started {
    pub(crate) fn read(annotation: Option<&str>, object: &str) -> Self {
        let stored = annotation.and_then(|text| serde_json::from_str::<Self>(text).ok());
        let operations = stored.filter(|it| it.object == object).map(|it| it.operations).unwrap_or_default();
        Self { object: object.to_owned(), operations }
    }
}
