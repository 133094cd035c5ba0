//! A simulated cloud: nothing here leaves the folder that it is given.
//!
//! An instance is the file `NAMESPACE.NAME.json`, and each call is logged in `calls.jsonl`. Some
//! parameter groups misbehave as real clouds do:
//!
//! | `parameterGroup` | The cloud |
//! |---|---|
//! | `missing` | fails the apply at its end, quoting the request, password included |
//! | `denied` | fails every look-up, with a fresh request id |
//! | `noisy` | fails every look-up, with other words each time |
//! | `invalid` | fails every look-up, for good |
//! | `panic` | panics in the apply |

use crate::database::Database;
use kube::ResourceExt;
use kube_conditions::FailureReason;
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::{
    fs,
    io::{self, ErrorKind, Write},
    path::PathBuf,
    time::Duration,
};

#[derive(Debug, thiserror::Error, FailureReason)]
pub enum CloudError {
    #[error("access denied, request id: {0:016x}")]
    AccessDenied(u64),
    #[error("the parameter group was not found, request id: {0:016x}, request: {1}")]
    ParameterGroupNotFound(u64, String),
    #[error("the parameter group is not valid for this engine")]
    #[reason(terminal)]
    InvalidParameter,
    #[error("{0}")]
    #[reason(skip)]
    Other(String),
    #[error("failed to use the cloud's folder")]
    #[reason(rename = "CloudUnavailable")]
    Io(#[from] io::Error),
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Instance {
    pub parameter_group: String,
    pub endpoint: String,
}

#[derive(Clone, Debug)]
pub struct Cloud(PathBuf);

impl Cloud {
    pub fn open(folder: PathBuf) -> io::Result<Self> {
        fs::create_dir_all(&folder)?;
        Ok(Self(folder))
    }

    pub fn describe(&self, db: &Database) -> Result<Option<Instance>, CloudError> {
        const WORDS: [&str; 8] = ["red", "oak", "sea", "fog", "tin", "elk", "ash", "rye"];
        match db.spec.parameter_group.as_str() {
            "denied" => Err(CloudError::AccessDenied(fastrand::u64(..))),
            "noisy" => {
                Err(CloudError::Other([(); 6].map(|()| WORDS[fastrand::usize(..WORDS.len())]).join(" ")))
            }
            "invalid" => Err(CloudError::InvalidParameter),
            // A process that was killed may have left half a file.
            _ => {
                Ok(unless_absent(fs::read(self.file(db)))?
                    .and_then(|bytes| serde_json::from_slice(&bytes).ok()))
            }
        }
    }

    pub async fn apply(&self, db: &Database, password: &str, id: &str) -> Result<(), CloudError> {
        let (name, parameter_group) = (db.name_any(), db.spec.parameter_group.clone());
        let _call = Call::start(self, "apply", db, id)?;
        tokio::time::sleep(Duration::from_millis(db.spec.apply_millis.unwrap_or(2000))).await;
        match parameter_group.as_str() {
            "missing" => {
                let request = json!({"name": name, "parameterGroup": parameter_group, "masterUser": ["admin", password]});
                Err(CloudError::ParameterGroupNotFound(fastrand::u64(..), request.to_string()))
            }
            "panic" => panic!("a bug in the cloud's client"),
            _ => {
                let endpoint = format!("{name}.{}.db.example.com:5432", db.namespace().unwrap_or_default());
                Ok(fs::write(self.file(db), json!(Instance { parameter_group, endpoint }).to_string())?)
            }
        }
    }

    pub fn delete(&self, db: &Database, id: &str) -> Result<(), CloudError> {
        let _call = Call::start(self, "delete", db, id)?;
        match fs::remove_file(self.file(db)) {
            // No instance could be made under a name that is too long for a file.
            Err(error) if error.kind() == ErrorKind::InvalidFilename => Ok(()),
            removed => Ok(unless_absent(removed).map(drop)?),
        }
    }

    /// Appends a line to `calls.jsonl`.
    pub fn log(&self, call: &str, name: &str, id: &str, phase: &str) -> io::Result<()> {
        let line = format!("{}\n", json!({"call": call, "name": name, "id": id, "phase": phase}));
        fs::File::options()
            .create(true)
            .append(true)
            .open(self.0.join("calls.jsonl"))?
            .write_all(line.as_bytes())
    }

    fn file(&self, db: &Database) -> PathBuf {
        self.0.join(format!("{}.{}.json", db.namespace().unwrap_or_default(), db.name_any()))
    }
}

fn unless_absent<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

/// Logs its start, and its end however that comes.
struct Call<'a> {
    cloud: &'a Cloud,
    call: &'a str,
    name: String,
    id: &'a str,
}

impl<'a> Call<'a> {
    fn start(cloud: &'a Cloud, call: &'a str, db: &Database, id: &'a str) -> io::Result<Self> {
        cloud.log(call, &db.name_any(), id, "start")?;
        Ok(Self { cloud, call, name: db.name_any(), id })
    }
}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        if let Err(error) = self.cloud.log(self.call, &self.name, self.id, "end") {
            tracing::warn!(%error, "failed to log the end of a call");
        }
    }
}
