//! What OpenTofu is given: a configuration and its variables. No I/O.

use super::sensitive;
use crate::workspace::WorkspaceSpec;
use serde_json::Value;
use std::collections::BTreeMap;

/// Linux refuses a single environment variable of 128 KiB.
const LONGEST_VALUE: usize = 127 * 1024;

/// The data of a Secret.
pub(crate) type Variables = BTreeMap<String, Vec<u8>>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum InputError {
    #[error("spec.config is not JSON")]
    NotJson(#[from] serde_json::Error),
    #[error("spec.config must be a JSON object")]
    NotAnObject,
    #[error("spec.config sets terraform.{0}, but the operator keeps the state: remove it")]
    OwnState(&'static str),
    #[error("the Secret's key {0} can't be a variable: it must be text without NUL, of at most 127 KiB")]
    UnfitValue(String),
}

pub(crate) struct Config {
    /// OpenTofu gets the text, since the order of keys means something to it.
    pub(super) text: String,
    json: Value,
}

impl Config {
    pub(crate) fn parse(text: &str) -> Result<Self, InputError> {
        let json: Value = serde_json::from_str(text)?;
        if !json.is_object() {
            return Err(InputError::NotAnObject);
        }
        match ["backend", "cloud"].into_iter().find(|key| has(&json["terraform"], key)) {
            Some(key) => Err(InputError::OwnState(key)),
            None => Ok(Self { text: text.to_owned(), json }),
        }
    }

    fn declares(&self, variable: &str) -> bool {
        has(&self.json["variable"], variable)
    }
}

/// A block is an object, or a list of them.
fn has(block: &Value, key: &str) -> bool {
    block.get(key).is_some() || block.as_array().into_iter().flatten().any(|block| has(block, key))
}

pub(crate) struct Inputs {
    pub(super) config: Config,
    secret: Option<String>,
    pub(super) variables: BTreeMap<String, String>,
}

impl Inputs {
    /// Passes over what can't be a variable, such as a `ca.crt` in a Secret that has other uses too.
    pub(crate) fn new(config: Config, secret: Option<String>, data: Variables) -> Result<Self, InputError> {
        let mut variables = BTreeMap::new();
        for (name, value) in data.into_iter().filter(|(name, _)| is_variable_name(name)) {
            match String::from_utf8(value) {
                Ok(value) if value.len() <= LONGEST_VALUE && !value.contains('\0') => {
                    variables.insert(name, value);
                }
                _ if config.declares(&name) => return Err(InputError::UnfitValue(name)),
                _ => {}
            }
        }
        Ok(Self { config, secret, variables })
    }

    pub(super) fn environment(&self) -> impl Iterator<Item = (String, &String)> {
        self.variables.iter().map(|(name, value)| (format!("TF_VAR_{name}"), value))
    }

    pub(super) fn secrets(&self) -> impl Iterator<Item = String> {
        self.variables.values().cloned().chain(sensitive::in_document(&self.config.json))
    }

    /// The spec that gives these inputs again. It names the Secret only if the configuration reads it.
    pub(super) fn spec(&self) -> WorkspaceSpec {
        let is_read = |name: &String| {
            self.config.declares(name) || self.config.text.contains(&format!("TF_VAR_{name}"))
        };
        let variables_secret = self.secret.clone().filter(|_| self.variables.keys().any(is_read));
        WorkspaceSpec { config: self.config.text.clone(), variables_secret }
    }
}

fn is_variable_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn inputs(config: &str, data: &[(&str, &[u8])]) -> Result<Inputs, InputError> {
        let data = data.iter().map(|(key, value)| (key.to_string(), value.to_vec())).collect();
        Inputs::new(Config::parse(config)?, Some("vars".into()), data)
    }

    #[test]
    fn what_cannot_be_a_variable_is_passed_over_unless_it_is_declared() -> Result<(), InputError> {
        let data: [(&str, &[u8]); 5] =
            [("ca.crt", b"a"), ("1st", b"b"), ("nul", b"\0"), ("binary", b"\xff"), ("db-user", b"c")];
        let names: Vec<_> = inputs("{}", &data)?.environment().map(|(name, _)| name).collect();
        assert_eq!(names, ["TF_VAR_db-user"]);
        let declared = inputs(r#"{"variable": [{"nul": {}}]}"#, &data);
        assert!(matches!(declared, Err(InputError::UnfitValue(key)) if key == "nul"));
        Ok(())
    }

    #[test]
    fn the_secret_is_needed_again_only_if_the_configuration_reads_it() -> Result<(), InputError> {
        for (config, needed) in
            [(r#"{"variable": {"a": {}}}"#, true), (r#"{"x": "echo $TF_VAR_a"}"#, true), ("{}", false)]
        {
            assert_eq!(inputs(config, &[("a", b"1")])?.spec().variables_secret.is_some(), needed, "{config}");
        }
        Ok(())
    }

    #[test]
    fn a_configuration_is_an_object_that_leaves_the_state_to_the_operator() {
        assert!(matches!(Config::parse("resource {}"), Err(InputError::NotJson(_))));
        assert!(matches!(Config::parse("[]"), Err(InputError::NotAnObject)));
        let elsewhere = Config::parse(r#"{"terraform": [{"backend": {"local": {}}}]}"#);
        assert!(matches!(elsewhere, Err(InputError::OwnState("backend"))));
    }
}
