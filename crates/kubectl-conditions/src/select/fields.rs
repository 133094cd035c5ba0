//! kubectl's field selectors, for objects that no API server filters for us. Any field will do here.

use std::str::FromStr;

use anyhow::{Error, Result, anyhow};
use kube_conditions::health::ObjectView;
use serde_json::Value;

use crate::json::field;

pub(crate) struct FieldSelector(Vec<Term>);

struct Term {
    path: String,
    value: String,
    must_equal: bool,
}

impl FieldSelector {
    pub(crate) fn accept(&self, object: &ObjectView<'_>) -> bool {
        self.0.iter().all(|Term { path, value, must_equal }| {
            let is_equal = match field(object.json(), &path.split('.').collect::<Vec<_>>()) {
                // Kubernetes leaves out a field that has its zero value.
                Value::Null => matches!(value.as_str(), "" | "false" | "0"),
                Value::String(text) => text == *value,
                other => value.parse::<Value>().is_ok_and(|value| value == other),
            };
            is_equal == *must_equal
        })
    }
}

impl FromStr for FieldSelector {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut is_escaped = false;
        let terms = text.split(|c| {
            let ends_term = c == ',' && !is_escaped;
            is_escaped = c == '\\' && !is_escaped;
            ends_term
        });
        let terms = terms.filter(|term| !term.is_empty()).map(term).collect::<Option<_>>();
        terms.map(Self).ok_or_else(|| {
            anyhow!("can't read the field selector \"{text}\": write terms such as status.phase=Running or spec.nodeName!=a")
        })
    }
}

fn term(text: &str) -> Option<Term> {
    let (path, value) = text.split_once('=')?;
    let (path, value, must_equal) = match path.strip_suffix('!') {
        Some(path) => (path, value, false),
        None => (path, value.strip_prefix('=').unwrap_or(value), true),
    };
    let value = value.replace(r"\,", ",").replace(r"\=", "=").replace(r"\\", r"\");
    (!path.is_empty()).then(|| Term { path: path.trim().to_owned(), value, must_equal })
}
