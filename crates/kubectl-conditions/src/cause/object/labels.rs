//! Labels in one allocation.

use serde_json::Value;

use crate::cause::text;

/// Labels, or a selector that has only equalities, as `key=value,key=value`. No valid label has a comma.
#[derive(Default)]
pub(in crate::cause) struct Labels(Box<str>);

impl Labels {
    pub(super) fn read(map: &Value) -> Self {
        let pairs =
            map.as_object().into_iter().flatten().map(|(key, value)| [key, "=", text(value)].concat());
        Self(pairs.collect::<Vec<_>>().join(",").into())
    }

    pub(in crate::cause) fn as_str(&self) -> &str {
        &self.0
    }

    /// Each `key=value`.
    pub(in crate::cause) fn pairs(&self) -> impl Iterator<Item = &str> {
        self.0.split_terminator(',')
    }

    pub(in crate::cause) fn get(&self, key: &str) -> Option<&str> {
        self.pairs().find_map(|pair| pair.strip_prefix(key)?.strip_prefix('='))
    }

    pub(in crate::cause) fn has(&self, pair: &str) -> bool {
        self.pairs().any(|own| own == pair)
    }

    pub(in crate::cause) fn selects(&self, labels: &Self) -> bool {
        self.pairs().all(|wanted| labels.has(wanted))
    }
}
