//! Kubeconfig files, read and merged as kubectl does.

use std::{
    env,
    path::{self, Path, PathBuf},
};

use anyhow::{Context, Result, anyhow};
use kube::config::Kubeconfig;
use serde_json::{Map, Value};
use serde_saphyr::options::DuplicateKeyPolicy;

use crate::input::settings;

const MAX_FILE_MEBIBYTES: u64 = 64;

/// The file that the flag names, else those of `KUBECONFIG`, else the one in the home folder.
pub(super) fn read(flag: Option<&Path>) -> Result<Kubeconfig> {
    let mut paths: Vec<PathBuf> = match (flag, env::var_os("KUBECONFIG")) {
        (Some(path), _) => vec![path.to_owned()],
        (None, Some(paths)) if !paths.is_empty() => env::split_paths(&paths).collect(),
        (None, _) => env::home_dir().map(|home| home.join(".kube").join("config")).into_iter().collect(),
    };
    // kubectl passes over a missing file, unless the flag names it.
    paths.retain(|path| flag.is_some() || path.exists());
    paths.iter().try_fold(Kubeconfig::default(), |merged, path| {
        merge_file(merged, path).with_context(|| format!("can't read the kubeconfig {}", path.display()))
    })
}

/// kube's own reader is stricter than Go's, and takes an empty value for a value.
fn merge_file(mut merged: Kubeconfig, path: &Path) -> Result<Kubeconfig> {
    let text = settings::text(path, MAX_FILE_MEBIBYTES)?;
    for document in settings::documents(&text, DuplicateKeyPolicy::LastWins)? {
        let mut document = if document.is_null() { Map::new().into() } else { document };
        normalize(&mut document, "", path.parent().unwrap_or(Path::new("")));
        let file: Kubeconfig = serde_json::from_value(document).map_err(|error| {
            // It goes on to quote the value, which may be a credential.
            anyhow!("{}", error.to_string().split(" \"").next().unwrap_or_default())
        })?;
        merged = merged.merge(Kubeconfig { kind: None, api_version: None, ..file })?;
    }
    Ok(merged)
}

/// Rewrites the value under `key` so that kube makes of it what Go does. `folder` is that of the file.
fn normalize(value: &mut Value, key: &str, folder: &Path) {
    match value {
        // Only a credential plugin reads this.
        _ if key == "extension" => {}
        Value::Object(fields) => {
            // Go can't tell an empty value from a missing one, so tools write `token: ""` and mean none.
            fields.retain(|_, field| !field.is_null() && field != "");
            fields.iter_mut().for_each(|(key, field)| normalize(field, key, folder));
            let required: &[&str] = match key {
                "clusters" | "users" | "contexts" => &["name"],
                "context" => &["cluster"],
                "extensions" => &["name", "extension"],
                "env" => &["value"],
                _ => &[],
            };
            required.iter().for_each(|field| _ = fields.entry(*field).or_insert_with(|| "".into()));
        }
        Value::Array(items) => items.iter_mut().for_each(|item| normalize(item, key, folder)),
        // No field is a number, but a name may look like one.
        Value::Number(number) => *value = number.to_string().into(),
        // Go's decoder passes over the line breaks that `base64` writes.
        Value::String(base64) if key.ends_with("-data") => base64.retain(|c| c != '\r' && c != '\n'),
        Value::String(path) if is_path(key, path) => *path = folder.join(&*path).display().to_string(),
        _ => {}
    }
}

fn is_path(key: &str, text: &str) -> bool {
    match key {
        "certificate-authority" | "client-certificate" | "client-key" | "tokenFile" => true,
        // A bare name is looked up on the PATH.
        "command" => text.contains(path::is_separator),
        _ => false,
    }
}
