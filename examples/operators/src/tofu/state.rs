//! What can be told from OpenTofu's state file without OpenTofu. No I/O.

use serde::Deserialize;
use serde_json::Value;

/// The file's content. The default stands for no file.
#[derive(Default, Deserialize, PartialEq)]
pub(super) struct State(Value);

impl State {
    /// Null if the state is encrypted.
    pub(super) fn resources(&self) -> &Value {
        &self.0["resources"]
    }

    /// Whether it proves that there is nothing to destroy. A state that we can't read, such as an encrypted
    /// one, proves nothing.
    pub(super) fn is_empty(&self) -> bool {
        let only_data = |resources: &Vec<Value>| resources.iter().all(|resource| resource["mode"] == "data");
        self.0.is_null() || self.resources().as_array().is_some_and(only_data)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_state_is_empty_only_on_proof() {
        for (state, is_empty) in [
            (Value::Null, true),
            (json!({"resources": []}), true),
            (json!({"resources": [{"mode": "data"}]}), true),
            (json!({"resources": [{"mode": "data"}, {"mode": "managed"}]}), false),
            (json!({"serial": 1, "encrypted_data": "S66t"}), false),
            (json!({"version": 3, "modules": []}), false),
        ] {
            assert_eq!(State(state.clone()).is_empty(), is_empty, "{state}");
        }
    }
}
